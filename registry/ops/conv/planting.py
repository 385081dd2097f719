"""Where the checker may plant Inf or NaN in the inputs of a convolution.

A kernel may multiply the padding as zeros, or leave it out. The two differ where Inf or NaN would
be multiplied by the padding, so those places are avoided. They are all weights and, in backward
weight, the pixels of dy whose window reaches into the padding.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckprof.registry.core.problem import Sites
from ckprof.registry.ops.conv.axis import Axis

if TYPE_CHECKING:
    from ckprof.registry.ops.conv.problem import ConvProblem

_EDGE = 8
"""The search for pixels that no window reads goes this far from each end of an axis."""


def sites_of(problem: "ConvProblem") -> list[Sites]:
    everywhere = {name: tuple(map(range, it.shape)) for name, it in problem.inputs.items()}
    everywhere.pop("w", None)
    if "dw" in problem.outputs:
        everywhere["dy"] = (*everywhere["dy"][:3], *map(_outputs_without_padding, problem.axes))
    sites = [Sites(name, indices) for name, indices in everywhere.items()]
    if x := everywhere.get("x"):
        for position, axis in enumerate(problem.axes, start=3):
            unread = (*x[:position], _unread_inputs(axis), *x[position + 1 :])
            sites.append(Sites("x", unread, are_read=False))
    return sites


def _outputs_without_padding(axis: Axis) -> range:
    return range(axis.outputs_inside(0).start, axis.outputs_inside(axis.filter - 1).stop)


def _unread_inputs(axis: Axis) -> Sequence[int]:
    def is_read(position: int) -> bool:
        starts = (position + axis.left_pad - tap * axis.dilation for tap in range(axis.filter))
        return any(start in range(0, axis.output * axis.stride, axis.stride) for start in starts)

    inputs = range(axis.input)
    return sorted(it for it in {*inputs[:_EDGE], *inputs[-_EDGE:]} if not is_read(it))
