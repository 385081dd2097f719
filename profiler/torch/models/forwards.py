"""The `forward` methods that swapped modules get, which hand their calls to a `Router`.

PyTorch's own layers make one known call, which is handed over directly. Any other module runs under
a mode, which costs a few microseconds for each call of PyTorch that it or its children make.
A `Sequential` hands over a norm and the activation that follows it as one call.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import Module
from torch.overrides import handle_torch_function, has_torch_function_unary
from torch.utils import checkpoint

from ckprof.profiler.torch.models.calls import CALLS, Function, InterceptingMode
from ckprof.profiler.torch.models.hooks import has_hooks
from ckprof.profiler.torch.models.routing import Router
from ckprof.profiler.torch.operators.eager import Args, Kwargs

Described = tuple[Function, Args] | None
"""A layer's call, or None if its settings make it do more than that call."""


def _linear(it: Any, x: Tensor) -> Described:
    return nn.functional.linear, (x, it.weight, it.bias)


def _convolution(it: Any, x: Tensor) -> Described:
    """All three functions of convolution are served alike."""
    if it.padding_mode != "zeros":
        return None
    return torch.conv2d, (x, it.weight, it.bias, it.stride, it.padding, it.dilation, it.groups)


def _layer_norm(it: Any, x: Tensor) -> Described:
    return torch.layer_norm, (x, it.normalized_shape, it.weight, it.bias, it.eps)


def _rms_norm(it: Any, x: Tensor) -> Described:
    return torch.rms_norm, (x, it.normalized_shape, it.weight, it.eps)


def _group_norm(it: Any, x: Tensor) -> Described:
    return torch.group_norm, (x, it.num_groups, it.weight, it.bias, it.eps)


def _batch_norm(it: Any, x: Tensor) -> Described:
    if not it.track_running_stats or it.momentum is None or it.num_batches_tracked is None:
        return None
    tensors = x, it.weight, it.bias, it.running_mean, it.running_var
    return torch.batch_norm, (*tensors, it.training, it.momentum, it.eps)


_NORMS: dict[type, Callable[[Any, Tensor], Described]] = {
    nn.LayerNorm: _layer_norm,
    nn.RMSNorm: _rms_norm,
    nn.GroupNorm: _group_norm,
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d), _batch_norm),
}
_CALL_OF: dict[type, Callable[[Any, Tensor], Described]] = {
    nn.Linear: _linear,
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.Conv3d), _convolution),
    **_NORMS,
}
_ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6", nn.SiLU: "silu"}


def _direct(
    router: Router, own: Function | None, layer: Any, /, *args: Any, **kwargs: object
) -> object:
    describe = _CALL_OF.get(type(layer))  # A parametrisation changes a layer's class.
    is_usual = len(args) == 1 and not kwargs and type(args[0]) is Tensor
    if not (describe and is_usual and (call := describe(layer, args[0]))):
        return _under_mode(router, own, layer, *args, **kwargs)
    result = _served(router, layer, *call, {})
    return type(layer).forward(layer, *args) if result is None else result


def _served(
    router: Router, layer: Any, function: Function, args: Args, kwargs: Kwargs
) -> Tensor | None:
    """A mode would slow down every step of the operator, so this is one call to it."""
    if has_torch_function_unary(args[0]) and not torch.compiler.is_compiling():
        return handle_torch_function(_served, args[:1], router, layer, function, args, kwargs)
    result = router.serve(function, args, kwargs)
    if result is not None and function is torch.batch_norm and layer.training:
        layer.num_batches_tracked.add_(1)
    return result


def _activation_between(norm: Module, following: Any) -> str | None:
    """The name of the activation, if these layers are a pair whose calls nothing else must see."""
    if type(norm) not in _NORMS or not (name := _ACTIVATIONS.get(type(following))):
        return None
    if name == "relu6" and (following.min_val, following.max_val) != (0, 6):
        return None
    is_watched = has_hooks(norm) or has_hooks(following)
    return None if is_watched or _own_forward(norm) or _own_forward(following) else name


def _is_sequence(module: Module) -> bool:
    inherits = isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward
    return inherits and not _own_forward(module)


def fused_activations(model: Module) -> dict[tuple[Module, ...], str]:
    """For each `Sequential` and norm in it, the activation that the norm's kernels can apply."""
    return {
        (sequence, norm): name
        for sequence in filter(_is_sequence, model.modules())
        for norm, following in pairwise(sequence)
        if (name := _activation_between(norm, following)) and _NORMS[type(norm)](norm, Tensor())
    }


def _in_sequence(_: Router, own: None, sequence: nn.Sequential, /, input: Any) -> object:
    if torch.compiler.is_compiling():  # The compiler has its own ways to fuse an activation.
        return nn.Sequential.forward(sequence, input)
    pairs: Iterator[tuple[Any, Any]] = pairwise((*sequence, None))
    for layer, following in pairs:
        name = _activation_between(layer, following) if type(input) is Tensor else None
        router = router_of(layer) if name else None
        if not (router and (call := _NORMS[type(layer)](layer, input))):
            input = layer(input)
        elif (result := _served(router, layer, *call, {"activation": name})) is None:
            input = type(layer).forward(layer, input)
        else:
            input = result
            next(pairs)
    return input


class _RoutingMode(InterceptingMode):
    def __init__(self, router: Router) -> None:
        super().__init__()
        self.router = router

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> object:
        if function in CALLS:
            if not torch.compiler.is_compiling() and self._is_checkpointed():
                self.router.decline(function, args, kwargs)
            elif (result := self.router.serve(function, args, kwargs)) is not None:
                return result
        return function(*args, **kwargs)

    def _is_checkpointed(self) -> bool:
        """Whether a checkpoint began inside the module's `forward`.

        The backward pass then repeats the call without this mode, so both runs must be PyTorch's.
        """
        frame = inspect.currentframe()
        while frame and frame.f_globals is not vars(checkpoint):
            if frame.f_code is _under_mode.__code__ and frame.f_locals["router"] is self.router:
                return False
            frame = frame.f_back
        return frame is not None


def _under_mode(
    router: Router, own: Function | None, module: Module, /, *args: object, **kwargs: object
) -> object:
    """`own` is the `forward` that the module had as an attribute, instead of from its class."""
    with _RoutingMode(router):
        return own(*args, **kwargs) if own else type(module).forward(module, *args, **kwargs)


class _Forward(partial[object]):
    """Unlike a closure, a partial follows its module through `deepcopy` and `pickle`."""

    @property
    def __wrapped__(self) -> object:
        """It supplies the signature, by which libraries such as transformers choose arguments."""
        _, own, module = self.args
        return own or MethodType(type(module).forward, module)


def install(module: Module, router: Router) -> None:
    """A router without routes is for a `Sequential`, whose norms have routers of their own."""
    own = _own_forward(module)
    forward: Function = _direct if type(module) in _CALL_OF and not own else _under_mode
    module.forward = _Forward(forward if router.routes else _in_sequence, router, own, module)


def _own_forward(module: Module) -> object:
    """The `forward` that the user has given the module as an attribute, if any."""
    forward = vars(module).get("forward")
    return forward.args[1] if isinstance(forward, _Forward) else forward


def router_of(module: Module) -> Router | None:
    forward = vars(module).get("forward")
    return forward.args[0] if isinstance(forward, _Forward) else None


def uninstall(module: Module) -> None:
    if router_of(module) and (own := vars(module).pop("forward").args[1]):
        module.forward = own


@contextmanager
def installed(routers: Mapping[Module, Router | None]) -> Iterator[None]:
    """Give these modules these routers, or none, for a while."""

    def put(wanted: Mapping[Module, Router | None]) -> None:
        for module, router in wanted.items():
            uninstall(module)
            if router:
                install(module, router)

    earlier = {module: router_of(module) for module in routers}
    put(routers)
    try:
        yield
    finally:
        put(earlier)
