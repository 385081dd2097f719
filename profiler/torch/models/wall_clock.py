"""Chooses, by the wall clock of the whole step, which of the calls that won their races to keep.

A kernel's gain counts only while the card is what the step waits for, and each of our calls costs
the host more than PyTorch's. So the calls that gain least are the first to go.
"""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from ckprof.profiler.torch.models.effort import Effort

_Key = TypeVar("_Key", bound=Hashable)

_GAINS_US = (0, 10, 30, 100)
_LEAST_ROUNDS, _MOST_ROUNDS, _ENOUGH_S = 5, 200, 0.5
_LEAST_SPEEDUP = 1.01
_SHARE_OF_WINS = 0.75


class Offer(NamedTuple):
    group: Hashable
    """Calls of one group, such as all convolutions, may be left out together."""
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
    groups = dict.fromkeys(offers[key].group for key in offers if key in best)
    best = fastest([best, *(frozenset(k for k in best if offers[k].group != it) for it in groups)])
    # The fastest of several may have been lucky, so it meets PyTorch in rounds of their own.
    times = _in_turn([nothing, best], seconds, effort)
    speedups = [theirs / ours for theirs, ours in zip(times[nothing], times[best], strict=True)]
    is_steady = sum(each > 1 for each in speedups) >= _SHARE_OF_WINS * len(speedups)
    helps = is_steady and statistics.median(speedups) >= _LEAST_SPEEDUP
    return Kept(
        best if helps else nothing, *(statistics.median(times[it]) for it in (best, nothing))
    )


def _in_turn(
    choices: Sequence[frozenset[_Key]], seconds: Callable[[frozenset[_Key]], float], effort: Effort
) -> dict[frozenset[_Key], list[float]]:
    """Every other round runs backwards, so that a drifting clock favours no choice."""
    for each in choices:
        seconds(each)  # The first step fills the caches, and lets PyTorch search for its kernels.
    rounds = round(_ENOUGH_S / max(seconds(choices[0]), _ENOUGH_S / _MOST_ROUNDS))
    times: dict[frozenset[_Key], list[float]] = {each: [] for each in choices}
    for number in effort.through("timing the step", range(max(rounds, _LEAST_ROUNDS))):
        if number >= _LEAST_ROUNDS and effort.is_spent:
            break
        for each in choices[:: -1 if number % 2 else 1]:
            times[each].append(seconds(each))
    return times
