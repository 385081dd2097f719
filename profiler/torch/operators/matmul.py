"""Matrix products, with the strides that their operands have. Gradients are products too."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.kernels import Binding, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import Served, Step, define
from ckprof.profiler.torch.operators.settings import (
    autocast,
    needs_gradient,
)
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem
from ckprof.registry.reading import validated


def _product_meta(a: TensorMeta, b: TensorMeta) -> TensorMeta:
    return a.packed((*a.shape[:-1], b.shape[-1]))


def _is_column_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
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
    a_transposed, b_transposed = (_is_column_major(it.shape, it.strides) for it in (a, b))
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


def _theirs(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None:
        return torch.mm(a, b) if a.dim() == 2 else torch.bmm(a, b)
    return torch.addmm(bias, a, b) if a.dim() == 2 else torch.baddbmm(bias, a, b)


def _ours(*tensors: Tensor, check: bool = True) -> Tensor:
    return run(_bind, tensors, check=check)[0]


def _forward(a: Tensor, b: Tensor, bias: Tensor | None, served: Served, check: bool) -> Tensor:
    tensors = (a, b) if bias is None else (a, b, bias)
    return _ours(*tensors, check=check) if served[0] else _theirs(*tensors)


def _fake(a: Tensor, b: Tensor, bias: Tensor | None, served: Served, check: bool) -> Tensor:
    return _product_meta(TensorMeta.of(a), TensorMeta.of(b)).empty()


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Tensor) -> None:
    a, b, _, ctx.served, ctx.check = inputs
    ctx.save_for_backward(a, b)


def _factors(a: Tensor, b: Tensor, dc: Tensor, index: int) -> tuple[Tensor, Tensor, bool]:
    """Return the factors of a's or b's gradient, and whether their product is its transpose.

    The gradient then has the layout of its tensor, so a weight's gradient needs no copy.
    """
    left, right, like = (a.mT, dc, b) if index else (dc, b.mT, a)
    if _is_column_major(like.shape, like.stride()):
        return right.mT, left.mT, True
    return left, right, False


def _backward(ctx: FunctionCtx, dc: Tensor) -> Sequence[Tensor]:
    (a, b), found = ctx.saved_tensors, [None, None]
    for index in range(2):
        if ctx.needs_input_grad[index]:
            left, right, transposed = _factors(a, b, dc, index)
            if ctx.served[index + 1]:
                served = [True, all(ctx.served), all(ctx.served)]
                result = _MATMUL(left, right, None, served, ctx.check)
            else:
                result = _theirs(left, right)
            found[index] = result.mT if transposed else result
    return *found, dc.flatten(0, -2).sum(0) if ctx.needs_input_grad[2] else None, None, None


_MATMUL = define(
    "matmul(Tensor a, Tensor b, Tensor? bias, bool[] served, bool check) -> Tensor",
    _forward,
    _fake,
    _backward,
    _save,
)


def _can_multiply(a: Sequence[int], b: Sequence[int]) -> bool:
    if not (len(a) and len(b)) or a[-1] != b[-min(len(b), 2)]:
        return False
    batches = zip(a[:-2][::-1], b[:-2][::-1], strict=False)
    return all(ours == theirs or 1 in (ours, theirs) for ours, theirs in batches)


class Matmul:
    """A call of `torch.matmul` and its like. Leading axes are folded as PyTorch folds them."""

    directions: tuple[str, ...] = ("forward", "backward data", "backward weight")

    def __init__(self, input: Tensor, other: Tensor, bias: Tensor | None = None) -> None:
        a, b, self._bias = autocast(input, other, bias)
        if not _can_multiply(a.shape, b.shape):
            raise InputError(f"cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
        columns = tuple(b.shape[-1:]) if b.dim() > 1 else ()
        refuse_unless(bias is None or tuple(bias.shape) == columns != (), "the bias is not a row")
        if b.dim() <= 2:
            self._shape = (*a.shape[:-1], *columns)
            self._a = a if a.dim() == 2 else a.reshape(prod(a.shape[:-1]), a.shape[-1])
            self._b = b if b.dim() == 2 else b[:, None]
            return
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        self._shape = (*batch, *a.shape[-2:-1], *columns)
        self._a, self._b = [
            each.expand(*batch, -1, -1).reshape(prod(batch), *each.shape[-2:])
            for each in (a if a.dim() > 1 else a[None], b)
        ]

    def run(self, served: Served = (True, True, True), check: bool = True) -> Tensor:
        c = _MATMUL(self._a, self._b, self._bias, served, check)
        return c if c.shape == self._shape else c.view(self._shape)

    def steps(self) -> list[Step]:
        a, b = self._a, self._b
        operands = {0: (a, b) if self._bias is None else (a, b, self._bias)}
        dc = _product_meta(TensorMeta.of(a), TensorMeta.of(b)).empty()
        for index, each in enumerate((a, b)):
            if needs_gradient(each):
                operands[index + 1] = _factors(a, b, dc, index)[:2]
        metas = {index: tuple(map(TensorMeta.of, tensors)) for index, tensors in operands.items()}
        return [
            Step(self.directions[index], (_bind(each).problem,), each, _ours, _theirs)
            for index, each in metas.items()
        ]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Matmul:
    return Matmul(input, weight.t(), bias)


def mm(input: Tensor, mat2: Tensor) -> Matmul:
    return Matmul(input, mat2)


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Matmul:
    refuse_unless(beta == alpha == 1, "alpha and beta are not 1")
    return Matmul(mat1, mat2, input)
