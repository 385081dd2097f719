"""One axis of a convolution as the direct kernels see it, whatever the direction."""

from functools import lru_cache
from typing import NamedTuple, Self

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config
from ckprof.registry.ops.conv.axis import Axis
from ckprof.registry.ops.conv.problem import MAX_EXTENT


class Sweep(NamedTuple):
    """Sources are read with a halo; results are written or, for a weight gradient, read too.

    A cell has `source_step` sources and `result_step` results. With results counted from a cell's
    first, and sources from `origin` past its first, a tap links the two where
    `result * source_step == source * result_step + tap * tap_step + shift`.
    """

    filter: int
    sources: int
    results: int
    source_step: int = 1
    result_step: int = 1
    tap_step: int = -1
    shift: int = 0
    origin: int = 0
    halo: int = 0
    """Sources beyond the cells' own. Negative where a stride skips some."""

    @classmethod
    def forward(cls, axis: Axis) -> Self:
        """From x to y. A cell is one output."""
        return cls(
            axis.filter,
            sources=axis.input,
            results=axis.output,
            source_step=axis.stride,
            tap_step=-axis.dilation,
            origin=-axis.left_pad,
            halo=axis.window - axis.stride,
        )

    @classmethod
    def backward(cls, axis: Axis) -> Self:
        """From dy to dx. A cell is one position of each stride phase."""
        return cls(
            axis.filter,
            sources=axis.output,
            results=axis.input,
            result_step=axis.stride,
            tap_step=axis.dilation,
            shift=axis.nearest * axis.stride - axis.left_pad,
            origin=axis.nearest,
            halo=axis.halo,
        )

    @classmethod
    def plain(cls, taps: int, source_step: int = 1) -> Self:
        """Neighbouring taps and one result per cell: what is left to unroll of a folded width, or
        of a height whose taps a kernel takes one by one. It has no known ends.
        """
        return cls(taps, MAX_EXTENT, MAX_EXTENT, source_step, halo=taps - source_step)

    @property
    def cells(self) -> int:
        return ceil_div(self.results, self.result_step)

    def span(self, cells: int) -> int:
        """The sources under so many cells."""
        return cells * self.source_step + self.halo

    def even_patch(self, most: int) -> int:
        """The patch length up to `most` that covers the axis with the least work and reading."""
        return _even_patch(self.cells, self.halo, most)

    def inside(self, patch: int) -> range:
        """The sources under a patch that are not known to be padding."""
        if patch < self.cells:
            return range(self.span(patch))
        return range(max(-self.origin, 0), min(self.sources - self.origin, self.span(patch)))

    def reads(self, patch: int, turns: int = 1) -> int:
        """The sources that a patch reads, if its results take so many turns."""
        return _reads(self, patch, turns)

    def products(self, patch: int) -> int:
        return len(_links(self, patch))

    def config(self, patch: int, turns: int = 1) -> Config:
        """An axis of `kernels/conv/stencil.hpp`."""
        names = ("filter", "source_step", "result_step", "tap_step", "shift", "origin")
        inside = self.inside(patch)
        return {
            **{name: getattr(self, name) for name in names},
            "patch": patch,
            "span": self.span(patch),
            "first_inside": inside.start,
            "end_inside": inside.stop,
            "turns": turns,
        }


# Many instances ask these of one layer, and selection waits for them all.
@lru_cache(maxsize=1024)
def _even_patch(cells: int, halo: int, most: int) -> int:
    def cost(length: int) -> float:
        return ceil_div(cells, length) * (length + 0.25 * max(halo, 0) + 0.1)

    return min(range(1, min(max(most, 1), cells) + 1), key=cost)


@lru_cache(maxsize=1024)
def _reads(sweep: Sweep, patch: int, turns: int) -> int:
    return len({(source, result % turns) for source, result in _links(sweep, patch)})


@lru_cache(maxsize=1024)
def _links(sweep: Sweep, patch: int) -> tuple[tuple[int, int], ...]:
    """The pairs of source and result within a patch."""
    inside = sweep.inside(patch)
    candidates = (
        (
            *divmod(
                result * sweep.source_step - tap * sweep.tap_step - sweep.shift, sweep.result_step
            ),
            result,
        )
        for result in range(patch * sweep.result_step)
        for tap in range(sweep.filter)
    )
    return tuple(
        (source, result) for source, rest, result in candidates if not rest and source in inside
    )
