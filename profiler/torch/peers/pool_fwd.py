"""Pooling by PyTorch's own kernels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.pool.problem import PoolProblem


def prepare(problem: PoolProblem, tensors: Mapping[str, Any]) -> Call:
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
    pool = partial(getattr(torch.nn.functional, name), tensors["x"], *geometry, **options)

    def run() -> dict[str, Any]:
        results = dict(
            zip(problem.outputs, pool() if problem.return_index else [pool()], strict=True)
        )
        # Only the check needs our layout and our kind of index, so the peer is not timed on them.
        if tensors["x"].is_cuda and torch.cuda.is_current_stream_capturing():
            return results
        if problem.return_index:
            results["indices"] = _offsets(problem, results["indices"])
        return {name: tensors[name].copy_(result) for name, result in results.items()}

    return Call("PyTorch", run)


def _offsets(problem: PoolProblem, pixels: Any) -> Any:
    """PyTorch counts the pixels of one channel."""
    image, channel, *_, pixel = problem.x.strides
    corners = torch.arange(problem.n)[:, None] * image + torch.arange(problem.c) * channel
    return pixels * pixel + corners.to(pixels.device).view(*corners.shape, *[1] * problem.ndim)


PEERS = (Library("pool_fwd", prepare),)
