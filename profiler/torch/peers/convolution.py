"""A convolution's tensors and arguments, as PyTorch hands them to cuDNN or MIOpen."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.ops.conv.problem import ConvProblem


class Convolution:
    """`x`, `w` and `y` are the problem's tensors or their gradients, with PyTorch's shapes."""

    def __init__(self, problem: ConvProblem, tensors: Mapping[str, Any]) -> None:
        # PyTorch pads both ends alike. That is the same problem whenever it has as many outputs.
        refuse_unless(
            all(a._replace(right_pad=a.left_pad).output == a.output for a in problem.axes),
            "PyTorch has no convolution with these uneven pads",
        )
        refuse_unless(
            problem.layout in ("NHWGC", "NGCHW"), f"PyTorch has no {problem.layout} layout"
        )
        refuse_unless(
            problem.w.element == problem.dtype and problem.dtype.name != "int8",
            "PyTorch has no convolution of these types",
        )
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.benchmark_limit = 0
        torch.backends.cudnn.allow_tf32 = problem.dtype == TF32
        # Without this, PyTorch transposes the tensors for MIOpen.
        os.environ["PYTORCH_MIOPEN_SUGGEST_NHWC"] = "1"

        # PyTorch has no channels-last layout in 1D, so that becomes 2D with one row.
        self.axes = axes = problem.volume[-max(problem.ndim, 2) :]
        g, n, k, c = problem.g, problem.n, problem.k, problem.c
        self._problem = problem
        arrays = {name.removeprefix("d"): array for name, array in tensors.items()}
        self.x = self._wrap(arrays["x"], n, g * c, [axis.input for axis in axes])
        self.w = self._wrap(arrays["w"], g * k, c, [axis.filter for axis in axes])
        self.y = self._wrap(arrays["y"], n, g * k, [axis.output for axis in axes])
        geometry = [
            [getattr(axis, name) for axis in axes] for name in ("stride", "left_pad", "dilation")
        ]
        bias = arrays["bias"].view(g * k) if "bias" in arrays else None
        self.arguments = (bias, *geometry, False, [0] * len(axes), g)

    def backward(self, which: int) -> Any:
        """The gradient of x (0) or of w (1)."""
        wanted = [index == which for index in range(3)]
        tensors = (self.y, self.x, self.w)
        return torch.ops.aten.convolution_backward(*tensors, *self.arguments, wanted)[which]

    def call(self, compute: Callable[[], Any], *backend_arguments: Any) -> Call:
        """Unless `backend_arguments` are given, those of the forward call choose the library."""
        [(name, tensor)] = self._problem.outputs.items()
        groups, outer, *rest = tensor.shape

        def run() -> dict[str, Any]:
            if name == "dw":
                return {name: compute().view(tensor.shape)}
            return {name: compute().view(outer, groups, *rest).transpose(0, 1)}

        backend = torch._C._select_conv_backend(
            *backend_arguments or (self.x, self.w, *self.arguments)
        )
        return Call(_library(backend.name), run)

    def _wrap(self, array: Any, rows: int, channels: int, extents: list[int]) -> Any:
        """The same memory with PyTorch's own strides for that layout, on axes of length 1 too.

        PyTorch guesses a layout from the strides, and would copy inside the timed call if it
        guessed another one.
        """
        flat = array.as_strided((array.numel(),), (1,))
        if self._problem.layout == "NGCHW":
            return flat.view(rows, channels, *extents)
        return flat.view(rows, *extents, channels).movedim(-1, 1)


def _library(backend: str) -> str:
    """Name the library. PyTorch runs some layers with its own kernels, and not the vendor's."""
    if backend.startswith("Cudnn"):
        version = torch.backends.cudnn.version()
        return f"cuDNN {version // 10000}.{version % 10000 // 100}"
    return "MIOpen" if backend.startswith("Miopen") else f"PyTorch {backend}"


def forward(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    conv = Convolution(problem, tensors)
    limits = problem.fused.scalars

    def compute() -> Any:
        y = torch.ops.aten.convolution(conv.x, conv.w, *conv.arguments)
        return y.clamp_(limits["floor"], limits["ceiling"]) if limits else y

    call = conv.call(compute)
    return call._replace(library=f"{call.library} and PyTorch's calls") if limits else call


def backward(which: int, problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    conv = Convolution(problem, tensors)
    return conv.call(partial(conv.backward, which))


def transposed(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    """The same direction of the convolution, asked for as one of its transpose.

    PyTorch always gives a transposed convolution to the vendor's library, even a depthwise one.
    """
    conv = Convolution(problem, tensors)
    _, strides, pads, dilations, _, _, groups = conv.arguments
    unread = [(axis.input + 2 * axis.left_pad - axis.window) % axis.stride for axis in conv.axes]
    arguments = conv.y, conv.w, None, strides, pads, dilations, True, unread, groups

    def compute() -> Any:
        if "dx" in problem.outputs:
            return torch.ops.aten.convolution(*arguments)
        which = int("dw" in problem.outputs)
        wanted = [index == which for index in range(3)]
        return torch.ops.aten.convolution_backward(conv.x, *arguments, wanted)[which]

    return conv.call(compute, *arguments)


PEERS = (
    Library("grouped_conv_fwd", forward),
    Library("grouped_conv_bwd_data", partial(backward, 0)),
    Library("grouped_conv_bwd_weight", partial(backward, 1)),
    *(Library(f"grouped_conv_{it}", transposed) for it in ("fwd", "bwd_data", "bwd_weight")),
)
