"""Puts our kernels into a model where they win, and takes them out again."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Self

from torch.nn import Module

from ckprof.profiler.measure.timing import is_tie
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.selection import device_named
from ckprof.profiler.select.store.database import StoreError
from ckprof.profiler.torch.operators.calls import routed
from ckprof.profiler.torch.operators.kernels import choice_for, device_of, forget_kernels
from ckprof.profiler.torch.operators.racing import race_of
from ckprof.profiler.torch.operators.registration import Served, Step
from ckprof.profiler.torch.operators.searching import search
from ckprof.profiler.torch.operators.tracing import TracedCall, trace
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError, refuse_unless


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


class Swap:
    """What `swap` did. As a context manager, it is undone at the end."""

    def __init__(
        self, decisions: list[Decision], routes: dict[Module, dict[Hashable, Served]]
    ) -> None:
        self.decisions = decisions
        self._earlier = [(module, vars(module).get("forward")) for module in routes]
        for module, known in routes.items():
            # Unlike a closure, a partial follows its module through `deepcopy` and `pickle`.
            module.forward = partial(routed, known, module.forward)

    def undo(self) -> None:
        while self._earlier:
            module, forward = self._earlier.pop()
            del module.forward
            if forward:
                module.forward = forward

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def __str__(self) -> str:
        rows = [["Layer", "Direction", "Calls", "Ours us", "PyTorch us", "Served by"]]
        for each, count in Counter(self.decisions).items():
            times = (f"{it:.1f}" if it else "" for it in (each.time_us, each.torch_us))
            server = " ".join(each.uids) if each.swapped else f"PyTorch: {each.reason}"
            rows.append([each.layer, each.direction, str(count), *times, server])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [side + str(width) for side, width in zip("<<>>><", widths, strict=True)]
        lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
        swapped = sum(each.swapped for each in self.decisions)
        return "\n".join([*lines, f"{swapped} of {len(self.decisions)} swapped"])


def swap(
    model: Module, inputs: object, layers: Iterable[str] | None, top: int, min_gain_us: float | None
) -> Swap:
    if not isinstance(top, int) or top < 0:
        raise InputError(f"top must be 0 or more; found {top!r}")
    if min_gain_us is not None and not (isinstance(min_gain_us, int | float) and min_gain_us >= 0):
        raise InputError(f"min_gain_us must be 0 or more, or None; found {min_gain_us!r}")
    for name, module in getattr(model, "named_modules", list)():
        if getattr(module.forward, "func", None) is routed:
            raise InputError(f"{name or 'the model'} is swapped already; undo that first")
    calls = _chosen(trace(model, inputs), layers)
    failures = _search(calls, top, min_gain_us) if top else {}
    forget_kernels()
    verdicts: dict[Hashable, Decision] = {}
    decisions: list[Decision] = []
    routes: dict[Module, dict[Hashable, Served]] = defaultdict(dict)
    for call in calls:
        if call.reason:
            decisions.append(Decision(call.layer, reason=call.reason))
        won = set()
        for step in call.steps:
            if (key := (step.direction, step.problems, step.operands)) not in verdicts:
                verdicts[key] = _decide(step, failures, min_gain_us)
            decisions.append(replace(verdicts[key], layer=call.layer, direction=step.direction))
            if verdicts[key].swapped:
                won.add(step.direction)
        if won:
            routes[call.module][call.signature] = tuple(it in won for it in call.directions)
    return Swap(decisions, routes)


def _chosen(calls: list[TracedCall], layers: Iterable[str] | None) -> list[TracedCall]:
    if layers is None:
        return calls
    patterns = [layers] if isinstance(layers, str) else list(layers)
    for pattern in patterns:
        if not any(fnmatchcase(call.layer, pattern) for call in calls):
            raise InputError(f"no layer named {pattern!r} has a call that ckprof could serve")
    return [call for call in calls if any(fnmatchcase(call.layer, it) for it in patterns)]


def _device_for(step: Step, min_gain_us: float | None) -> DeviceInfo:
    device = device_of(step.operands[0].device)
    refuse_unless(not any(it.is_empty for it in step.problems), "there is nothing to compute")
    refuse_unless(min_gain_us is None or not device.emulated, "the emulator measures no times")
    return device


def _search(calls: Sequence[TracedCall], top: int, min_gain_us: float | None) -> dict[Problem, str]:
    labels: dict[str, dict[Problem, str]] = defaultdict(dict)
    for layer, step in [(call.layer, step) for call in calls for step in call.steps]:
        with suppress(UnsupportedError):  # `_decide` reports it later.
            for problem in step.problems:
                labels[_device_for(step, min_gain_us).spec].setdefault(problem, layer)
    found = (search(device_named(spec), each, top) for spec, each in labels.items())
    return dict(ChainMap(*found))


def _decide(step: Step, failures: dict[Problem, str], min_gain_us: float | None) -> Decision:
    """Only a stored winner, which has passed its check, goes into a model."""
    try:
        device = _device_for(step, min_gain_us)
        for problem in step.problems:
            refuse_unless(problem not in failures, failures.get(problem, ""))
        for check in (False, True):  # No check is spent on a kernel that will not be swapped in.
            choices = [choice_for(problem, device, check) for problem in step.problems]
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
