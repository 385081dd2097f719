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
    """Windows start at `lower` and then every `step`; taps read up to `reach` beyond a start."""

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

    def with_halo(self) -> "WindowAxis":
        """Long enough that a tap is a shift along the flattened rows.

        A tap may run over a row's end into the next row, if it finds padding both there and where
        it should have read. One strip of padding then serves two rows.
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
    # The engine has 16 bits for the corner's offsets along all axes, and 16 for a tap's.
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
