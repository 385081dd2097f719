"""Matrix products, with the strides that their operands have. Gradients are products too."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.eager import Backward, Passes, function_of
from ckprof.profiler.torch.operators.kernels import Binding, Policy, kernel_for, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    Derivative,
    Served,
    Step,
    define,
    present,
    recomputed_gradients,
    reshaped,
)
from ckprof.profiler.torch.operators.settings import (
    autocast,
    needs_gradient,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem
from ckprof.registry.reading import validated

_Matrix = TypeVar("_Matrix", Tensor, TensorMeta)


def _product_meta(a: TensorMeta, b: TensorMeta) -> TensorMeta:
    return a.packed((*a.shape[:-1], b.shape[-1]))


def _is_column_major(matrix: TensorMeta) -> bool:
    shape, strides = matrix.shape, matrix.strides
    return strides[-2] == 1 and (strides[-1] != 1 or shape[-1] == 1 < shape[-2])


def _bind(given: Sequence[TensorMeta]) -> Binding:
    """`given` describes two matrices or two batches of them, and an optional bias.

    An operand is copied if no GEMM problem can describe it, which is when it overlaps itself or is
    contiguous along neither its rows nor its columns.
    """
    a, b, *bias = given
    if not 2 <= len(a.shape) == len(b.shape) <= 3:
        raise InputError(f"a has {len(a.shape)} axes and b {len(b.shape)}; both need 2, or 3")
    *batch, m, k = a.shape
    n = b.shape[-1]
    fields: dict[str, object] = {"m": m, "n": n, "k": k, "batch_count": tuple(batch)}
    fields["dtype"] = a.type_name(torch.backends.cuda.matmul)
    if bias:
        fields |= {"fusion": "add", "stride_d0": 0, "batch_stride_d0": (0,) * len(batch)}
    a_transposed, b_transposed = map(_is_column_major, (a, b))
    fields["layout"] = f"{'km' if a_transposed else 'mk'}_{'nk' if b_transposed else 'kn'}"
    problem = validated(GemmProblem, fields)
    for name, meta, transposed in (("a", a, a_transposed), ("b", b, b_transposed)):
        lines = -1 if transposed else -2
        strides = {
            f"stride_{name}": meta.strides[lines] if meta.shape[lines] > 1 else PACKED,
            f"batch_stride_{name}": meta.strides[:1] if prod(batch) > 1 else (),
        }
        with suppress(InputError):
            found = validated(GemmProblem, fields | strides)
            if meta.has_layout_of(meta._replace(strides=found.matrix(name).strides)):
                problem, fields = found, fields | strides
    inputs = {
        name: a._replace(shape=tensor.shape, strides=tensor.strides)
        for name, tensor in problem.inputs.items()
    }
    if bias:
        inputs["d0"] = a.packed((n,))
    return Binding(problem, inputs, {"c": _product_meta(a, b)})


def _theirs(
    a: Tensor, b: Tensor, bias: Tensor | None = None, *, out: Tensor | None = None
) -> Tensor:
    if bias is None:
        return (torch.mm if a.dim() == 2 else torch.bmm)(a, b, out=out)
    return (torch.addmm if a.dim() == 2 else torch.baddbmm)(bias, a, b, out=out)


def _ours(*tensors: Tensor) -> Tensor:
    return run(_bind, tensors, policy="loaded")[0]


def _forward(a: Tensor, b: Tensor, bias: Tensor | None, served: Served, policy: Policy) -> Tensor:
    tensors = (a, b) if bias is None else (a, b, bias)
    return run(_bind, tensors, policy=policy)[0] if served[0] else _theirs(*tensors)


def _fake(a: Tensor, b: Tensor, *_: object) -> Tensor:
    return _product_meta(TensorMeta.of(a), TensorMeta.of(b)).empty()


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Tensor) -> None:
    a, b, _, ctx.served, ctx.policy = inputs
    ctx.save_for_backward(a, b)


def _factors(
    a: _Matrix, b: _Matrix, dc: _Matrix, index: int, transposed: bool
) -> tuple[_Matrix, _Matrix]:
    """The factors of a's or b's gradient, or of its transpose.

    A column-major tensor gets the transpose. Its gradient then has its layout, so a weight's
    gradient needs no copy.
    """
    left, right = (a.mT, dc) if index else (dc, b.mT)
    return (right.mT, left.mT) if transposed else (left, right)


def _backward(ctx: FunctionCtx, dc: Tensor, served: Served | None = None) -> Sequence[Tensor]:
    (a, b), needed, found = ctx.saved_tensors, ctx.needs_input_grad, [None, None]
    served = served or ctx.served
    for index, each in enumerate((a, b)):
        if needed[index]:
            transposed = _is_column_major(TensorMeta.of(each))
            left, right = _factors(a, b, dc, index, transposed)
            if served[index + 1]:
                result = _MATMUL(left, right, None, (True,), ctx.policy)
            else:
                result = _theirs(left, right)
            found[index] = result.mT if transposed else result
    return *found, _bias_gradient(dc) if needed[2] else None


def _bias_gradient(dc: Tensor) -> Tensor:
    return dc.sum(tuple(range(dc.dim() - 1)))


_MATMUL = define(
    "matmul(Tensor a, Tensor b, Tensor? bias, bool[] served, str policy) -> Tensor",
    _forward,
    _fake,
    Derivative(_save, _backward, partial(_backward, served=(False,) * 3)),
)


class _Views(NamedTuple):
    """How operands are viewed as the matrices of the product.

    An eager call makes no such views, since each would cost as much as a launch.
    """

    folded: bool = False
    """a is contiguous, and all its leading axes are rows."""
    transposed: bool = False
    """b is given as a linear layer's weight."""

    def matrices(self, a: Tensor, b: Tensor, *bias: Tensor) -> tuple[Tensor, ...]:
        return a.flatten(0, -2) if self.folded else a, b.mT if self.transposed else b, *bias

    def unfolded(self, product: Tensor, a: Tensor) -> Tensor:
        return product.view(*a.shape[:-1], product.shape[-1]) if self.folded else product


def _product(
    factors: Sequence[TensorMeta], result: TensorMeta, policy: Policy | None
) -> Callable[..., list[Tensor]]:
    """Multiplies tensors whose memory `factors` describe. Without a policy, PyTorch does so."""
    if policy:
        return kernel_for(_bind, factors, policy=policy).giving(result)
    matrix = _product_meta(*factors[:2])

    def theirs(*tensors: Tensor) -> list[Tensor]:
        output = result.empty()
        _theirs(*map(TensorMeta.view_of, factors, tensors), out=matrix.view_of(output))
        return [output]

    return theirs


def _passes(tensors: Sequence[Tensor], views: _Views, served: Served, policy: Policy) -> Passes:
    given, needed = list(map(TensorMeta.of, tensors)), list(map(needs_gradient, tensors))
    a, b, *_ = matrices = list(map(TensorMeta.of, views.matrices(*tensors)))
    result, policies = _product_meta(given[0], b), [policy if it else None for it in served]

    def gradient(dc: TensorMeta, index: int) -> Callable[[Tensor, Tensor], Tensor]:
        """The function takes dc and the other operand."""
        transposed = _is_column_major(matrices[index])
        factors = _factors(a, b, dc, index, transposed)
        meta = _product_meta(*factors)
        if index == 0 and views.folded:
            meta = a.packed(given[0].shape)
        elif transposed != (index == 1 and views.transposed):
            meta = meta.mT
        product = _product(factors, meta, policies[index + 1])
        if transposed == bool(index):
            return lambda dc, other: product(dc, other)[0]
        return lambda dc, other: product(other, dc)[0]

    def backward_for(dc: TensorMeta) -> Backward:
        if views.folded:
            refuse_unless(dc.has_layout_of(result), "the rows of dc cannot be folded")
            dc = _product_meta(a, b)
        of_a, of_b = (gradient(dc, index) if needed[index] else None for index in range(2))
        of_bias = [_bias_gradient] * any(needed[2:])
        return lambda dc, a, b: [
            of_a and of_a(dc, b),
            of_b and of_b(dc, a),
            *[each(dc) for each in of_bias],
        ]

    def their_product(*operands: Tensor) -> Tensor:
        return views.unfolded(_theirs(*views.matrices(*operands)), operands[0])

    def their_backward(dc: Tensor, *operands: Tensor) -> Sequence[Tensor]:
        found = recomputed_gradients(their_product, operands, needed, dc)
        return [*found, _bias_gradient(dc)] if any(needed[2:]) else found

    forward = _product(matrices, result, policies[0])
    return Passes(forward, result, lambda operands, _: operands[:2], backward_for, their_backward)


def _can_multiply(a: Sequence[int], b: Sequence[int]) -> bool:
    if not (len(a) and len(b)) or a[-1] != b[-min(len(b), 2)]:
        return False
    if len(b) <= 2:
        return True
    batches = zip(a[:-2][::-1], b[:-2][::-1], strict=False)
    return all(ours == theirs or 1 in (ours, theirs) for ours, theirs in batches)


class Matmul:
    """A call of `torch.matmul` and its like. Leading axes are folded as PyTorch folds them."""

    directions: tuple[str, ...] = ("forward", "backward data", "backward weight")

    def __init__(
        self, input: Tensor, other: Tensor, bias: Tensor | None = None, transposed: bool = False
    ) -> None:
        """With `transposed`, `other` is the transpose of a matrix."""
        self.arguments: tuple[Tensor | None, ...] = present(input, other, bias)
        a, b, bias = autocast(input, other, bias)
        left, right = a.shape, b.shape[::-1] if transposed else b.shape
        if not _can_multiply(left, right):
            raise InputError(f"cannot multiply shapes {tuple(left)} and {tuple(right)}")
        self._views = _Views(len(left) > 2 == len(right) and a.is_contiguous(), transposed)
        self._shape: tuple[int, ...] | None = None
        columns: tuple[int, ...]
        if self._views.folded or len(left) == len(right) == 2:
            columns = (right[1],)
        elif len(right) <= 2:
            columns = tuple(right[1:])
            self._shape = (*left[:-1], *columns)
            a, b = a.reshape(prod(left[:-1]), left[-1]), b if columns else b[:, None]
        else:
            batch, columns = torch.broadcast_shapes(left[:-2], right[:-2]), (right[-1],)
            self._shape = (*batch, *left[-2:-1], *columns)
            a, b = [
                each.expand(*batch, -1, -1).reshape(prod(batch), *each.shape[-2:])
                for each in (a if len(left) > 1 else a[None], b)
            ]
        refuse_unless(bias is None or tuple(bias.shape) == columns != (), "the bias is not a row")
        self.tensors = present(a, b, bias)

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        views = self._views

        def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
            return views.unfolded(_MATMUL(*views.matrices(a, b), bias, served, policy), a)

        return reshaped(product, self._shape)

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        passes = _passes(self.tensors, self._views, served, policy)
        return reshaped(function_of(passes, needs_gradient(*self.tensors)), self._shape)

    def later_problems(self) -> list[Problem]:
        a, *others = map(TensorMeta.of, self._views.matrices(*self.tensors))
        if len(a.shape) > 2 or needs_gradient(*self.tensors):
            return []
        return [_bind([a.packed((1, a.shape[1])), *others]).problem]

    def steps(self) -> list[Step]:
        a, b, *_ = matrices = tuple(map(TensorMeta.of, self._views.matrices(*self.tensors)))
        operands = {0: matrices}
        for index, each in enumerate((a, b)):
            if needs_gradient(self.tensors[index]):
                dc = _product_meta(a, b)
                operands[index + 1] = _factors(a, b, dc, index, _is_column_major(each))
        return [
            Step(self.directions[index], (_bind(each).problem,), each, _ours, _theirs)
            for index, each in operands.items()
        ]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Matmul:
    return Matmul(input, weight, bias, transposed=weight.dim() == 2)


def mm(input: Tensor, mat2: Tensor) -> Matmul:
    return Matmul(input, mat2)


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Matmul:
    refuse_unless(beta == alpha == 1, "alpha and beta are not 1")
    return Matmul(mat1, mat2, input)
