"""Rewrites a patch embedding, whose windows do not overlap, to have more channels in a pixel."""

from typing import TypeVar

from ckprof.registry.model import cached
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

Conv = TypeVar("Conv", bound=ConvProblem)


def with_joined_pixels(problem: Conv) -> Conv:
    """An equivalent NHWGC problem on the same memory, in which each row of a window is one pixel.

    A problem is changed only if its own pixels are no multiple of the widest access.
    """
    if problem.g > 1 or problem.c * problem.dtype.bytes % WIDEST_ACCESS_BYTES == 0:
        return problem
    width = problem.axes[-1]
    tiles = width.filter == width.stride == width.window and width.padded == width.input
    return _joined(problem) if tiles and width.input % width.stride == 0 else problem


@cached
def _joined(problem: Conv) -> Conv:
    width = problem.axes[-1]
    last = {"filter": 1, "strides": 1, "input": width.output}
    axes = {name: (*getattr(problem, name)[:-1], size) for name, size in last.items()}
    return problem.model_copy(update={"c": problem.c * width.filter, **axes})
