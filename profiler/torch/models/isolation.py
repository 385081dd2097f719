"""Lets a model run without a trace: it works on copies of everything that a step may change."""

import copy
import random
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ckprof.profiler.torch.models.weights import Weights
from ckprof.registry.errors import InputError

_MOST_LEVELS = 5
"""A cache keeps its tensors within a few levels. What lies deeper is shared, and not copied."""
_SHARED = {it for it in vars(Module()) if not re.search("buffers|parameters", it)} | {"forward"}
"""These attributes hold a module's children and hooks."""
_COPIED_WHOLE = {np.ndarray, np.random.Generator, np.random.RandomState, torch.Generator}


class Copies:
    """Copies tensors, and the containers and objects that may hold them.

    `copy.deepcopy` would refuse a tensor that is part of a graph, and copy any model that it meets.
    Weights are not copied, but handed to `weights`.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._made: dict[int, tuple[object, object]] = {}

    def of(self, value: Any, levels: int = _MOST_LEVELS) -> Any:
        if id(value) not in self._made:
            # The original is kept, so that nothing else gets its id.
            self._made[id(value)] = value, self._copy(value, levels - 1) if levels else value
        return self._made[id(value)][1]

    def _copy(self, value: Any, levels: int) -> Any:
        if isinstance(value, Parameter):
            self.weights.add(value)
            return value
        if isinstance(value, Tensor):
            return _twin_of(value)
        if type(value) in _COPIED_WHOLE:
            return copy.deepcopy(value)
        if isinstance(value, list | tuple):
            items = [self.of(each, levels) for each in value]
            if type(value) in (list, tuple):
                return type(value)(items)
            return value._make(items) if hasattr(value, "_make") else value
        if isinstance(value, set | deque):
            return copy.copy(value)
        if not (isinstance(value, dict) or _is_record(value)):
            return value
        twin = copy.copy(value)
        if twin is not value:
            members = twin if isinstance(twin, dict) else vars(twin)
            for key, each in list(members.items()):
                members[key] = self.of(each, levels)
        return twin


def _twin_of(tensor: Tensor) -> Tensor:
    """It has the tensor's strides, since they are part of a problem."""
    plain = tensor.detach()
    if type(plain) is Tensor and plain.layout is torch.strided and not plain.is_nested:
        axes = zip(plain.shape, plain.stride(), strict=True)
        span = plain.numel() and 1 + sum((length - 1) * stride for length, stride in axes)
        twin = plain.as_strided((span,), (1,)).clone().as_strided(plain.shape, plain.stride())
    else:
        twin = plain.clone()
    return twin.detach().requires_grad_(tensor.requires_grad)


def _is_record(value: object) -> bool:
    """Whether it is an ordinary object, which owns no resource such as a file."""
    is_special = callable(value) or isinstance(value, ModuleType | Enum)
    return hasattr(value, "__dict__") and not (is_special or hasattr(value, "__del__"))


@contextmanager
def isolated(model: Module, written: set[Parameter]) -> Iterator[Copies]:
    """Afterwards the model's weights, gradients, buffers and attributes, and the random state, are
    as they were. `written` has the weights that are written in place. The result copies the inputs.
    """
    with ExitStack() as cleanup:
        copies = Copies(Weights(written, cleanup))
        # Copying the attributes would miss the weights of a TorchScript module.
        for parameter in model.parameters():
            copies.of(parameter)
        for module in model.modules():
            if isinstance(module, torch.jit.ScriptModule):
                for name, buffer in list(module.named_buffers(recurse=False)):
                    cleanup.callback(setattr, module, name, buffer)
                    setattr(module, name, copies.of(buffer))
            else:
                cleanup.callback(_restore, module, dict(vars(module)))
                own = {name: it for name, it in vars(module).items() if name not in _SHARED}
                vars(module).update({name: copies.of(it) for name, it in own.items()})
        cleanup.callback(random.setstate, random.getstate())
        cleanup.callback(np.random.set_state, np.random.get_state())
        cleanup.enter_context(torch.random.fork_rng(gpus_of(model)))
        cleanup.enter_context(register_optimizer_step_pre_hook(_refuse_update))
        yield copies


def gpus_of(model: Module) -> list[torch.device]:
    """A model without weights may still work on the current GPU."""
    devices = {each.device for each in (*model.parameters(), *model.buffers())}
    if not devices and torch.cuda.is_initialized():
        devices.add(torch.device("cuda", torch.cuda.current_device()))
    return [each for each in devices if each.type == "cuda"]


def _restore(module: Module, attributes: dict[str, object]) -> None:
    vars(module).clear()
    vars(module).update(attributes)


def _refuse_update(*_: object) -> None:
    raise InputError("the step runs many times, so it must not call the optimiser")
