"""Runs a model once, and records its heavy calls."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.checkpoint import CheckpointFunction

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.readers.workloads import workload_text
from ckprof.profiler.torch.models.calls import (
    CALLS,
    Function,
    InterceptingMode,
    Outline,
    outline_of,
)
from ckprof.profiler.torch.models.forwards import fused_activations, installed
from ckprof.profiler.torch.models.other_calls import is_heavy, name_of, reader_of
from ckprof.profiler.torch.models.steps import ModelStep
from ckprof.profiler.torch.operators.eager import Args, Kwargs
from ckprof.profiler.torch.operators.interception import is_plain
from ckprof.profiler.torch.operators.registration import Step
from ckprof.profiler.torch.operators.settings import needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless
from ckprof.registry.reading import counted

_NO_OPERATOR = "ckprof.torch has no operator for it"


@dataclass(frozen=True)
class TracedCall:
    """One call. It belongs to the innermost module that was running."""

    layer: str
    modules: tuple[Module, ...]
    """Those that were running, from the outermost to the innermost."""
    problems: Sequence[Problem] = ()
    outline: Outline | None = None
    steps: Sequence[Step] = ()
    later_problems: Sequence[Problem] = ()
    reason: str | None = None
    """Why it has no steps."""
    activation: str | None = None
    """That of the next layer, if the call's steps include it."""


class _RecordingMode(InterceptingMode):
    def __init__(self, activations: Mapping[tuple[Module, ...], str]) -> None:
        super().__init__()
        self.activations = activations
        self.running: list[tuple[str, Module]] = []
        self.calls: list[TracedCall] = []

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> object:
        result = function(*args, **kwargs)  # PyTorch is the judge of what is a valid call.
        if self.running and (function in CALLS or is_heavy(function)):
            modules = tuple(it for _, it in self.running)
            if activation := self.activations.get(modules[-2:]):
                kwargs = {**kwargs, "activation": activation}
            found = TracedCall(self.running[-1][0], modules, activation=activation)
            try:
                self.calls.append(_described(found, function, args, kwargs, result))
            except (InputError, UnsupportedError) as error:
                self.calls.append(replace(found, reason=f"{name_of(function)}: {error}"))
        return result


def _described(
    found: TracedCall, function: Function, args: Args, kwargs: Kwargs, result: object
) -> TracedCall:
    tensors = (it for it in (*args, *kwargs.values()) if isinstance(it, Tensor))
    refuse_unless(all(map(is_plain, tensors)), "a tensor is sparse, nested or of a subclass")
    if function in CALLS:
        call = _called(CALLS[function], args, kwargs)
        steps = call.steps()
        return replace(
            found,
            problems=[problem for step in steps for problem in step.problems],
            outline=outline_of(function, args, kwargs),
            steps=steps,
            later_problems=call.later_problems(),
        )
    if not (reader := reader_of(function)):
        raise UnsupportedError(_NO_OPERATOR)
    problems = _called(reader, (result, *args), kwargs)
    return replace(found, problems=problems, reason=f"{name_of(function)}: {_NO_OPERATOR}")


def _called(make: Function, args: Args, kwargs: Kwargs) -> Any:
    try:
        signature(make).bind(*args, **kwargs)
    except TypeError:
        raise UnsupportedError("it has an unknown argument") from None
    return make(*args, **kwargs)


def trace(step: ModelStep) -> list[TracedCall]:
    """Unless the step is the user's own, no backward pass is run."""
    model = step.model
    recording = _RecordingMode(fused_activations(model))
    with ExitStack() as cleanup:
        scripted: list[str] = []
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                _track_module(name or type(model).__name__, module, recording.running, cleanup)
            elif not name.startswith(tuple(f"{outer}." for outer in scripted)):
                scripted.append(name)
                reason = "TorchScript hides its calls"
                recording.calls.append(TracedCall(name, (module,), reason=reason))
        cleanup.enter_context(installed(dict.fromkeys(model.modules())))
        if not step.own:
            # Nothing is kept for a backward pass, so this needs only the memory of inference.
            cleanup.enter_context(torch.autograd.graph.saved_tensors_hooks(_dropped, _dropped))
        cleanup.enter_context(patch.object(CheckpointFunction, "apply", _without_checkpoint))
        with recording:
            step.rehearse()
    return recording.calls


def _without_checkpoint(function: Function, _: bool, *args: Any) -> object:
    """A reentrant checkpoint runs without gradients, and again with them in the backward pass."""
    with torch.no_grad():
        result = function(*args)
    trains = needs_gradient(*(each for each in args if isinstance(each, Tensor)))
    return function(*args) if trains else result


def _dropped(saved: object) -> None:
    return None


def _track_module(
    name: str, module: Module, running: list[tuple[str, Module]], cleanup: ExitStack
) -> None:
    def leave(*_: object) -> None:
        running.pop()

    enter = module.register_forward_pre_hook(
        lambda *_: running.append((name, module)), prepend=True
    )
    cleanup.enter_context(enter)
    cleanup.enter_context(module.register_forward_hook(leave, always_call=True))


def workload_of(calls: Sequence[TracedCall]) -> str:
    """An entry for each distinct problem, under the name of the first layer that has it."""
    layers: dict[Problem, Counter[str]] = defaultdict(Counter)
    for call in calls:
        for problem in call.problems:
            layers[problem][call.layer] += 1
    requests = [
        Request(problem, problem.op, label=_label(names), count=names.total())
        for problem, names in layers.items()
    ]
    skipped: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        if call.reason and not call.problems:
            skipped[call.reason][call.layer] += 1
    notes = [
        " ".join(f"skipped {counted(names.total(), 'call')} in {_label(names)}: {why}".split())
        for why, names in skipped.items()
    ]
    for note in notes:
        logging.getLogger("ckprof").warning(note)
    return "".join(f"# {note}\n" for note in notes) + (workload_text(requests) if requests else "")


def _label(names: Counter[str]) -> str:
    first, *others = names
    return f"{first} and {len(others)} more" if others else first
