"""References for convolution. They share no index arithmetic with the kernels that they check."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import WORKSPACE, Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array, Tensor
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.conv.axis import AXIS_NAMES

if TYPE_CHECKING:
    from ckprof.registry.ops.conv.problem import ConvProblem

_THREADS = 256
_MOST_BLOCKS = 2**16
_BUSY_THREADS = 2**20
_MOST_CHUNKS = 2**12
_Index: TypeAlias = tuple[Any, ...]


def forward(problem: "ConvProblem", x: Array, w: Array) -> Array:
    x, w = _channels_last(x), _channels_last(w)
    y = np.zeros((problem.g, problem.n, *problem.output, problem.k))
    for tap, inputs, outputs in _links(problem):
        y[outputs] += _times(x[inputs], w[tap].swapaxes(1, 2))
    return np.moveaxis(y, -1, 2)


def backward_data(problem: "ConvProblem", dy: Array, w: Array) -> Array:
    dy, w = _channels_last(dy), _channels_last(w)
    dx = np.zeros((problem.g, problem.n, *problem.input, problem.c))
    for tap, inputs, outputs in _links(problem):
        dx[inputs] += _times(dy[outputs], w[tap])
    return np.moveaxis(dx, -1, 2)


def backward_weight(problem: "ConvProblem", x: Array, dy: Array) -> Array:
    x, dy = _channels_last(x), _channels_last(dy)
    dw = np.zeros((problem.g, problem.k, *problem.filter, problem.c))
    for tap, inputs, outputs in _links(problem):
        dw[tap] = _rows(dy[outputs]).swapaxes(1, 2) @ _rows(x[inputs])
    return np.moveaxis(dw, -1, 2)


def _links(problem: "ConvProblem") -> Iterator[tuple[_Index, _Index, _Index]]:
    """The index of each tap, and of the inputs and outputs that it links outside the padding."""
    every = (slice(None), slice(None))
    for taps in product(*map(range, problem.filter)):
        inputs, outputs = [], []
        for tap, axis in zip(taps, problem.axes, strict=True):
            position = np.arange(axis.output) * axis.stride + tap * axis.dilation - axis.left_pad
            [inside] = np.nonzero((position >= 0) & (position < axis.input))
            outputs.append(inside)
            inputs.append(position[inside])
        yield (*every, *taps), (*every, *np.ix_(*inputs)), (*every, *np.ix_(*outputs))


def _channels_last(array: Array) -> Array:
    return np.moveaxis(array.astype(np.float64), 2, -1)


def _rows(pixels: Array) -> Array:
    return pixels.reshape(len(pixels), prod(pixels.shape[1:-1]), pixels.shape[-1])


def _times(pixels: Array, matrices: Array) -> Array:
    """Every pixel of a group, times that group's matrix."""
    products: Array = _rows(pixels) @ matrices
    return products.reshape(*pixels.shape[:-1], matrices.shape[-1])


def forward_program(problem: "ConvProblem") -> Program:
    clamp = problem.fused.scalars
    bias = problem.inputs.get("bias")
    config: Config = {
        **_config(problem, x="x", w="w", y="y"),
        "bias": {"data": Buffer("bias" if bias else "w", problem.dtype, bias.size if bias else 0)},
        "floor": Runtime(clamp.get("floor", -inf), "float"),
        "ceiling": Runtime(clamp.get("ceiling", inf), "float"),
    }
    return Program(_launches("reference_forward", config, problem.y.size))


def backward_data_program(problem: "ConvProblem") -> Program:
    config = _config(problem, x="dx", w="w", y="dy")
    return Program(_launches("reference_backward_data", config, problem.x.size))


def backward_weight_program(problem: "ConvProblem") -> Program:
    """A small dw cannot keep a device busy, so its sums are first taken in chunks."""
    size, pixels = problem.w.size, problem.reduction_length
    chunks = max(min(_BUSY_THREADS // size, _MOST_CHUNKS, pixels), 1)
    config: Config = {
        **_config(problem, x="x", w="dw", y="dy"),
        "chunks": Runtime(chunks),
        "pixels": Runtime(pixels, "int64"),
        "partials": Buffer(WORKSPACE, FP32, 2 * chunks * size),
    }
    launches = (
        *_launches("reference_weight_chunks", config, chunks * size),
        *_launches("reference_backward_weight", config, size),
    )
    return Program(launches, 2 * chunks * size * FP32.bytes)


def _config(problem: "ConvProblem", **names: str) -> Config:
    """Nothing is baked in, so one binary serves all problems of a type."""

    def described(name: str, tensor: Tensor) -> Config:
        element = problem.dtype.sum_type if name in problem.outputs else tensor.element
        strides = (*tensor.strides[:3], *[0] * (3 - problem.ndim), *tensor.strides[3:])
        pairs = zip(("group", "outer", "channel", *AXIS_NAMES), strides, strict=True)
        return {
            "data": Buffer(name, element, tensor.span),
            **{axis: Runtime(stride, "int64") for axis, stride in pairs},
        }

    return {
        **{role: described(name, getattr(problem, role)) for role, name in names.items()},
        "groups": Runtime(problem.g),
        "k": Runtime(problem.k),
        "c": Runtime(problem.c),
        **{
            name: {key: Runtime(getattr(axis, key)) for key in (*axis._fields, "output")}
            for name, axis in zip(AXIS_NAMES, problem.volume, strict=True)
        },
    }


def _launches(entry: str, config: Config, sums: int) -> tuple[Launch, ...]:
    blocks = min(ceil_div(sums, _THREADS), _MOST_BLOCKS)
    return (Launch("conv/reference.hpp", entry, config, blocks, _THREADS),) if sums else ()
