"""Small stand-ins for large convolutions, for the emulator."""

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

from ckprof.registry.arithmetic import ceil_div, halved

if TYPE_CHECKING:
    from ckprof.registry.conv.problem import ConvProblem

Conv = TypeVar("Conv", bound="ConvProblem")

# Vector widths and merged groups divide this many channels, so the remainder decides support.
_CHANNEL_PERIOD = 64
_GROUP_PERIOD = 16
_FEWEST_CELLS = 5
# Matrix instructions pad narrow groups to this width, and the emulator pays for the padding.
_PADDED_CHANNELS = 16


def shrink(problem: Conv, flop: int) -> Conv:
    """Cut batch, image, groups and wide channel counts, in that order, until the work is small.

    Filter, strides, dilations and pads stay. So does each size's remainder modulo the stride or
    the alignment, which keeps holes, tails and legal vector widths as they are.
    """
    while _emulated_flop(problem) > flop and (change := next(_cuts(problem), None)):
        problem = problem.model_validate({**dict(problem), **change})
    return problem


def _emulated_flop(problem: "ConvProblem") -> int:
    channels = max(problem.k, _PADDED_CHANNELS) * max(problem.c, _PADDED_CHANNELS)
    products = max(prod(problem.output) * prod(problem.filter), prod(problem.input))
    bundles = ceil_div(
        problem.g * min(max(problem.k, problem.c), _PADDED_CHANNELS), _PADDED_CHANNELS
    )
    return 2 * problem.n * bundles * channels * products


def _cuts(problem: "ConvProblem") -> Iterator[dict[str, Any]]:
    if problem.n > 2:
        yield {"n": 2}
    for fewest_cells in (4 * _FEWEST_CELLS, _FEWEST_CELLS):
        extents = tuple(
            halved(axis.input, axis.stride, max(axis.window, fewest_cells * axis.stride))
            for axis in problem.axes
        )
        if extents != problem.input:
            yield {"input": extents}
        period = _GROUP_PERIOD if min(problem.k, problem.c) < _PADDED_CHANNELS else 1
        if (groups := halved(problem.g, period, max(period, 2))) != problem.g:
            yield {"g": groups}
    for name in ("k", "c"):
        channels = getattr(problem, name)
        if (fewer := halved(channels, _CHANNEL_PERIOD, _CHANNEL_PERIOD + 1)) != channels:
            yield {name: fewer}
    if problem.n > 1:
        yield {"n": 1}
