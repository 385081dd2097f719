"""Registers an operator with PyTorch, and describes its calls to `capture` and `swap`."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.interception import (
    LIBRARY,
    have_tangents,
    is_ordinary_backward,
)
from ckprof.profiler.torch.operators.kernels import Policy
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError

Served = tuple[bool, ...]
"""For each of a call's directions, whether our kernel serves it."""

JOINT_DIRECTIONS = ("forward", "forward and backward")
NO_FORWARD_MODE = "ckprof.torch has no forward-mode derivatives"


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
    arguments: tuple[Tensor | None, ...]
    """For each operand, the argument that it comes from, or None if there is none."""

    def steps(self) -> list[Step]:
        """The forward step, and those of the gradients that are needed."""

    def later_problems(self) -> list[Problem]:
        """What the same layer is likely to meet later, in inference or when it decodes a token."""

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        """A function of the operands that calls `torch.ops.ckprof`, so that it can be traced."""

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        """The same without the dispatcher, for any operands with the metadata of `tensors`."""


def present(*tensors: Tensor | None) -> tuple[Tensor, ...]:
    """Leave out the optional tensors that a call does not have."""
    return tuple([each for each in tensors if each is not None])


def reshaped(function: Callable[..., Tensor], shape: Sequence[int] | None) -> Callable[..., Tensor]:
    """Give a function's result the shape that the caller expects, if one is given."""
    return function if shape is None else lambda *tensors: function(*tensors).view(shape)


def joint_step(
    problems: Sequence[Problem],
    given: Sequence[Tensor],
    prepare: Callable[..., Callable[..., Tensor]],
    theirs: Callable[..., Tensor],
) -> Step:
    """The one step of a call whose backward pass, if it has one, reads what its forward saved.

    `prepare` takes a policy and operands, and gives our eager function for them.
    """

    def ours(*tensors: Tensor) -> Tensor:
        return prepare("loaded", *tensors)(*tensors)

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
            found = self.ours(ctx, dy) if is_ordinary_backward(dy) else self.theirs(ctx, dy)
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))


def define(
    schema: str,
    compute: Callable[..., object],
    fake: Callable[..., object],
    derivative: Derivative | None = None,
) -> Callable[..., Any]:
    """Register an operator in `torch.ops.ckprof`, and return a function that calls it.

    The schema must list its tensors first. An operator without a derivative serves only in backward
    passes that are not differentiated.
    """
    name = LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    operator: Callable[..., Any] = getattr(torch.ops.ckprof, name).default
    torch.library.register_fake(operator, fake, lib=LIBRARY)
    if not derivative:
        return operator
    torch.library.register_autograd(
        operator, derivative.backward, setup_context=derivative.save, lib=LIBRARY
    )
    tensor_count = schema.partition("->")[0].count("Tensor")

    def call(*arguments: Any) -> object:
        # Without a forward-mode formula, PyTorch would silently use a derivative of zero.
        if not torch.compiler.is_compiling() and have_tangents(arguments[:tensor_count]):
            raise UnsupportedError(NO_FORWARD_MODE)
        return operator(*arguments)

    return call
