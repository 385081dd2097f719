"""Chooses, by the wall clock of the whole step, which of the calls that won their races to keep.

A kernel's gain counts only while the card is what the step waits for, and most of our calls cost
the host more than PyTorch's. So the calls that gain least are the first to go. Since that cost
depends on the kind of call, each kind is then left out as a whole, and taken as a whole.
"""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from math import sqrt
from typing import Generic, NamedTuple, TypeVar

from ckprof.profiler.torch.models.effort import Effort

_Key = TypeVar("_Key", bound=Hashable)

_GAINS_US = (0, 25, 50, 100, 200, 400)
_LEAST_ROUNDS, _MOST_ROUNDS, _ENOUGH_S = 5, 200, 0.5
_LEAST_SPEEDUP = 1.01
_SHARE_OF_WINS = 0.75
_PATIENT_S, _DEVIATIONS = 4.0, 2.5
"""A gain that is not steady is timed for this long, and must then pass a sign test by this much."""


class Offer(NamedTuple):
    group: Hashable
    """Calls of one group, such as all convolutions, cost the host about the same."""
    gain_us: float


class Kept(NamedTuple, Generic[_Key]):
    calls: frozenset[_Key]
    step_s: float
    torch_step_s: float


def kept(
    offers: Mapping[_Key, Offer], seconds: Callable[[frozenset[_Key]], float], effort: Effort
) -> Kept[_Key]:
    """`seconds` times one step with these calls swapped."""
    nothing: frozenset[_Key] = frozenset()

    def fastest(choices: Sequence[frozenset[_Key]]) -> frozenset[_Key]:
        different = [each for each in dict.fromkeys(choices) if each]
        if len(different) < 2 or effort.is_spent:
            return choices[0]
        times = _in_turn(different, seconds, effort)
        return min(different, key=lambda each: statistics.median(times[each]))

    best = fastest(
        [frozenset(key for key in offers if offers[key].gain_us >= it) for it in _GAINS_US]
    )
    groups = [
        frozenset(key for key in offers if offers[key].group == name)
        for name in dict.fromkeys(each.group for each in offers.values())
    ]
    best = fastest([best, *(best - it for it in groups), *(best | it for it in groups), *groups])
    # The fastest of several may have been lucky, so it meets PyTorch in rounds of their own.
    times = _in_turn([nothing, best], seconds, effort)
    speedup, wins, rounds = _outcome(times[nothing], times[best])
    is_steady = wins >= _SHARE_OF_WINS * rounds
    if speedup >= _LEAST_SPEEDUP and not (is_steady or effort.is_spent):
        times = _in_turn([nothing, best], seconds, effort, _PATIENT_S)
        speedup, wins, rounds = _outcome(times[nothing], times[best])
        is_steady = 2 * wins - rounds >= _DEVIATIONS * sqrt(rounds)
    helps = is_steady and speedup >= _LEAST_SPEEDUP
    return Kept(
        best if helps else nothing, *(statistics.median(times[it]) for it in (best, nothing))
    )


def _outcome(theirs_s: Sequence[float], ours_s: Sequence[float]) -> tuple[float, int, int]:
    """The median speed-up of the rounds, how many of them we won, and how many there were."""
    speedups = [theirs / ours for theirs, ours in zip(theirs_s, ours_s, strict=True)]
    return statistics.median(speedups), sum(each > 1 for each in speedups), len(speedups)


def _in_turn(
    choices: Sequence[frozenset[_Key]],
    seconds: Callable[[frozenset[_Key]], float],
    effort: Effort,
    enough_s: float = _ENOUGH_S,
) -> dict[frozenset[_Key], list[float]]:
    """Every other round runs backwards, so that a drifting clock favours no choice."""
    for each in choices:
        seconds(each)  # The first step fills the caches, and lets PyTorch search for its kernels.
    rounds = round(enough_s / max(seconds(choices[0]), enough_s / _MOST_ROUNDS))
    times: dict[frozenset[_Key], list[float]] = {each: [] for each in choices}
    for number in effort.through("timing the step", range(max(rounds, _LEAST_ROUNDS))):
        if number >= _LEAST_ROUNDS and effort.is_spent:
            break
        for each in choices[:: -1 if number % 2 else 1]:
            times[each].append(seconds(each))
    return times
