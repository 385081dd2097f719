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
from ckprof.registry.hardware.targets import TARGETS

OURS = "ckprof"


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
    """This is an estimate if `Outcome.estimated` is true."""
    spread: float = 0
    """The spread as a fraction of the time, or 0 if it is not known."""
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
    """CK's names, and the names of kernels that this version lacks, are not shortened."""
    with suppress(InputError):
        return parse_type_string(name).summary()
    return name


@dataclass(frozen=True)
class Outcome:
    key: Hashable
    """The problem. If a log does not name it, the log's description and an occurrence number."""
    title: str
    rows: Sequence[Row]
    estimated: bool
    device: str = ""
    label: str = ""
    count: int = 1
    line: int | None = None
    """The problem's line in the workload that was run."""
    flop: float | None = None
    peers: Sequence[Row] = ()
    peaks: tuple[float, float] | None = None
    """The card's TFLOP/s for this problem's type, and its GB/s."""
    winner: Row | None = None
    """The winner that a log's summary names. It stands even if another row was faster."""
    is_exhaustive: bool = True
    """Whether `rows` includes the instances that were not tried. The store omits them."""
    source: str = OURS
    """The program that measured it."""
    is_tabled: bool = False
    """Whether it is a row of another tool's table, which may hold far more than was run."""
    arch: str = ""
    compute_units: int | None = None

    @cached_property
    def meaning(self) -> Hashable:
        """The key without the flavour of fp8, which other programs leave to the device."""
        return self.problem.native(TARGETS["gfx942"]) if self.problem else self.key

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
    """Merge by problem and device. Repeated runs add samples, and repeated lines add calls."""
    groups: dict[Hashable, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        tool = outcome.source * outcome.is_tabled
        groups[outcome.key, outcome.device, outcome.estimated, tool].append(outcome)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: Sequence[Outcome]) -> Outcome:
    # The store's outcomes have no line numbers, and must not add to the count of calls.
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
    """Merge each instance's rows. If any time is for a cold cache, the hot ones are dropped."""
    is_cold = any(row.cold for row in rows)
    groups: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        if not (is_cold and row.cold is False):
            groups[row.identity, row.split_k].append(row)
    return list(map(_median_row, groups.values()))


def _median_row(rows: Sequence[Row]) -> Row:
    """Take the median, with the runs' range as its spread. One wrong run makes the row wrong."""
    if wrong := [row for row in rows if row.status == "wrong"]:
        return wrong[0]
    if not (times := [row.time_us for row in rows if row.time_us and row.status in USABLE]):
        return min(rows, key=lambda row: row.status == "pruned")
    middle = median(times)
    spread = max((max(times) - min(times)) / middle, *(row.spread for row in rows))
    timed = next(row for row in rows if row.time_us and row.status in USABLE)
    return replace(timed, time_us=middle, spread=spread)
