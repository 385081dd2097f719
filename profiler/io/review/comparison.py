"""Pairs the problems of two runs, and tells change from noise."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Literal, TypeAlias

from ckprof.profiler.io.review.baselines import beside
from ckprof.profiler.io.review.outcomes import OURS, Outcome, Row
from ckprof.profiler.measure.results import FAILED, USABLE
from ckprof.registry.errors import InputError
from ckprof.registry.reading import counted

Verdict: TypeAlias = Literal["faster", "slower", "same", "lost", "new", "unlike"]
Pair: TypeAlias = tuple[Outcome | None, Outcome | None]
# A log's FLOPs are the product of two rounded figures.
_SAME_WORK = 0.01


@dataclass(frozen=True)
class Change:
    """What became of one problem. One of the two runs may lack it."""

    old: Outcome | None
    new: Outcome | None
    verdict: Verdict
    reason: str | None = None
    gain: float | None = None
    """The old time divided by the new one."""
    noise: float | None = None
    """The fraction by which the two times may differ by chance."""
    lost: Sequence[tuple[Row, str]] = ()
    """The instances that were lost, each with its new status."""

    @property
    def subject(self) -> Outcome:
        known = [each for each in (self.new, self.old) if each]
        return max(known, key=lambda each: (bool(each.problem), bool(each.label), each.count))

    @property
    def is_judged(self) -> bool:
        return self.verdict in ("faster", "slower", "same") and self.gain is not None

    def is_slower_by(self, limit: float) -> bool:
        """Return whether the slowdown exceeds `limit`, even if it is within the noise."""
        return self.is_judged and round(1 / (self.gain or 1) - 1, 9) > limit

    def fails(self, limit: float) -> bool:
        is_regression = self.verdict == "slower" and self.is_slower_by(limit)
        return is_regression or self.verdict == "lost" or bool(self.lost)


def paired(old: Sequence[Outcome], new: Sequence[Outcome]) -> tuple[list[Pair], bool]:
    """Pair the problems of two runs. The flag is true if they were paired by order alone."""
    if old[0].is_tabled != new[0].is_tabled:
        return _with_table(old, new), False
    is_foreign = any(each.source != OURS for each in (*old, *new))
    by_device = any(len({each.device for each in side}) > 1 for side in (old, new))

    def keyed(side: Sequence[Outcome]) -> dict[Hashable, Outcome]:
        has_both = len({each.estimated for each in side}) > 1 and not by_device
        if has_both:
            raise InputError("one file holds both estimates and measurements; keep them apart")
        return {(it.meaning if is_foreign else it.key, it.device * by_device): it for it in side}

    before, after = keyed(old), keyed(new)
    if before.keys() & after.keys():
        is_by_order = any(each.key == ("", 2) for each in (*old, *new))
        if is_by_order and len(old) != len(new):
            raise _unpairable(old, new)
        return [(before.get(key), after.get(key)) for key in before | after], is_by_order
    if by_device or all(each.problem for each in (*old, *new)):
        where = " on the same device" * by_device
        raise InputError(f"the two runs have no problem in common{where}")
    if len(old) != len(new):
        raise _unpairable(old, new)
    return list(zip(old, new, strict=True)), True


def _with_table(old: Sequence[Outcome], new: Sequence[Outcome]) -> list[Pair]:
    """The rows of a table that were not run are left out, and do not count as lost."""
    pairs: list[Pair]
    if old[0].is_tabled:
        pairs = list(zip(beside(old, new), new, strict=True))
    else:
        pairs = list(zip(old, beside(new, old), strict=True))
    if not any(map(all, pairs)):
        first, second = (side[0].title for side in (old, new))
        raise InputError(
            f"the two files have no problem in common; one starts with {first}, and the other "
            f"with {second}"
        )
    return pairs


def _unpairable(old: Sequence[Outcome], new: Sequence[Outcome]) -> InputError:
    return InputError(
        f"a log names no problems, and order cannot pair {counted(len(old), 'problem')}"
        f" with {len(new)}; echo each command into the log, as `set -x` does"
    )


def change_of(pair: Pair, least_noise: float) -> Change:
    """`least_noise` allows for drift between runs, which the samples of one run do not show."""
    old, new = pair
    if old is None or new is None or not (old.best and new.best):
        if old and old.best:
            return Change(old, new, "lost", _why_lost(new))
        lost = list(_lost_instances(old, new)) if old and new else []
        if new and new.best:
            return Change(old, new, "new", lost=lost)
        return Change(old, new, "same", "neither run has a kernel for it", lost=lost)
    if old.flop and new.flop and not _is_same_work(old, new):
        return Change(old, new, "unlike", "their FLOPs differ, so they are different problems")
    lost = list(_lost_instances(old, new))
    if old.estimated != new.estimated:
        reason = "one is an estimate, and the other a measurement"
        return Change(old, new, "unlike", reason, lost=lost)
    if not (old.time_us and new.time_us):
        return Change(old, new, "unlike", "one of them was not timed", lost=lost)
    gain = old.time_us / new.time_us
    if unlike := _unlikeness(old, new, old.best, new.best):
        return Change(old, new, "unlike", unlike, gain, lost=lost)
    # As within a run, times are tied where the middle halves of their samples overlap.
    noise = max(least_noise, (old.best.spread + new.best.spread) / 2)
    is_same = round(max(gain, 1 / gain) - 1, 9) <= noise
    verdict: Verdict = "same" if is_same else "faster" if gain > 1 else "slower"
    return Change(old, new, verdict, None, gain, noise, lost)


def _is_same_work(old: Outcome, new: Outcome) -> bool:
    """Named problems are compared by name, since attention's FLOPs vary with CK's version."""
    is_named = old.meaning == new.meaning and not (isinstance(old.key, tuple) and not old.key[0])
    return is_named or isclose(old.flop or 0, new.flop or 0, rel_tol=_SAME_WORK)


def _unlikeness(old: Outcome, new: Outcome, before: Row, after: Row) -> str | None:
    if old.device and new.device and old.device != new.device:
        return f"the devices differ: {old.device}, then {new.device}"
    if (before.status, after.status) == ("ok", "unchecked"):
        return "the new winner was not checked, and may owe its time to a wrong answer"
    if bool(before.cold) == bool(after.cold):
        return None
    cold, hot = (old, new) if before.cold else (new, old)
    is_known = None not in (before.cold, after.cold)
    program = "CK" if hot.source == OURS else hot.source
    other = "with a hot one" if is_known else f"does not say; {program}'s default is hot"
    advice = ", so use `run --hot-cache`" * (cold.source == OURS != hot.source)
    return f"one was timed with a cold cache, and the other {other}{advice}"


def _why_lost(new: Outcome | None) -> str:
    if new is None:
        return "the new run lacks it"
    failed = [row.status for row in new.rows if row.status in FAILED]
    return f"no instance passes ({failed[0]})" if failed else "no instance supports it"


def _lost_instances(old: Outcome, new: Outcome) -> Iterator[tuple[Row, str]]:
    """Yield the instances that newly fail, and those that passed but are refused or gone."""
    if old.device and new.device and old.device != new.device:
        return
    failed_before = {row.identity for row in old.rows if row.status in FAILED}
    failing = {row.identity: row for row in new.rows if row.status in FAILED}
    yield from ((row, row.status) for name, row in failing.items() if name not in failed_before)
    listed = {row.identity for row in new.rows}
    alive = {row.identity for row in new.rows if row.status != "unsupported"}
    # Runs that share no instance chose among different ones, such as CK's and ours.
    is_comparable = new.is_exhaustive and any(row.identity in listed for row in old.rows)
    passed = {row.identity: row for row in old.rows if row.status in USABLE}
    for name, row in passed.items():
        if name not in alive and (name in listed or is_comparable):
            yield row, "unsupported" if name in listed else "absent"
