"""References for pooling. They share no index arithmetic with the kernel that they check."""

from math import prod
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array

if TYPE_CHECKING:
    from ckprof.registry.ops.pool.problem import PoolProblem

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
    config: Config = {
        "x": Buffer("x", problem.dtype, problem.x.size),
        **({} if problem.return_index else {"indices": None}),
        **{
            name: Buffer(name, tensor.element.sum_type, tensor.size)
            for name, tensor in problem.outputs.items()
        },
        "ndim": problem.ndim,
        "axes": tuple(axes),
        **{name: getattr(problem, name) for name in ("is_max", "propagate_nan", "count_pads")},
        "taps": Runtime(problem.taps),
        "inner": Runtime(inner := problem.x.strides[-1]),
        "x_image": Runtime(inner * prod(problem.input), "int64"),
        "y_image": Runtime(inner * prod(problem.output), "int64"),
    }
    blocks = min(ceil_div(problem.y.size, _THREADS), _MOST_BLOCKS)
    return Program((Launch("pool/reference.hpp", "reference_pool", config, blocks, _THREADS),))
