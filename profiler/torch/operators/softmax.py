"""Softmax along one axis."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.eager import Backward, Passes, function_of
from ckprof.profiler.torch.operators.kernels import Binding, Policy, kernel_for, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    JOINT_DIRECTIONS,
    Derivative,
    Served,
    Step,
    define,
    joint_step,
)
from ckprof.profiler.torch.operators.settings import autocast_to_fp32, needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.ops.softmax import SoftmaxBackwardProblem, SoftmaxProblem
from ckprof.registry.reading import validated


def _bind(given: Sequence[TensorMeta], dim: int) -> Binding:
    """`given` describes x, or else y and dy."""
    x, shape = given[0].packed(given[0].shape), given[0].shape or (1,)
    lengths = prod(shape[:dim]), shape[dim], prod(shape[dim + 1 :])
    model = SoftmaxProblem if len(given) == 1 else SoftmaxBackwardProblem
    problem = validated(model, {"dtype": x.type_name(), "lengths": lengths, "axes": (1,)})
    return Binding(problem, dict.fromkeys(problem.inputs, x), dict.fromkeys(problem.outputs, x))


def _compute(*arguments: Tensor) -> Tensor:
    *tensors, dim, policy = arguments
    return run(_bind, tensors, dim, policy=policy)[0]


def _fake(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Tensor) -> None:
    _, ctx.dim, ctx.policy = inputs
    ctx.save_for_backward(output)


def _their_backward(dim: int, dy: Tensor, y: Tensor) -> Sequence[Tensor]:
    weighted = y.float() * dy
    return [(weighted - y * weighted.sum(dim, keepdim=True)).to(y.dtype)]


_GRADIENT = define(
    "softmax_gradient(Tensor y, Tensor dy, int dim, str policy) -> Tensor", _compute, _fake
)
_SOFTMAX = define(
    "softmax(Tensor x, int dim, str policy) -> Tensor",
    _compute,
    _fake,
    Derivative(
        _save,
        lambda ctx, dy: [_GRADIENT(*ctx.saved_tensors, dy, ctx.dim, ctx.policy)],
        lambda ctx, dy: _their_backward(ctx.dim, dy, *ctx.saved_tensors),
    ),
)


def _eager(dim: int, policy: Policy, x: Tensor) -> Callable[..., Tensor]:
    given = TensorMeta.of(x)
    result = given.packed(given.shape)

    def backward_for(dy: TensorMeta) -> Backward:
        kernel = kernel_for(_bind, (result, dy), dim, policy=policy)
        return lambda dy, y: kernel(y, dy)

    forward, theirs = kernel_for(_bind, [given], dim, policy=policy), partial(_their_backward, dim)
    passes = Passes(forward, result, lambda _, outputs: outputs, backward_for, theirs)
    return function_of(passes, needs_gradient(x))


class Softmax:
    """A call of `softmax`. As in PyTorch, the result is contiguous."""

    directions: tuple[str, ...] = JOINT_DIRECTIONS

    def __init__(
        self,
        input: Tensor,
        dim: int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        rank = max(input.dim(), 1)
        if dim is None:  # This is PyTorch's old rule.
            dim = 0 if input.dim() in (0, 1, 3) else 1
        if not -rank <= dim < rank:
            raise InputError(f"dim is {dim}, but input has shape {tuple(input.shape)}")
        [x] = autocast_to_fp32("softmax.int", input) if dtype is None else [input.to(dtype)]
        self._dim = int(dim % rank)
        self.arguments: tuple[Tensor | None, ...] = (input,)
        self.tensors: tuple[Tensor, ...] = (x,)

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        return lambda x: _SOFTMAX(x, self._dim, policy)

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        return _eager(self._dim, policy, *self.tensors)

    def later_problems(self) -> list[Problem]:
        return []

    def steps(self) -> list[Step]:
        [x], dim = self.tensors, self._dim
        counts = (1, 2)[: 1 + needs_gradient(x)]
        problems = [_bind([TensorMeta.of(x)] * count, dim).problem for count in counts]
        return [joint_step(problems, [x], partial(_eager, dim), partial(torch.softmax, dim=dim))]
