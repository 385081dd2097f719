"""What convolution, matmul and attention share: their registration, and how a swap sees them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch.autograd.forward_ad import unpack_dual

from ckprof.profiler.torch.operators.looks import Look, Tensor
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError, refuse_unless

Served = tuple[bool, ...]
"""For each of a call's directions, whether our kernel serves it."""

_LIBRARY = torch.library.Library("ckprof", "DEF")
_PLAIN = {torch.Tensor, torch.nn.Parameter, type(None)}


class Step(NamedTuple):
    """The part of a call that is swapped, or left, as one."""

    direction: str
    problems: tuple[Problem, ...]
    operands: tuple[Look, ...]
    ours: Callable[..., object]
    theirs: Callable[..., object]
    """PyTorch's own way. Both take tensors of the operands' looks."""


class Call(Protocol):
    """Made from the arguments of a PyTorch function. It raises `UnsupportedError` if it must."""

    directions: tuple[str, ...]

    def steps(self) -> list[Step]:
        """Those that this call leads to, given what needs gradients."""

    def run(self, served: Served) -> Tensor: ...


def _no_second_derivative(context: Any, *gradients: Tensor) -> None:
    raise UnsupportedError("ckprof's convolution and attention have no second derivative")


def define(
    schema: str,
    compute: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Sequence[Tensor] | None] = _no_second_derivative,
    save: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """Registers an operator in `torch.ops.ckprof`, and returns what calls it. Tensors come first.

    The dispatcher's way to an operator in Python and back takes longer than most kernels run. So
    calls that nothing traces or intercepts go straight to the same functions.
    """
    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.ckprof, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_autograd(operator, backward, setup_context=save, lib=_LIBRARY)
    tensor_count = schema.partition("->")[0].count("Tensor")

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = compute(*arguments)
        if save:
            save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"ckprof_{name}", (torch.autograd.Function,), methods)

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return operator(*arguments)
        # PyTorch would take the derivative of an operator without a formula for zero.
        tensors = arguments[:tensor_count]
        refuse_unless(not _have_tangents(tensors), "ckprof.torch has no forward-mode derivatives")
        if _is_watched(tensors):
            return operator(*arguments)
        return function.apply(*arguments) if torch.is_grad_enabled() else compute(*arguments)

    return call


def is_transformed(arguments: Sequence[Any]) -> bool:
    """Whether a call is made under `torch.func` or forward-mode differentiation."""
    if torch.compiler.is_compiling():
        return False
    return bool(torch._C._are_functorch_transforms_active()) or _have_tangents(arguments)


def _have_tangents(arguments: Sequence[Any]) -> bool:
    tensors = (each for each in arguments if isinstance(each, torch.Tensor))
    return any(unpack_dual(each).tangent is not None for each in tensors)


def _is_watched(tensors: Sequence[Tensor]) -> bool:
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or not _PLAIN.issuperset(map(type, tensors))
    )
