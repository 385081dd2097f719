"""Finds out whether anything in PyTorch needs to see a call that could bypass its dispatcher."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

PLAIN_TYPES = frozenset({Tensor, torch.nn.Parameter})
LIBRARY = torch.library.Library("ckprof", "DEF")
"""It holds the operators of `torch.ops.ckprof`."""

# No public function says what is active, but the dispatcher's choice of a kernel does.
LIBRARY.define("is_intercepted() -> bool")
LIBRARY.impl("is_intercepted", lambda: False, "CompositeExplicitAutograd")
for _key in ("Python", "FuncTorchDynamicLayerFrontMode", "Tracer"):
    LIBRARY.impl("is_intercepted", lambda: True, _key)

is_intercepted: Callable[[], bool] = torch.ops.ckprof.is_intercepted.default.op
"""Whether a `TorchDispatchMode`, a transform of `torch.func` or `torch.jit.trace` is active."""


def is_plain(tensor: Tensor) -> bool:
    """Subclasses, such as sharded or quantised tensors, have their own meaning of a call."""
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and type(tensor) in PLAIN_TYPES


def have_tangents(tensors: Sequence[Tensor | None]) -> bool:
    """Whether forward-mode differentiation is following any of the tensors."""
    # Outside of forward-mode differentiation, a tensor is its own primal.
    if unpack_dual(tensors[0]).primal is tensors[0]:
        return False
    return any(each is not None and unpack_dual(each).tangent is not None for each in tensors)


def is_ordinary_backward(dy: Tensor) -> bool:
    """False if the backward pass is itself differentiated, or runs on a batch of gradients."""
    if torch.is_grad_enabled():
        return False
    if type(dy) is not Tensor:  # The compiler is tracing it.
        return True
    try:
        dy.data_ptr()
    except RuntimeError:
        return False
    return not have_tangents([dy])
