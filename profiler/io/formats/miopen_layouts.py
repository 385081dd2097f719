"""Translates MIOpen's layout of each tensor into one layout of a convolution."""

from math import prod

from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.reading import quoted

IS_CHANNELS_LAST = {"NCHW": False, "NCDHW": False, "NHWC": True, "NDHWC": True}
# For x, w and y, whether the channels come last.
_LAYOUTS = {
    "NGCHW": (False, False, False),
    "NHWGC": (True, True, True),
    "NGCHW/GKYXC": (False, True, False),
}


def in_layouts(problem: ConvProblem, x: str, w: str, y: str) -> ConvProblem:
    """A tensor with one channel or one position is the same in both orders, so it fits either."""
    if strange := [word for word in (x, w, y) if word not in IS_CHANNELS_LAST]:
        raise NotBuiltError(f"the layout {quoted(strange[0])}")
    wanted = tuple(IS_CHANNELS_LAST[word] for word in (x, w, y))
    sizes = (
        (problem.g * problem.c, prod(problem.input)),
        (problem.c, prod(problem.filter)),
        (problem.g * problem.k, prod(problem.output)),
    )
    # The layout that differs in the fewest tensors is tried first.
    for layout, orders in sorted(_LAYOUTS.items(), key=lambda it: _differences(it[1], wanted)):
        if all(1 in sizes[tensor] or orders[tensor] == wanted[tensor] for tensor in range(3)):
            return problem if layout == problem.layout else problem.changed(layout=layout)
    raise NotBuiltError("this mix of layouts")


def _differences(first: tuple[bool, ...], second: tuple[bool, ...]) -> int:
    return sum(a != b for a, b in zip(first, second, strict=True))
