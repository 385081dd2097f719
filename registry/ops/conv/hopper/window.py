"""A convolution's source tensor as TMA's im2col mode reads it; see `kernels/hopper/window.hpp`."""

from itertools import accumulate
from math import gcd
from operator import mul
from typing import NamedTuple

from ckprof.registry.core.launch import Buffer, Config, Window
from ckprof.registry.errors import refuse_unless
from ckprof.registry.mainloops.tma import UNALIGNED, Mapped, mapped
from ckprof.registry.ops.conv.axis import Axis
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_MOST_STEP = 8


def require_channel_rows(problem: ConvProblem) -> None:
    """Refuse groups whose channels do not start on multiples of 16 bytes."""
    row_bytes = gcd(problem.k, problem.c) * problem.dtype.bytes
    refuse_unless(row_bytes % WIDEST_ACCESS_BYTES == 0, UNALIGNED)


class WindowAxis(NamedTuple):
    """`extent` windows start at `lower`, `step` apart. Taps read up to `reach` past a start."""

    source: int
    lower: int
    step: int
    extent: int
    reach: int

    @classmethod
    def forward(cls, axis: Axis) -> "WindowAxis":
        return cls(axis.input, -axis.left_pad, axis.stride, axis.output, axis.window - 1)

    @classmethod
    def backward(cls, axis: Axis) -> "WindowAxis":
        return cls(axis.output, axis.nearest, 1, axis.cells, axis.halo)

    @classmethod
    def unshifted(cls, size: int) -> "WindowAxis":
        return cls(size, 0, 1, size, 0)

    def with_halo(self) -> "WindowAxis":
        """The same axis with enough windows that a tap is a constant shift along the rows of M.

        A tap may run over the end of an image row into the next, if it finds padding both there and
        where it should have read. One strip of padding then serves two image rows.
        """
        sharing = max(self.extent, self.source - self.lower, self.extent + self.lower + self.reach)
        return self._replace(extent=min(sharing, self.extent + self.reach))

    @property
    def upper(self) -> int:
        return self.lower + (self.extent - 1) * self.step + 1 - self.source

    @property
    def config(self) -> Config:
        return {"lower": self.lower, "step": self.step, "extent": self.extent}


def mapped_windows(buffer: Buffer, channels: int, axes: tuple[WindowAxis, ...]) -> Mapped:
    """`axes` are depth, height and width, or the last two; `channels` are those of all groups."""
    # All axes share 16 bits for the offsets of TMA's corner, and 16 bits for those of a tap.
    limit = 2 ** (16 // len(axes))
    refuse_unless(
        all(
            -limit // 2 <= corner < limit // 2 and axis.reach < limit and axis.step <= _MOST_STEP
            for axis in axes
            for corner in (axis.lower, axis.upper)
        ),
        "pads, strides or dilations are outside TMA's range",
    )
    fastest_first = axes[::-1]
    sizes = [channels, *(axis.source for axis in fastest_first)]
    strides = list(accumulate(sizes, mul, initial=1))
    window = Window(
        *(
            tuple(getattr(axis, name) for axis in fastest_first)
            for name in ("lower", "upper", "step")
        )
    )
    layout = list(zip([*sizes, buffer.size // strides[-1]], strides, strict=True))
    return mapped(buffer, layout, window)
