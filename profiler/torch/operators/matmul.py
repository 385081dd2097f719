"""Matrix products, with the strides that their operands have. Gradients are products too."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.kernels import Binding, Policy, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    Derivative,
    Served,
    Step,
    define,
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


def _factors(a: Tensor, b: Tensor, dc: Tensor, index: int) -> tuple[Tensor, Tensor, bool]:
    """Return the factors of a's or b's gradient, and whether their product is its transpose.

    The gradient then has the layout of its tensor, so a weight's gradient needs no copy.
    """
    left, right, like = (a.mT, dc, b) if index else (dc, b.mT, a)
    if _is_column_major(like.shape, like.stride()):
        return right.mT, left.mT, True
    return left, right, False


def _backward(ctx: FunctionCtx, dc: Tensor, served: Served | None = None) -> Sequence[Tensor]:
    (a, b), needed, found = ctx.saved_tensors, ctx.needs_input_grad, [None, None]
    served = served or ctx.served
    if ctx.policy == "loaded":  # Kernels were loaded for this layout.
        dc = dc.contiguous()
    for index in range(2):
        if needed[index]:
            left, right, transposed = _factors(a, b, dc, index)
            if served[index + 1]:
                result = _MATMUL(left, right, None, (True,), ctx.policy)
            else:
                result = _theirs(left, right)
            found[index] = result.mT if transposed else result
    return *found, dc.sum(tuple(range(dc.dim() - 1))) if needed[2] else None


_MATMUL = define(
    "matmul(Tensor a, Tensor b, Tensor? bias, bool[] served, str policy) -> Tensor",
    _forward,
    _fake,
    Derivative(_save, _backward, partial(_backward, served=(False,) * 3)),
)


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

    def __init__(self, input: Tensor, other: Tensor, bias: Tensor | None = None) -> None:
        a, b, bias = autocast(input, other, bias)
        left, right = a.shape, b.shape
        if not _can_multiply(left, right):
            raise InputError(f"cannot multiply shapes {tuple(left)} and {tuple(right)}")
        self._shape: tuple[int, ...] | None = None
        columns: tuple[int, ...]
        if len(left) == len(right) == 2:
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
        self.tensors: tuple[Tensor, ...] = (a, b) if bias is None else (a, b, bias)

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
            return _MATMUL(a, b, bias, served, policy)

        return product if self._shape is None else reshaped(product, self._shape)

    def later_problems(self) -> list[Problem]:
        a, *others = map(TensorMeta.of, self.tensors)
        if len(a.shape) > 2 or needs_gradient(*self.tensors):
            return []
        return [_bind([a.packed((1, a.shape[1])), *others]).problem]

    def steps(self) -> list[Step]:
        a, b, *_ = self.tensors
        operands = {0: self.tensors}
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
