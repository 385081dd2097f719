"""Times kernels by replaying graphs between device events. The host's clock measures nothing."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from math import ceil, inf, isfinite, sqrt
from typing import TypeAlias

from ckprof.profiler.measure.results import Timing
from ckprof.profiler.runtime.devices.base import Gpu
from ckprof.registry.errors import CkprofError

Capture: TypeAlias = Callable[[Sequence[int]], Callable[[], None]]
"""Makes a graph of one call on each of the given buffer sets, and returns what replays it."""

_MOST_SETS = 128
_MOST_CALLS = 256
# Caches do not evict strictly in order, so the rotation is several times their size.
_CACHE_MULTIPLE = 3
_WARM_UP_US = 25_000
_COOLS_AFTER_S = 0.2
_CLEARLY_SLOWER = 1.3


class InvalidTimeError(CkprofError):
    """A time that no real run can have taken."""


@dataclass(frozen=True)
class Effort:
    """How hard to measure."""

    sample_us: float
    """The least length of one sample, so that the gap between two graphs is negligible."""
    batch: int
    """How many samples are queued at once."""
    precision: float
    """Sampling stops when the median's relative uncertainty is below this."""
    budget_us: float
    """Sampling also stops when a contender has run for this long."""


QUICK = Effort(sample_us=200, batch=3, precision=0.02, budget_us=2_000)
BRIEF = Effort(sample_us=400, batch=4, precision=0.005, budget_us=8_000)
THOROUGH = Effort(sample_us=1500, batch=10, precision=0.002, budget_us=60_000)


def sets_needed(set_bytes: int, cache_bytes: int) -> int:
    """How many copies of the tensors are needed for each to leave the cache before it is reused."""
    return min(ceil(_CACHE_MULTIPLE * cache_bytes / set_bytes), _MOST_SETS) or 1


def summarise(samples_us: Sequence[float], cold: bool) -> Timing:
    low, median, high = statistics.quantiles(samples_us, n=4, method="inclusive")
    return Timing(median, (high - low) / median, len(samples_us), cold)


def is_tie(first: Timing, second: Timing) -> bool:
    """Whether the middle halves of their samples overlap."""
    reach_us = (first.spread * first.time_us + second.spread * second.time_us) / 2
    return abs(first.time_us - second.time_us) <= reach_us


class Contender:
    """The graphs of one call, which cycle through the buffer sets. One replay is one sample."""

    def __init__(self, capture: Capture, sets: int, rough_us: float, effort: Effort) -> None:
        if rough_us >= effort.sample_us:
            groups = [[index] for index in range(sets)]
        else:
            calls = min(effort.sample_us / rough_us, _MOST_CALLS)
            groups = [list(range(sets)) * ceil(calls / sets)]
        self.calls = len(groups[0])
        self.sample_us = self.calls * rough_us
        self._graphs = cycle([capture(group) for group in groups])

    def replay(self) -> None:
        next(self._graphs)()


class Timer:
    """Times calls on `sets` sets of buffers. A time under half of `floor_us` is invalid.

    `restore` runs before each batch of samples, and is not timed.
    """

    def __init__(
        self,
        gpu: Gpu,
        stream: int,
        sets: int,
        cold: bool,
        floor_us: float,
        restore: Callable[[], None] = lambda: None,
    ) -> None:
        self._gpu, self._stream, self._restore = gpu, stream, restore
        self._sets, self._cold, self._floor_us = sets, cold, floor_us
        self._last_busy_s = -inf

    def enter(self, capture: Capture, effort: Effort) -> Contender:
        """Time one call roughly, to learn how many make a sample."""
        replay = capture([0])
        [rough_us] = self.intervals_us([replay], [replay])
        if not 0 < rough_us < inf:
            raise InvalidTimeError(f"invalid time: the clock gave {rough_us:.3g} us")
        return Contender(capture, self._sets, rough_us, effort)

    def race(
        self, contenders: Sequence[Contender], effort: Effort, best_us: float = inf
    ) -> list[Timing | InvalidTimeError]:
        """Sample the contenders in turn, so that a drifting clock treats them alike.

        One that is clearly slower than `best_us` needs no more than its first batch.
        """
        samples: dict[Contender, list[float]] = {contender: [] for contender in contenders}
        while not all(self._is_done(*entry, effort, best_us) for entry in samples.items()):
            # Alternate the direction, so that none always follows the same rival.
            turns = [
                contender
                for index in range(effort.batch)
                for contender in (contenders[::-1] if index % 2 else contenders)
            ]
            times_us = self.intervals_us(self._lead_in(turns[0]), [turn.replay for turn in turns])
            self._last_busy_s = time.monotonic()
            for contender, time_us in zip(turns, times_us, strict=True):
                samples[contender].append(time_us / contender.calls)
        return [self._verdict(samples_us) for samples_us in samples.values()]

    def _lead_in(self, contender: Contender) -> list[Callable[[], None]]:
        """Untimed work, during which the host queues the samples and the GPU raises its clock."""
        cool = time.monotonic() - self._last_busy_s > _COOLS_AFTER_S
        return [contender.replay] * (ceil(_WARM_UP_US / contender.sample_us) if cool else 1)

    def intervals_us(
        self, lead_in: Sequence[Callable[[], None]], timed: Sequence[Callable[[], None]]
    ) -> list[float]:
        """How long each of `timed` takes, when all are queued in a row behind `lead_in`."""
        self._restore()
        for replay in lead_in:
            replay()
        events = [self._gpu.record(self._stream)]
        for replay in timed:
            replay()
            events.append(self._gpu.record(self._stream))
        intervals_us = [self._gpu.elapsed_us(*pair) for pair in pairwise(events)]
        for event in events:
            self._gpu.destroy_event(event)
        return intervals_us

    def _is_done(
        self, contender: Contender, samples_us: list[float], effort: Effort, best_us: float
    ) -> bool:
        if not samples_us:
            return False
        timing = self._verdict(samples_us)
        return (
            isinstance(timing, InvalidTimeError)
            or timing.spread / sqrt(timing.samples) <= effort.precision
            or sum(samples_us) * contender.calls >= effort.budget_us
            or min(samples_us) > _CLEARLY_SLOWER * best_us
        )

    def _verdict(self, samples_us: list[float]) -> Timing | InvalidTimeError:
        for time_us in samples_us:
            if not (isfinite(time_us) and time_us > 0):
                return InvalidTimeError(f"invalid time: the clock gave {time_us:.3g} us")
        timing = summarise(samples_us, self._cold)
        if timing.time_us < self._floor_us / 2:
            return InvalidTimeError(
                f"invalid time: {timing.time_us:.3g} us is under half the floor "
                f"of {self._floor_us:.3g} us"
            )
        return timing
