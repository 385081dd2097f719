"""Runs a model once, and records the calls that our operators could serve."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from inspect import signature

import torch
from torch import Tensor
from torch.nn import Module

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.readers.workloads import workload_text
from ckprof.profiler.torch.operators.calls import (
    CALLS,
    Args,
    Function,
    InterceptingMode,
    Kwargs,
    signature_of,
)
from ckprof.profiler.torch.operators.registration import Step
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless
from ckprof.registry.reading import counted


@dataclass(frozen=True)
class TracedCall:
    """One call. It belongs to the innermost module that was running."""

    layer: str
    module: Module
    signature: Hashable = None
    directions: Sequence[str] = ()
    steps: Sequence[Step] = ()
    reason: str | None = None
    """Why it has no steps."""


class _RecordingMode(InterceptingMode):
    def __init__(self) -> None:
        super().__init__()
        self.running: list[tuple[str, Module]] = []
        self.calls: list[TracedCall] = []

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Tensor:
        result = function(*args, **kwargs)  # PyTorch is the judge of what is a valid call.
        layer, module = self.running[-1]
        try:
            refuse_unless(function in CALLS, "it has no operator")
            refuse_unless(_takes(CALLS[function], args, kwargs), "it has an unknown argument")
            refuse_unless(_are_plain((*args, *kwargs.values())), "a tensor is sparse or nested")
            call = CALLS[function](*args, **kwargs)
            key = signature_of(function, args, kwargs)
            self.calls.append(TracedCall(layer, module, key, call.directions, call.steps()))
        except (InputError, UnsupportedError) as error:
            self.calls.append(TracedCall(layer, module, reason=f"{function.__name__}: {error}"))
        return result


def _takes(make: Function, args: Args, kwargs: Kwargs) -> bool:
    try:
        signature(make).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _are_plain(values: Args) -> bool:
    tensors = (each for each in values if isinstance(each, torch.Tensor))
    return all(each.layout == torch.strided and not each.is_nested for each in tensors)


def trace(model: Module, inputs: object) -> list[TracedCall]:
    """The model's buffers and the random state stay as they were. No backward pass is run."""
    if not isinstance(model, Module):
        raise InputError(f"expected a torch.nn.Module, found {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError("a TorchScript module hides its calls; give the module it was made from")
    if isinstance(inputs, Mapping):
        args, kwargs = (), dict(inputs)
    else:
        args, kwargs = inputs if isinstance(inputs, tuple) else (inputs,), {}
    recording = _RecordingMode()
    with ExitStack() as cleanup:
        for name, module in model.named_modules():
            _track_module(name or type(model).__name__, module, recording.running, cleanup)
        given = (*model.parameters(), *model.buffers(), *args, *kwargs.values())
        devices = {each.device for each in given if isinstance(each, torch.Tensor)}
        cleanup.enter_context(torch.random.fork_rng([it for it in devices if it.type == "cuda"]))
        cleanup.enter_context(torch.set_grad_enabled(model.training and torch.is_grad_enabled()))
        # Nothing is kept for a backward pass, so this needs only the memory of inference.
        cleanup.enter_context(torch.autograd.graph.saved_tensors_hooks(_dropped, _dropped))
        cleanup.enter_context(torch.compiler.set_stance("force_eager"))
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
        with recording:
            torch.func.functional_call(model, buffers, args, kwargs)
    return recording.calls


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
        for problem in (problem for step in call.steps for problem in step.problems):
            layers[problem][call.layer] += 1
    requests = [
        Request(problem, problem.op, label=_label(names), count=names.total())
        for problem, names in layers.items()
    ]
    skipped: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        if call.reason:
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
