"""Pooling and its gradient by PyTorch's own kernels."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library, in_our_layout
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.pool.backward import PoolBackwardProblem
from ckprof.registry.ops.pool.problem import PoolProblem, PoolWindows


def _pooling(problem: PoolProblem, x: Any) -> Callable[[], Any]:
    refuse_unless(problem.left_pads == problem.right_pads, "PyTorch pads both sides alike")
    refuse_unless(problem.propagate_nan, "PyTorch always propagates NaN")
    options: dict[str, Any] = {"ceil_mode": problem.ceil_mode}
    if problem.is_max:
        options |= {"dilation": problem.dilations, "return_indices": problem.return_index}
    else:
        refuse_unless(max(problem.dilations) == 1, "PyTorch's averages have no dilation")
        options["count_include_pad"] = problem.count_pads
    name = f"{'max' if problem.is_max else 'avg'}_pool{problem.ndim}d"
    geometry = (problem.filter, problem.strides, problem.left_pads)
    return partial(getattr(torch.nn.functional, name), x, *geometry, **options)


def prepare(problem: PoolProblem, tensors: Mapping[str, Any]) -> Call:
    pool = _pooling(problem, tensors["x"])

    def run() -> dict[str, Any]:
        return dict(zip(problem.outputs, pool() if problem.return_index else [pool()], strict=True))

    def with_offsets(results: dict[str, Any]) -> dict[str, Any]:
        """PyTorch counts the pixels of one channel."""
        if problem.return_index:
            pixels = results["indices"]
            results["indices"] = pixels * problem.x.strides[-1] + _corners(problem, pixels)
        return results

    return Call("PyTorch", in_our_layout(problem, tensors, run, with_offsets))


def gradient(problem: PoolBackwardProblem, tensors: Mapping[str, Any]) -> Call:
    _pooling(PoolProblem(**dict(problem)), None)  # It refuses what PyTorch cannot express.
    refuse_unless(problem.ndim > 1, "PyTorch's gradients are for two and three axes")
    given = tensors["dy"], tensors["dx"], problem.filter, problem.strides, problem.left_pads
    if problem.is_max:
        offsets = tensors["indices"].long()
        pixels = (offsets - _corners(problem, offsets)) // problem.x.strides[-1]
        backward = getattr(torch.ops.aten, f"max_pool{problem.ndim}d_with_indices_backward")
        call = partial(backward, *given, problem.dilations, problem.ceil_mode, pixels)
    else:
        backward = getattr(torch.ops.aten, f"avg_pool{problem.ndim}d_backward")
        call = partial(backward, *given, problem.ceil_mode, problem.count_pads, None)
    # Where windows overlap, some of PyTorch's kernels round after each addition.
    is_exact = problem.dtype.bytes > 2 or problem.reduction_length == 1
    name = "PyTorch" if is_exact else "PyTorch, with 16-bit sums"
    return Call(name, in_our_layout(problem, tensors, lambda: {"dx": call()}), is_exact)


def _corners(problem: PoolWindows, like: Any) -> Any:
    """The offset in x of each channel's first pixel."""
    image, channel, *_ = problem.x.strides
    corners = torch.arange(problem.n)[:, None] * image + torch.arange(problem.c) * channel
    return corners.to(like.device).view(*corners.shape, *[1] * problem.ndim)


PEERS = (Library("pool_fwd", prepare), Library("pool_bwd", gradient))
