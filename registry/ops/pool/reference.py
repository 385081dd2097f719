"""References for pooling. They share no index arithmetic with the kernel that they check."""

from collections.abc import Mapping
from math import prod
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array
from ckprof.registry.mainloops.lines.problem import buffers

if TYPE_CHECKING:
    from ckprof.registry.ops.pool.backward import PoolBackwardProblem
    from ckprof.registry.ops.pool.problem import PoolProblem, PoolWindows

_THREADS = 256
_MOST_BLOCKS = 2**16


def reference(problem: "PoolProblem", x: Array) -> dict[str, Array]:
    def windows(image: Array, pad: float, beyond: float) -> Array:
        """All windows, with their taps as the last axis. `beyond` fills what ceil mode adds."""
        pads = zip(problem.left_pads, problem.right_pads, strict=True)
        image = np.pad(image, [(0, 0), (0, 0), *pads], constant_values=pad)
        added = [(0, axis.padded - n) for axis, n in zip(axes, image.shape[2:], strict=True)]
        image = np.pad(image, [(0, 0), (0, 0), *added], constant_values=beyond)
        spans = [axis.window for axis in axes]
        steps = tuple(slice(None, None, n) for n in (1, 1, *problem.strides, *problem.dilations))
        taken = sliding_window_view(image, spans, tuple(range(2, image.ndim)))[steps]
        return taken.reshape(*taken.shape[: image.ndim], problem.taps)

    axes, x = problem.axes, x.astype(np.float64)
    if not problem.is_max:
        counts = windows(np.ones((1, 1, *problem.input)), problem.count_pads, 0).sum(-1)
        with np.errstate(invalid="ignore"):
            means = windows(x, 0, 0).sum(-1) / counts
        return {"y": np.trunc(means) if problem.dtype.is_integer else means}

    values = windows(x, np.nan, np.nan)
    grids = np.indices(x.shape, sparse=True)
    offsets = windows(sum(map(np.multiply, grids, problem.x.strides), np.zeros(x.shape)), -1, -1)
    is_nan = np.isnan(values) & (offsets >= 0)
    y = np.fmax.reduce(values, axis=-1)
    if problem.propagate_nan:
        y[is_nan.any(-1)] = np.nan
    if not problem.return_index:
        return {"y": y}
    wins = np.where(np.isnan(y)[..., None], is_nan, values == y[..., None])
    return {"y": y, "indices": np.where(wins, offsets, np.inf).min(-1)}


def reference_program(problem: "PoolProblem") -> Program:
    if not problem.y.size:
        return Program(())
    config: Config = {
        "x": Buffer("x", problem.dtype, problem.x.size),
        **({} if problem.return_index else {"indices": None}),
        **{
            name: Buffer(name, tensor.element.sum_type, tensor.size)
            for name, tensor in problem.outputs.items()
        },
        "ndim": problem.ndim,
        "axes": _axes(problem),
        **{name: getattr(problem, name) for name in ("is_max", "propagate_nan", "count_pads")},
        "taps": Runtime(problem.taps),
        "inner": Runtime(inner := problem.x.strides[-1]),
        "x_image": Runtime(inner * prod(problem.input), "int64"),
        "y_image": Runtime(inner * prod(problem.output), "int64"),
    }
    blocks = min(ceil_div(problem.y.size, _THREADS), _MOST_BLOCKS)
    return Program((Launch("pool/reference.hpp", "reference_pool", config, blocks, _THREADS),))


def _axes(problem: "PoolWindows") -> tuple[Config, ...]:
    axes = [
        {
            **{name: Runtime(value) for name, value in axis._asdict().items()},
            "right_pad": Runtime(right_pad),
            "output": Runtime(axis.output),
            "x_stride": Runtime(x_stride, "int64"),
            "y_stride": Runtime(y_stride, "int64"),
        }
        for axis, right_pad, x_stride, y_stride in zip(
            problem.axes,
            problem.right_pads,
            problem.x.strides[2:],
            problem.y.strides[2:],
            strict=True,
        )
    ]
    return tuple(axes)


def gradient(problem: "PoolBackwardProblem", inputs: Mapping[str, Array]) -> Array:
    """Scatter each element of dy, whereas the kernel gathers."""
    dy, x = inputs["dy"].astype(np.float64), problem.x
    if problem.is_max:
        flat = np.bincount(inputs["indices"].ravel(), dy.ravel(), x.size)
        return as_strided(flat, x.shape, [flat.itemsize * stride for stride in x.strides])
    for number, (axis, right_pad) in enumerate(zip(problem.axes, problem.right_pads, strict=True)):
        starts = np.arange(axis.output) * axis.stride - axis.left_pad
        taps = starts[:, None] + np.arange(axis.filter) * axis.dilation
        is_real = (taps >= 0) & (taps < axis.input)
        counts = (taps < axis.input + right_pad if problem.count_pads else is_real).sum(axis=1)
        shares = np.moveaxis(dy, 2 + number, -1) / counts
        spread = np.zeros((*shares.shape[:-1], axis.input))
        for tap, exists in zip(taps.T, is_real.T, strict=True):
            spread[..., tap[exists]] += shares[..., exists]
        dy = np.moveaxis(spread, -1, 2 + number)
    return dy


def gradient_program(problem: "PoolBackwardProblem") -> Program:
    config: Config = {
        **buffers(problem, "dy", "indices", "dx", summed=True),
        "ndim": problem.ndim,
        "axes": _axes(problem),
        "count_pads": problem.count_pads,
        "taps": Runtime(problem.taps),
        "inner": Runtime(inner := problem.x.strides[-1]),
        "x_image": Runtime(inner * prod(problem.input), "int64"),
        "y_image": Runtime(inner * prod(problem.output), "int64"),
    }
    blocks = min(ceil_div(max(problem.x.size, 1), _THREADS), _MOST_BLOCKS)
    entry = "reference_pool_gradient"
    return Program((Launch("pool/reference.hpp", entry, config, blocks, _THREADS),))
