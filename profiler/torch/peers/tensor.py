"""Softmax, reductions and permutations by PyTorch's own kernels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library, in_our_layout
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.permute import PermuteProblem
from ckprof.registry.ops.reduce import ReduceProblem
from ckprof.registry.ops.softmax import SoftmaxBackwardProblem, SoftmaxProblem

_NORMS = {"norm1": 1, "norm2": 2, "amax": float("inf")}
_PLAIN = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


def _with_one_axis(tensor: Any, axes: tuple[int, ...]) -> Any:
    refuse_unless(axes[-1] - axes[0] == len(axes) - 1, "PyTorch does this only along one axis")
    return tensor.flatten(axes[0], axes[-1])


def softmax(problem: SoftmaxProblem, tensors: Mapping[str, Any]) -> Call:
    refuse_unless((problem.alpha, problem.beta) == (1, 0), "PyTorch's softmax has no factors")
    x = _with_one_axis(tensors["x"], problem.axes)

    def run() -> dict[str, Any]:
        return {"y": x.softmax(problem.axes[0]).view(problem.lengths)}

    return Call("PyTorch", in_our_layout(problem, tensors, run))


def softmax_gradient(problem: SoftmaxBackwardProblem, tensors: Mapping[str, Any]) -> Call:
    y, dy = (_with_one_axis(tensors[name], problem.axes) for name in ("y", "dy"))

    def run() -> dict[str, Any]:
        dx = torch.ops.aten._softmax_backward_data(dy, y, problem.axes[0], y.dtype)
        return {"dx": dx.view(problem.lengths)}

    is_exact = problem.dtype.bytes > 2
    name = "PyTorch" if is_exact else "PyTorch, with 16-bit products"
    return Call(name, in_our_layout(problem, tensors, run), is_exact)


def reduce(problem: ReduceProblem, tensors: Mapping[str, Any]) -> Call:
    options = problem.unary, problem.alpha, problem.beta, problem.output_type, problem.compute_type
    refuse_unless(
        options == ("identity", 1, 0, "native", "native") and problem.propagate_nan,
        "PyTorch's reductions have no operators, factors or other types, and propagate NaN",
    )
    refuse_unless(bool(problem.axes), "no axis is reduced")
    x, axes, name = tensors["x"], problem.axes, problem.reduce_op
    if problem.return_index or name == "product":
        refuse_unless(name != "amax", "PyTorch's absolute maximum has no index")
        call = partial(getattr(_with_one_axis(x, axes), name.removesuffix("uct")), axes[0])
    elif name in _NORMS:
        call = partial(torch.linalg.vector_norm, x, _NORMS[name], axes)
    else:
        call = partial(_PLAIN[name], x, axes)
    order = [sorted(problem.kept).index(axis) for axis in problem.kept]

    def run() -> dict[str, Any]:
        results = zip(problem.outputs, call() if problem.return_index else [call()], strict=True)
        return {output: result.permute(order) for output, result in results}

    return Call("PyTorch", in_our_layout(problem, tensors, run))


def permute(problem: PermuteProblem, tensors: Mapping[str, Any]) -> Call:
    operators = problem.unary, problem.post_unary
    refuse_unless(operators == ("identity",) * 2, "PyTorch has no permutation with operators")
    x, y = tensors["x"].permute(problem.order), tensors["y"]
    if problem.alpha == 1:
        return Call("PyTorch", lambda: {"y": y.copy_(x)})
    refuse_unless(problem.output_type == "native", "PyTorch would round before it converts")
    return Call("PyTorch", lambda: {"y": torch.mul(x, problem.alpha, out=y)})


PEERS = (
    Library("softmax", softmax),
    Library("softmax_bwd", softmax_gradient),
    Library("reduce", reduce),
    Library("permute", permute),
)
