"""Registers an operator with PyTorch, and describes its calls to `capture` and `swap`."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.internals import in_dispatch_mode, in_func_transform
from ckprof.profiler.torch.operators.kernels import NotLoadedError, Policy
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.settings import needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError

Served = tuple[bool, ...]
"""For each of a call's directions, whether our kernel serves it."""

JOINT_DIRECTIONS = ("forward", "forward and backward")

_LIBRARY = torch.library.Library("ckprof", "DEF")
_PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter, type(None)}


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
    tensors: tuple[Tensor, ...]
    """The operands. Each comes from one argument, by steps such as casts, which take no other."""

    def steps(self) -> list[Step]:
        """The forward step, and those of the gradients that are needed."""

    def later_problems(self) -> list[Problem]:
        """What the same layer is likely to meet later, in inference or when it decodes a token."""

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        """A function that gives the result, for any operands with the metadata of `tensors`."""


def present(*tensors: Tensor | None) -> tuple[Tensor, ...]:
    """Leave out the optional tensors that a call does not have."""
    return tuple([each for each in tensors if each is not None])


def reshaped(function: Callable[..., Tensor], shape: Sequence[int]) -> Callable[..., Tensor]:
    """Give a function's result the shape that the caller expects."""

    def call(*tensors: Tensor) -> Tensor:
        result = function(*tensors)
        return result if result.shape == shape else result.view(shape)

    return call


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


def recomputed_gradients(
    function: Callable[..., Tensor], tensors: Sequence[Tensor], needed: Sequence[bool], dy: Tensor
) -> list[Tensor]:
    """Run PyTorch's `function` again, and let autograd give the gradients that are `needed`."""
    is_differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the gradients apart where one tensor is given twice.
        views = [each if each is None else each.view_as(each) for each in tensors]
        wanted = list(compress(views, needed))
        found = torch.autograd.grad(function(*views), wanted, dy, create_graph=is_differentiable)
    remaining = iter(found)
    return [next(remaining) if is_needed else None for is_needed in needed[: len(tensors)]]


class Derivative(NamedTuple):
    """How to differentiate an operator's first result."""

    save: Callable[..., None]
    ours: Callable[[FunctionCtx, Tensor], Sequence[Tensor]]
    """Takes that result's gradient, and returns those of the leading arguments."""
    theirs: Callable[[FunctionCtx, Tensor], Sequence[Tensor]]
    """The same by PyTorch's operators, which can be differentiated again, or batched."""

    def backward(self, ctx: FunctionCtx, dy: Tensor | None, *_: Tensor) -> Sequence[Tensor]:
        found: Sequence[Tensor] = ()
        if dy is not None:
            try:
                found = self.ours(ctx, dy) if _is_ordinary(dy) else self.theirs(ctx, dy)
            except NotLoadedError:  # A setting such as tf32 has changed since the forward pass.
                found = self.theirs(ctx, dy)
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))


def _is_ordinary(dy: Tensor) -> bool:
    """False if the backward pass is itself differentiated, or runs on a batch of gradients."""
    if torch.is_grad_enabled() or in_func_transform():
        return False
    if type(dy) is not torch.Tensor:
        return True
    try:
        dy.data_ptr()
    except RuntimeError:
        return False
    return not _have_tangents([dy])


def register(
    schema: str, compute: Callable[..., object], fake: Callable[..., object], *tags: torch.Tag
) -> Any:
    """Register an operator in `torch.ops.ckprof`."""
    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag, *tags])
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.ckprof, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    return operator


def define(
    schema: str,
    compute: Callable[..., object],
    fake: Callable[..., object],
    derivative: Derivative | None = None,
) -> Callable[..., Any]:
    """Register an operator, and return a function that calls it.

    The schema must list its tensors first. A round trip through the dispatcher to an operator in
    Python takes longer than most kernels run, so calls that nothing traces or intercepts bypass it.
    An operator without a derivative serves only in backward passes that are not differentiated.
    """
    operator = register(schema, compute, fake)
    tensor_count = schema.partition("->")[0].count("Tensor")
    differentiable = _with_autograd(operator, compute, derivative) if derivative else compute

    def call(*arguments: Any) -> object:
        if torch.compiler.is_compiling():
            return operator(*arguments)
        tensors = arguments[:tensor_count]
        # Without a forward-mode formula, PyTorch would silently use a derivative of zero.
        if derivative and _have_tangents(tensors):
            raise UnsupportedError("ckprof.torch has no forward-mode derivatives")
        if _is_intercepted(tensors):
            return operator(*arguments)
        return (differentiable if needs_gradient(*tensors) else compute)(*arguments)

    return call


def _with_autograd(
    operator: Any, compute: Callable[..., object], derivative: Derivative
) -> Callable[..., object]:
    """Register the derivative, and return `compute` with it, for calls that bypass the operator."""
    save, backward = derivative.save, derivative.backward
    torch.library.register_autograd(operator, backward, setup_context=save, lib=_LIBRARY)

    def forward(ctx: FunctionCtx, *arguments: object) -> object:
        output = compute(*arguments)
        save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    name = f"ckprof_{operator.overloadpacket.__name__}"
    function: Any = type(name, (torch.autograd.Function,), methods)
    apply: Callable[..., object] = function.apply
    return apply


def _have_tangents(tensors: Sequence[Tensor | None]) -> bool:
    # Outside of forward-mode differentiation, a tensor is its own primal.
    if unpack_dual(tensors[0]).primal is tensors[0]:
        return False
    return any(each is not None and unpack_dual(each).tangent is not None for each in tensors)


def _is_intercepted(tensors: Sequence[Tensor]) -> bool:
    return bool(
        in_dispatch_mode()
        or in_func_transform()
        or torch.jit.is_tracing()
        or not _PLAIN_TYPES.issuperset(map(type, tensors))
    )
