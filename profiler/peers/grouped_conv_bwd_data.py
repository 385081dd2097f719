"""Backward data by cuDNN or MIOpen."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.peers.base import Call
from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.dtypes import TF32
from ckprof.registry.errors import refuse_unless


def prepare(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    # PyTorch pads both ends alike. That is the same problem whenever it has as many outputs.
    refuse_unless(
        all(axis._replace(right_pad=axis.left_pad).output == axis.output for axis in problem.axes),
        "PyTorch has no convolution with these uneven pads",
    )
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0
    torch.backends.cudnn.allow_tf32 = problem.dtype == TF32
    os.environ["PYTORCH_MIOPEN_SUGGEST_NHWC"] = "1"  # Or PyTorch transposes for MIOpen.

    # PyTorch has no channels-last layout in 1D, so that becomes 2D with one row.
    axes = problem.volume[-max(problem.ndim, 2) :]
    g, n, k, c = problem.g, problem.n, problem.k, problem.c
    dy = _channels_last(tensors["dy"], n, g * k, [axis.output for axis in axes])
    w = _channels_last(tensors["w"], g * k, c, [axis.filter for axis in axes])
    x = _channels_last(tensors["dx"], n, g * c, [axis.input for axis in axes])
    geometry = [
        [getattr(axis, name) for axis in axes] for name in ("stride", "left_pad", "dilation")
    ]
    arguments = (None, *geometry, False, [0] * len(axes), g)

    def run() -> dict[str, Any]:
        dx, _, _ = torch.ops.aten.convolution_backward(dy, x, w, *arguments, [True, False, False])
        return {"dx": dx.view(n, g, c, *problem.input).transpose(0, 1)}

    return Call(_library(torch._C._select_conv_backend(x, w, *arguments).name), run)


def _library(backend: str) -> str:
    """PyTorch keeps some layers for its own kernels, which must not pass for the vendor's."""
    if backend.startswith("Cudnn"):
        version = torch.backends.cudnn.version()
        return f"cuDNN {version // 10000}.{version % 10000 // 100}"
    return "MIOpen" if backend.startswith("Miopen") else f"PyTorch {backend}"


def _channels_last(array: Any, rows: int, channels: int, extents: list[int]) -> Any:
    """The same memory with PyTorch's own strides for that layout, on axes of length 1 too.

    PyTorch guesses a layout from the strides, and would copy inside the timed call if it guessed
    another one.
    """
    flat = array.as_strided((array.numel(),), (1,))
    return flat.view(rows, *extents, channels).movedim(-1, 1)
