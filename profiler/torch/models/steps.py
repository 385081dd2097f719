"""One step of a user's model, which `capture` and `swap` may run as often as they need."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.nn import Module, Parameter
from torch.nn.parameter import is_lazy

from ckprof.profiler.torch.models.calls import tensors_in
from ckprof.profiler.torch.models.isolation import gpus_of, isolated
from ckprof.profiler.torch.models.weights import WatchingMode
from ckprof.registry.errors import InputError


@dataclass(frozen=True)
class ModelStep:
    """By default a step is a forward pass on `inputs`, and in training also a backward pass."""

    model: Module
    inputs: object
    own: Callable[[], object] | None = None
    """The user's own step."""
    _written: set[Parameter] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Module):
            raise InputError(f"expected a torch.nn.Module, found {type(self.model).__name__}")
        if isinstance(self.model, torch.jit.ScriptModule):
            raise InputError(
                "a TorchScript module hides its calls; give the module it was made from"
            )
        if not (self.own is None or callable(self.own)):
            raise InputError(f"step must be a function without arguments; found {self.own!r}")
        for name, tensor in (*self.model.named_parameters(), *self.model.named_buffers()):
            if is_lazy(tensor):
                raise InputError(f"{name} is lazy, and has no shape yet; run the model once first")

    def rehearse(self) -> None:
        """Find out which weights the step writes. The default step omits its backward pass.

        This must come before the first timing, for those weights to be restored after it.
        """
        self._seconds(is_rehearsal=True)

    def seconds(self) -> float:
        """Run the step without a trace, and return its time by the wall clock."""
        return self._seconds(is_rehearsal=False)

    def _seconds(self, is_rehearsal: bool) -> float:
        with (
            isolated(self.model, self._written) as copies,
            torch.compiler.set_stance("force_eager"),
        ):
            run = self.own or partial(self._run, *self._copied(copies.of), not is_rehearsal)
            started_s = _when_idle(gpus := gpus_of(self.model))
            with WatchingMode(copies.weights) if is_rehearsal else nullcontext():
                run()
            return _when_idle(gpus) - started_s

    def _copied(self, copy: Callable[[object], object]) -> tuple[list[object], dict[str, object]]:
        if isinstance(self.inputs, Mapping):
            return [], {name: copy(each) for name, each in self.inputs.items()}
        return list(map(copy, self.inputs if isinstance(self.inputs, tuple) else [self.inputs])), {}

    def _run(self, args: list[object], kwargs: dict[str, object], backward: bool) -> None:
        with torch.set_grad_enabled(self.model.training and torch.is_grad_enabled()):
            results = [it for it in tensors_in(self.model(*args, **kwargs)) if it.requires_grad]
        if backward and results:
            # These gradients have the right layout, and are too small to overflow.
            gradients = [each.detach() * max(each.numel(), 1) ** -0.5 for each in results]
            torch.autograd.backward(results, gradients)


def _when_idle(gpus: list[torch.device]) -> float:
    for each in gpus:
        torch.cuda.synchronize(each)
    return time.perf_counter()
