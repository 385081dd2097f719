"""Decides, by the time of the kernels alone, which steps our kernels should serve."""

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ckprof.profiler.measure.timing import is_tie
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.selection import device_named
from ckprof.profiler.select.store.database import StoreError
from ckprof.profiler.torch.models.effort import SPENT, Effort
from ckprof.profiler.torch.models.racing import race_of
from ckprof.profiler.torch.models.searching import search
from ckprof.profiler.torch.operators.kernels import choice_for, device_of, load
from ckprof.profiler.torch.operators.registration import Step
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, UnsupportedError, refuse_unless

_SHARE_OF_SEARCH = 0.7


@dataclass(frozen=True)
class Decision:
    """Whether one direction of one call was swapped."""

    layer: str = ""
    direction: str = ""
    swapped: bool = False
    reason: str | None = None
    """Why it was not swapped."""
    uids: tuple[str, ...] = ()
    time_us: float | None = None
    torch_us: float | None = None
    activation: str | None = None
    """For a norm, the activation after it that our kernels apply too. Both times include it."""

    @property
    def gain_us(self) -> float:
        return (self.torch_us or 0) - (self.time_us or 0)


def key_of(step: Step) -> Hashable:
    return step.direction, step.problems, step.operands


def decide(
    labelled: Sequence[tuple[str, Step]], top: int, min_gain_us: float | None, effort: Effort
) -> dict[Hashable, Decision]:
    """A decision for each step's key. The largest steps go first, in case the time runs out."""
    ordered = sorted(labelled, key=lambda pair: -_least_us(pair[1]))
    failures = _search(ordered, top, min_gain_us, effort.share(_SHARE_OF_SEARCH)) if top else {}
    steps = {key_of(step): step for _, step in ordered}
    return {
        key: Decision(reason=SPENT) if effort.is_spent else _decide(step, failures, min_gain_us)
        for key, step in effort.through("racing", list(steps.items()))
    }


def _least_us(step: Step) -> float:
    with suppress(UnsupportedError):
        return sum(floor_us(it, device_of(step.operands[0].device).target) for it in step.problems)
    return 0


def _device_for(step: Step, min_gain_us: float | None) -> DeviceInfo:
    device = device_of(step.operands[0].device)
    refuse_unless(not any(it.is_empty for it in step.problems), "there is nothing to compute")
    refuse_unless(min_gain_us is None or not device.emulated, "the emulator measures no times")
    return device


def _search(
    labelled: Sequence[tuple[str, Step]], top: int, min_gain_us: float | None, effort: Effort
) -> dict[Problem, str]:
    labels: dict[str, dict[Problem, str]] = defaultdict(dict)
    for layer, step in labelled:
        with suppress(UnsupportedError):  # `_decide` reports it later.
            for problem in step.problems:
                labels[_device_for(step, min_gain_us).spec].setdefault(problem, layer)
    found = (search(device_named(spec), each, top, effort) for spec, each in labels.items())
    return dict(ChainMap(*found))


def _decide(step: Step, failures: dict[Problem, str], min_gain_us: float | None) -> Decision:
    """Only a stored winner, which has passed its check, goes into a model."""
    try:
        device = _device_for(step, min_gain_us)
        for problem in step.problems:
            refuse_unless(problem not in failures, failures.get(problem, ""))
        # No check is spent on a kernel that will not be swapped in.
        for choose in (lambda it: choice_for(it, device, False), lambda it: load(it, device)):
            choices = list(map(choose, step.problems))
            refuse_unless(all(it.source == "store" for it in choices), "the store has no winner")
        found = Decision(swapped=True, uids=tuple(each.key[0] for each in choices))
        if min_gain_us is None:
            return found
        ours, theirs = race_of(step, choices, device)
    except StoreError:
        raise
    except CkprofError as error:
        return Decision(reason=" ".join(str(error).split()))
    gain_us, reason = theirs.time_us - ours.time_us, None
    if is_tie(ours, theirs):
        reason = "it is a tie"
    elif gain_us < min_gain_us:
        reason = f"ours gains less than {min_gain_us:g} us" if gain_us > 0 else "ours is slower"
    return Decision(
        swapped=not reason,
        reason=reason,
        uids=found.uids,
        time_us=ours.time_us,
        torch_us=theirs.time_us,
    )
