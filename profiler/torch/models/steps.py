"""One step of a user's model, which `capture` and `swap` may run as often as they need."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

from ckprof.profiler.torch.models.isolation import gpus_of, isolated
from ckprof.registry.errors import InputError


@dataclass(frozen=True)
class ModelStep:
    """By default a step is a forward pass on `inputs`, and in training also a backward pass."""

    model: Module
    inputs: object
    own: Callable[[], object] | None = None
    """The user's own step."""

    def __post_init__(self) -> None:
        if not isinstance(self.model, Module):
            raise InputError(f"expected a torch.nn.Module, found {type(self.model).__name__}")
        if isinstance(self.model, torch.jit.ScriptModule):
            raise InputError(
                "a TorchScript module hides its calls; give the module it was made from"
            )
        if not (self.own is None or callable(self.own)):
            raise InputError(f"step must be a function without arguments; found {self.own!r}")

    def seconds(self, *, backward: bool = True) -> float:
        """Run the step without a trace, and return its time by the wall clock."""
        with isolated(self.model) as copies, torch.compiler.set_stance("force_eager"):
            run = self.own or partial(self._run, *self._copied(copies.of), backward)
            started_s = _when_idle(gpus := gpus_of(self.model))
            run()
            return _when_idle(gpus) - started_s

    def _copied(self, copy: Callable[[object], object]) -> tuple[list[object], dict[str, object]]:
        if isinstance(self.inputs, Mapping):
            return [], {name: copy(each) for name, each in self.inputs.items()}
        return list(map(copy, self.inputs if isinstance(self.inputs, tuple) else [self.inputs])), {}

    def _run(self, args: list[object], kwargs: dict[str, object], backward: bool) -> None:
        with torch.set_grad_enabled(self.model.training and torch.is_grad_enabled()):
            results = [it for it in _tensors_in(self.model(*args, **kwargs)) if it.requires_grad]
        if backward and results:
            # These gradients have the right layout, and are too small to overflow.
            gradients = [each.detach() * max(each.numel(), 1) ** -0.5 for each in results]
            torch.autograd.backward(results, gradients)


def _when_idle(gpus: list[torch.device]) -> float:
    for each in gpus:
        torch.cuda.synchronize(each)
    return time.perf_counter()


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(each)
    elif is_dataclass(value):
        yield from _tensors_in([getattr(value, each.name) for each in fields(value)])
