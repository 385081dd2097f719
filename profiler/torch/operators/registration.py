"""Registers an operator with PyTorch, and describes its calls to `capture` and `swap`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.internals import in_dispatch_mode, in_func_transform
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError, refuse_unless

Served = tuple[bool, ...]
"""For each of a call's directions, whether our kernel serves it."""

JOINT_DIRECTIONS = ("forward", "forward and backward")

_LIBRARY = torch.library.Library("ckprof", "DEF")
_PLAIN = {torch.Tensor, torch.nn.Parameter, type(None)}


class Step(NamedTuple):
    """A part of a call that is swapped or left to PyTorch as a whole, such as one gradient."""

    direction: str
    problems: tuple[Problem, ...]
    operands: tuple[TensorMeta, ...]
    ours: Callable[..., object]
    theirs: Callable[..., object]
    """PyTorch's implementation. Both functions take tensors that `operands` describes."""


class Call(Protocol):
    """One call of a PyTorch function. Its constructor may raise `UnsupportedError`."""

    directions: tuple[str, ...]

    def steps(self) -> list[Step]:
        """The forward step, and those of the gradients that are needed."""

    def run(self, served: Served) -> Tensor: ...


def joint_step(
    problems: Sequence[Problem],
    given: Sequence[Tensor],
    ours: Callable[..., Tensor],
    theirs: Callable[..., Tensor],
) -> Step:
    """The one step of a call whose backward pass, if it has one, reads what its forward saved."""
    trains = len(problems) > 1
    requires_grad = [trains and each.requires_grad for each in given]
    pair = (partial(_with_gradients, it, requires_grad) for it in (ours, theirs))
    return Step(JOINT_DIRECTIONS[trains], tuple(problems), tuple(map(TensorMeta.of, given)), *pair)


def _with_gradients(
    function: Callable[..., Tensor], requires_grad: Sequence[bool], *tensors: Tensor
) -> object:
    """Run forward and backward. The output serves as its own gradient, whose layout is the same."""
    leaves = [
        each.detach().requires_grad_(it) for each, it in zip(tensors, requires_grad, strict=True)
    ]
    with torch.enable_grad():
        o = function(*leaves)
    wanted = [each for each in leaves if each.requires_grad]
    return torch.autograd.grad(o, wanted, o.detach()) if wanted else o


def _no_second_derivative(ctx: FunctionCtx, *gradients: Tensor) -> None:
    raise UnsupportedError("of ckprof's operators, only matmul has a second derivative")


def define(
    schema: str,
    compute: Callable[..., object],
    fake: Callable[..., object],
    backward: Callable[..., Sequence[Tensor] | None] = _no_second_derivative,
    save: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """Register an operator in `torch.ops.ckprof`, and return a function that calls it.

    The schema must list its tensors first. A round trip through the dispatcher to an operator in
    Python takes longer than most kernels run, so calls that nothing traces or intercepts bypass it.
    """
    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.ckprof, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_autograd(operator, backward, setup_context=save, lib=_LIBRARY)
    tensor_count = schema.partition("->")[0].count("Tensor")

    def forward(ctx: FunctionCtx, *arguments: object) -> object:
        output = compute(*arguments)
        if save:
            save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"ckprof_{name}", (torch.autograd.Function,), methods)

    def call(*arguments: object) -> object:
        if torch.compiler.is_compiling():
            return operator(*arguments)
        # Without a forward-mode formula, PyTorch would silently use a derivative of zero.
        tensors = arguments[:tensor_count]
        refuse_unless(not _have_tangents(tensors), "ckprof.torch has no forward-mode derivatives")
        if _is_intercepted(tensors):
            return operator(*arguments)
        return function.apply(*arguments) if torch.is_grad_enabled() else compute(*arguments)

    return call


def is_transformed(arguments: Sequence[object]) -> bool:
    """Whether a call is made under `torch.func` or forward-mode differentiation."""
    if torch.compiler.is_compiling():
        return False
    return in_func_transform() or _have_tangents(arguments)


def _have_tangents(arguments: Sequence[object]) -> bool:
    tensors = (each for each in arguments if isinstance(each, torch.Tensor))
    return any(unpack_dual(each).tangent is not None for each in tensors)


def _is_intercepted(tensors: Sequence[Tensor]) -> bool:
    return bool(
        in_dispatch_mode()
        or in_func_transform()
        or torch.jit.is_tracing()
        or not _PLAIN.issuperset(map(type, tensors))
    )
