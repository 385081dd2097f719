"""Which of PyTorch's functions we can serve, and how their calls are caught inside a model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

import torch
from torch.nn import functional

from ckprof.profiler.torch.operators.attention import Attention
from ckprof.profiler.torch.operators.convolution import Convolution, transposed_convolution
from ckprof.profiler.torch.operators.looks import Tensor, autocast_type
from ckprof.profiler.torch.operators.matmul import Matmul, addmm, linear, mm
from ckprof.profiler.torch.operators.operators import Call, Served, is_transformed

_OWNERS = (torch, torch.Tensor)
CALLS: dict[object, Callable[..., Call]] = {
    **{getattr(torch, f"conv{axes}d"): Convolution for axes in "123"},
    **{getattr(torch, f"conv_transpose{axes}d"): transposed_convolution for axes in "123"},
    **{owner.matmul: Matmul for owner in _OWNERS},
    **{getattr(owner, name): mm for owner in _OWNERS for name in ("mm", "bmm")},
    **{owner.addmm: addmm for owner in _OWNERS},
    torch.Tensor.__matmul__: Matmul,
    functional.linear: linear,
    functional.scaled_dot_product_attention: Attention,
}
UNSERVED = {torch.einsum, torch.tensordot, torch.baddbmm, torch.Tensor.baddbmm, torch.bilinear}
"""Products that stay PyTorch's. They are named in reports, so that no time is lost from sight."""


def _opened(function: Any) -> Callable[..., Any]:
    """A function that would offer itself to a mode as one call, made to show its parts instead."""
    names = {**function.__globals__, "has_torch_function": lambda tensors: False}
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__)


_MULTI_HEAD_ATTENTION = _opened(functional.multi_head_attention_forward)


def signature_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """Calls with one signature lead to the same problems."""
    parts: list[Hashable] = [CALLS[function].__name__, torch.is_grad_enabled(), *kwargs]
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor):
            look = tuple(value.shape), value.stride(), value.dtype, value.device
            parts.append((*look, value.requires_grad, autocast_type(value)))
        else:
            parts.append(tuple(value) if isinstance(value, list) else value)
    return tuple(parts)


class Catching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While it is entered, `caught` is given the calls of the functions above."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.multi_head_attention_forward:
            with self:
                return _MULTI_HEAD_ATTENTION(*args, **kwargs)
        if function is torch.Tensor.unflatten:
            function = torch.unflatten  # Inside a mode, `torch.compile` cannot trace the method.
        # Subclasses, such as sharded or quantised tensors, have their own meaning of a call.
        if (function in CALLS or function in UNSERVED) and all(it is torch.Tensor for it in types):
            return self.caught(function, args, kwargs)
        return function(*args, **kwargs)

    def caught(self, function: Any, args: Any, kwargs: Any) -> Tensor:
        raise NotImplementedError


class Routing(Catching):
    """Serves the calls that it has a route for. The others go to PyTorch as they came."""

    def __init__(self, routes: Mapping[Hashable, Served]) -> None:
        super().__init__()
        self.routes = routes

    def caught(self, function: Any, args: Any, kwargs: Any) -> Tensor:
        if function in CALLS:
            served = self.routes.get(signature_of(function, args, kwargs))
            if served is not None and not is_transformed((*args, *kwargs.values())):
                return CALLS[function](*args, **kwargs).run(served)
        return function(*args, **kwargs)


def routed(
    routes: Mapping[Hashable, Served], forward: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    with Routing(routes):
        return forward(*args, **kwargs)
