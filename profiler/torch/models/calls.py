"""The PyTorch functions that we can serve, and the mode that intercepts them inside a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ckprof.profiler.torch.operators.attention import Attention
from ckprof.profiler.torch.operators.convolution import (
    Convolution,
    general_convolution,
    transposed_convolution,
)
from ckprof.profiler.torch.operators.eager import Args, Kwargs
from ckprof.profiler.torch.operators.internals import without_override
from ckprof.profiler.torch.operators.matmul import Matmul, addmm, linear, mm
from ckprof.profiler.torch.operators.normalisation import (
    batch_norm,
    group_norm,
    layer_norm,
    rms_norm,
)
from ckprof.profiler.torch.operators.registration import Call
from ckprof.profiler.torch.operators.softmax import Softmax

Function = Callable[..., object]

_MAKERS: dict[str, Callable[..., Call]] = {
    **{f"conv{axes}d": Convolution for axes in "123"},
    **{f"conv_transpose{axes}d": transposed_convolution for axes in "123"},
    "convolution": general_convolution,
    "matmul": Matmul,
    "mm": mm,
    "bmm": mm,
    "addmm": addmm,
    "linear": linear,
    "scaled_dot_product_attention": Attention,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "group_norm": group_norm,
    "batch_norm": batch_norm,
    "softmax": Softmax,
}
# `torch.compile` inlines these wrappers. Eager calls enter them too, so that both find one route.
_WRAPPERS = {
    wrapper: without_override(wrapper)
    for wrapper in (
        functional.multi_head_attention_forward,
        functional.layer_norm,
        functional.rms_norm,
        functional.group_norm,
        functional.batch_norm,
        functional.softmax,
    )
}


def _spellings(name: str) -> list[Function]:
    """Every function of this name. An exported module calls the overloads of `torch.ops.aten`."""
    owners = (torch, Tensor, functional, torch.ops.aten)
    found = [getattr(owner, name) for owner in owners if hasattr(owner, name)]
    packet = getattr(torch.ops.aten, name, None)
    return found + [getattr(packet, it) for it in (packet.overloads() if packet else ())]


CALLS: dict[object, Callable[..., Call]] = {
    **{
        it: make for name, make in _MAKERS.items() for it in _spellings(name) if it not in _WRAPPERS
    },
    Tensor.__matmul__: Matmul,
}


class Outline(NamedTuple):
    """What tells the calls of one module apart."""

    kind: tuple[str | int, ...]
    """The function, and how many axes its first tensor has."""
    sizes: tuple[int, ...]


def outline_of(function: Function, args: Args, kwargs: Kwargs) -> Outline:
    tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
    sizes = tuple([size for each in tensors for size in each.shape])
    return Outline((CALLS[function].__name__, tensors[0].dim()), sizes)


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(each)
    elif is_dataclass(value):
        yield from tensors_in([getattr(value, each.name) for each in fields(value)])


class InterceptingMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While this mode is active, every call of one of PyTorch's functions goes to `intercept`."""

    def __torch_function__(
        self,
        function: Function,
        types: Sequence[type],
        args: Args = (),
        kwargs: Kwargs | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if function in _WRAPPERS and all(it is Tensor for it in types):
            with self:
                return _WRAPPERS[function](*args, **kwargs)
        if function is Tensor.unflatten:
            function = torch.unflatten  # Inside a mode, `torch.compile` cannot trace the method.
        return self.intercept(function, args, kwargs)

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> object:
        raise NotImplementedError
