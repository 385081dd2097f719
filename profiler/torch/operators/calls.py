"""The PyTorch functions that we can serve, and the modes that intercept them inside a model."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ckprof.profiler.torch.operators.attention import Attention
from ckprof.profiler.torch.operators.convolution import Convolution, transposed_convolution
from ckprof.profiler.torch.operators.internals import without_override
from ckprof.profiler.torch.operators.matmul import Matmul, addmm, linear, mm
from ckprof.profiler.torch.operators.normalisation import (
    batch_norm,
    group_norm,
    layer_norm,
    rms_norm,
)
from ckprof.profiler.torch.operators.registration import Call, Served, is_transformed
from ckprof.profiler.torch.operators.settings import (
    autocast_type,
)
from ckprof.profiler.torch.operators.softmax import Softmax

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
    torch.layer_norm: layer_norm,
    torch.rms_norm: rms_norm,
    torch.group_norm: group_norm,
    torch.batch_norm: batch_norm,
    **{owner.softmax: Softmax for owner in _OWNERS},
}
UNSERVED = {torch.einsum, torch.tensordot, torch.baddbmm, torch.Tensor.baddbmm, torch.bilinear}
"""Products that are always left to PyTorch. Reports name them, so that users see what remains."""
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

Function = Callable[..., object]
Args = Sequence[object]
Kwargs = Mapping[str, object]


def signature_of(function: Function, args: Args, kwargs: Kwargs) -> Hashable:
    """A hashable key for a call. Calls with equal keys lead to the same problems."""
    parts: list[Hashable] = [CALLS[function].__name__, torch.is_grad_enabled(), *kwargs]
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor):
            meta = tuple(value.shape), value.stride(), value.dtype, value.device
            parts.append((*meta, value.requires_grad, autocast_type(value)))
        else:
            parts.append(tuple(value) if isinstance(value, list) else value)
    return tuple(parts)


class InterceptingMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While this mode is active, calls of the functions above go to `intercept`."""

    def __torch_function__(
        self,
        function: Function,
        types: Sequence[type],
        args: Args = (),
        kwargs: Kwargs | None = None,
    ) -> object:
        kwargs = kwargs or {}
        # Subclasses, such as sharded or quantised tensors, have their own meaning of a call.
        are_plain = all(it is torch.Tensor for it in types)
        if function in _WRAPPERS and are_plain:
            with self:
                return _WRAPPERS[function](*args, **kwargs)
        if function is torch.Tensor.unflatten:
            function = torch.unflatten  # Inside a mode, `torch.compile` cannot trace the method.
        if (function in CALLS or function in UNSERVED) and are_plain:
            return self.intercept(function, args, kwargs)
        return function(*args, **kwargs)

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Tensor:
        raise NotImplementedError


class RoutingMode(InterceptingMode):
    """Runs our operator for each call that has a route, and passes the others on unchanged."""

    def __init__(self, routes: Mapping[Hashable, Served]) -> None:
        super().__init__()
        self.routes = routes

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Tensor:
        if function in CALLS:
            served = self.routes.get(signature_of(function, args, kwargs))
            if served is not None and not is_transformed((*args, *kwargs.values())):
                return CALLS[function](*args, **kwargs).run(served)
        return function(*args, **kwargs)


def routed(
    routes: Mapping[Hashable, Served], forward: Function, /, *args: object, **kwargs: object
) -> object:
    with RoutingMode(routes):
        return forward(*args, **kwargs)
