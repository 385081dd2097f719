"""Softmax along one axis."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.kernels import Binding, Policy, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    JOINT_DIRECTIONS,
    Derivative,
    Served,
    Step,
    define,
    joint_step,
    reshaped,
)
from ckprof.profiler.torch.operators.settings import autocast_to_fp32, needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.ops.softmax import SoftmaxBackwardProblem, SoftmaxProblem
from ckprof.registry.reading import validated


def _bind(given: Sequence[TensorMeta]) -> Binding:
    """`given` describes x, or else y and dy, as [outer, length, inner]."""
    x = given[0].packed(given[0].shape)
    model = SoftmaxProblem if len(given) == 1 else SoftmaxBackwardProblem
    problem = validated(model, {"dtype": x.type_name(), "lengths": x.shape, "axes": (1,)})
    return Binding(problem, dict.fromkeys(problem.inputs, x), dict.fromkeys(problem.outputs, x))


def _compute(*arguments: Tensor) -> Tensor:
    return run(_bind, arguments[:-1], policy=arguments[-1])[0]


def _fake(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Tensor) -> None:
    ctx.policy = inputs[-1]
    ctx.save_for_backward(output)


def _backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    return [_GRADIENT(*ctx.saved_tensors, dy, ctx.policy)]


def _their_backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    [y] = ctx.saved_tensors
    weighted = y.float() * dy
    return [(weighted - y * weighted.sum(1, keepdim=True)).to(y.dtype)]


_SOFTMAX = define(
    "softmax(Tensor x, str policy) -> Tensor",
    _compute,
    _fake,
    Derivative(_save, _backward, _their_backward),
)
_GRADIENT = define("softmax_gradient(Tensor y, Tensor dy, str policy) -> Tensor", _compute, _fake)


def _ours(policy: Policy, x: Tensor) -> Tensor:
    return _SOFTMAX(x, policy)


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
        shape, dim = x.shape or (1,), dim % rank
        self._shape = x.shape
        self.tensors: tuple[Tensor, ...] = (
            x.reshape(prod(shape[:dim]), shape[dim], prod(shape[dim + 1 :])),
        )

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        return reshaped(partial(_ours, policy), self._shape)

    def later_problems(self) -> list[Problem]:
        return []

    def steps(self) -> list[Step]:
        [x] = self.tensors
        metas = [TensorMeta.of(x)]
        problems = [_bind(metas * count).problem for count in (1, 2)[: 1 + needs_gradient(x)]]
        return [joint_step(problems, [x], partial(_ours, "loaded"), partial(torch.softmax, dim=1))]
