"""Shrinks a large convolution to a small one, on which the emulator can check a kernel."""

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING

from ckprof.registry.arithmetic import ceil_div, halved
from ckprof.registry.core.problem import Changes

if TYPE_CHECKING:
    from ckprof.registry.ops.conv.problem import ConvProblem

# Every vector width and every count of merged groups divides its period. So a size that keeps its
# remainder is supported by the same instances.
_CHANNEL_PERIOD = 64
_GROUP_PERIOD = 16
_FEWEST_CELLS = 5
# Matrix instructions pad narrow groups to this width, and the emulator pays for the padding.
_PADDED_CHANNELS = 16


def cuts(problem: "ConvProblem", flop: int) -> Iterator[Changes]:
    """Cut batch, image, groups and wide channel counts, in that order, until the work is small.

    Filter, strides, dilations and pads stay. So does each size's remainder modulo the stride or the
    alignment, which preserves the unread pixels, the partial tiles and the legal vector widths.
    """
    if _emulated_flop(problem) > flop:
        yield from _cuts(problem)


def _emulated_flop(problem: "ConvProblem") -> int:
    channels = max(problem.k, _PADDED_CHANNELS) * max(problem.c, _PADDED_CHANNELS)
    products = max(prod(problem.output) * prod(problem.filter), prod(problem.input))
    sets = ceil_div(problem.g * min(max(problem.k, problem.c), _PADDED_CHANNELS), _PADDED_CHANNELS)
    return 2 * problem.n * sets * channels * products


def _cuts(problem: "ConvProblem") -> Iterator[Changes]:
    if problem.n > 2:
        yield {"n": 2}
        yield {"n": ceil_div(problem.n, 2)}
    for fewest_cells in (4 * _FEWEST_CELLS, _FEWEST_CELLS):
        extents = tuple(
            halved(axis.input, axis.stride, max(axis.window, fewest_cells * axis.stride))
            for axis in problem.axes
        )
        yield {"input": extents}
        # A kernel may have only the length of a row compiled in.
        yield {"input": (*extents[:-1], problem.input[-1])}
        period = _GROUP_PERIOD if min(problem.k, problem.c) < _PADDED_CHANNELS else 1
        yield {"g": halved(problem.g, period, max(period, 2))}
    for name in ("k", "c"):
        yield {name: halved(getattr(problem, name), _CHANNEL_PERIOD, _CHANNEL_PERIOD + 1)}
    if problem.n > 1:
        yield {"n": 1}
