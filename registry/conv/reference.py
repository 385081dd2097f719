"""References for convolution. They share no index arithmetic with the kernels that they judge."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.dtypes import FP32
from ckprof.registry.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.problem import Array

if TYPE_CHECKING:
    from ckprof.registry.conv.problem import ConvProblem

_THREADS = 256
_MOST_BLOCKS = 2**16


def backward_data(problem: "ConvProblem", dy: Array, w: Array) -> Array:
    """Scatter every output's gradient through every tap, dropping what lands in the padding."""
    dy = np.moveaxis(dy.astype(np.float64), 2, -1)
    w = w.astype(np.float64)
    dx = np.zeros((problem.g, problem.n, *problem.input, problem.c))
    every: tuple[Any, ...] = (slice(None), slice(None))
    for taps in product(*map(range, problem.filter)):
        sources, destinations = [], []
        for tap, axis, outputs in zip(taps, problem.axes, dy.shape[2:-1], strict=True):
            position = np.arange(outputs) * axis.stride + tap * axis.dilation - axis.left_pad
            [inside] = np.nonzero((position >= 0) & (position < axis.input))
            sources.append(inside)
            destinations.append(position[inside])
        part = dy[(*every, *np.ix_(*sources))]
        if part.size:
            terms = part.reshape(problem.g, -1, problem.k) @ w[(*every, slice(None), *taps)]
            dx[(*every, *np.ix_(*destinations))] += terms.reshape(*part.shape[:-1], problem.c)
    return np.moveaxis(dx, -1, 2)


def backward_data_program(problem: "ConvProblem") -> Program:
    """One thread per element of dx. Nothing is baked in, so one binary serves all problems."""
    if not problem.x.size:
        return Program(())
    axes = {
        name: {
            key: Runtime(value) for key, value in (*axis._asdict().items(), ("output", axis.output))
        }
        for name, axis in zip(("depth", "height", "width"), problem.volume, strict=True)
    }
    config: Config = {
        "dy": Buffer("dy", problem.dtype, problem.y.span),
        "w": Buffer("w", problem.dtype, problem.w.span),
        "dx": Buffer("dx", FP32, problem.x.span),
        "groups": Runtime(problem.g),
        "k": Runtime(problem.k),
        "c": Runtime(problem.c),
        **axes,
    }
    blocks = min(ceil_div(problem.x.size, _THREADS), _MOST_BLOCKS)
    launch = Launch("conv/reference.hpp", "reference_backward_data", config, blocks, _THREADS)
    return Program((launch,))
