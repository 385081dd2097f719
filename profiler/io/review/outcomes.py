"""What a finished run says about one problem, whichever program wrote it down."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from statistics import median

from ckprof.profiler.measure.results import USABLE, Status
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError


@dataclass(frozen=True, slots=True)
class Row:
    """One instance at one split-K, or a peer."""

    name: str
    """A type string, ours or CK's."""
    status: Status
    uid: str | None = None
    split_k: int = 1
    reason: str | None = None
    time_us: float | None = None
    """An estimate, if the outcome says so."""
    spread: float = 0
    """As a share of the time. 0 where it is not known."""
    cold: bool | None = None
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None

    @property
    def identity(self) -> str:
        return self.uid or self.name

    @property
    def summary(self) -> str:
        return _summary(self.name)


@lru_cache(maxsize=2**14)
def _summary(name: str) -> str:
    """CK's names, and those of kernels that this version lacks, stay whole."""
    with suppress(InputError):
        return parse_type_string(name).summary()
    return name


@dataclass(frozen=True)
class Outcome:
    key: Hashable
    """The problem. Where a log does not give it, what the log says instead, and which of those."""
    title: str
    rows: Sequence[Row]
    estimated: bool
    device: str = ""
    label: str = ""
    count: int = 1
    line: int | None = None
    """Of the workload that was run."""
    flop: float | None = None
    peers: Sequence[Row] = ()
    peaks: tuple[float, float] | None = None
    """The card's TFLOP/s for this problem's type, and its GB/s."""
    winner: Row | None = None
    """The one that a log's summary names, whatever the times above it."""
    is_exhaustive: bool = True
    """Whether `rows` names even the instances that were not tried, which the store does not."""

    @property
    def problem(self) -> Problem | None:
        return self.key if isinstance(self.key, Problem) else None

    @cached_property
    def best(self) -> Row | None:
        """As in a run, one that passed its check comes before any that was not checked."""

        def rank(row: Row) -> tuple[int, float]:
            return USABLE.index(row.status), row.time_us or inf

        usable = (row for row in self.rows if row.status in USABLE)
        return self.winner or min(usable, key=rank, default=None)

    @property
    def time_us(self) -> float | None:
        return self.best.time_us if self.best else None


def merged(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """One for each problem and device. Joined runs add samples, and further lines add calls."""
    groups: dict[Hashable, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.key, outcome.device, outcome.estimated].append(outcome)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: Sequence[Outcome]) -> Outcome:
    # A store has no lines, and counts no calls.
    listed = [each for each in group if each.line] or group[:1]
    return replace(
        listed[0],
        count=sum({(each.line, each.label): each.count for each in listed}.values()),
        rows=_pooled([row for each in group for row in each.rows]),
        peers=_pooled([row for each in group for row in each.peers]),
        winner=None,
        is_exhaustive=any(each.is_exhaustive for each in group),
    )


def _pooled(rows: Sequence[Row]) -> list[Row]:
    """Hot times yield to cold ones."""
    is_cold = any(row.cold for row in rows)
    groups: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        if not (is_cold and row.cold is False):
            groups[row.identity, row.split_k].append(row)
    return list(map(_typical, groups.values()))


def _typical(rows: Sequence[Row]) -> Row:
    """The median, with the range between runs as its spread. One wrong answer outweighs all."""
    if wrong := [row for row in rows if row.status == "wrong"]:
        return wrong[0]
    if not (times := [row.time_us for row in rows if row.time_us and row.status in USABLE]):
        return min(rows, key=lambda row: row.status == "pruned")
    middle = median(times)
    spread = max((max(times) - min(times)) / middle, *(row.spread for row in rows))
    timed = next(row for row in rows if row.time_us and row.status in USABLE)
    return replace(timed, time_us=middle, spread=spread)
