"""One axis of a convolution, described in the same way for every direction."""

from functools import lru_cache
from typing import NamedTuple, Self

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config
from ckprof.registry.ops.conv.axis import Axis
from ckprof.registry.ops.conv.problem import MAX_EXTENT


class StencilAxis(NamedTuple):
    """Which sources each result reads, along one axis.

    A cell has `source_step` sources and `result_step` results. Count results from the cell's first
    result, and sources from `origin` past its first source. A tap then links the two if `result *
    source_step == source * result_step + tap * tap_step + shift`.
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
    """The sources that a run of cells reads beyond its own. It is negative if a stride skips some.
    """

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
        """An endless axis with neighbouring taps and one result for each cell.

        This is what remains to unroll of a folded width, or of a height whose taps are taken one at
        a time.
        """
        return cls(taps, MAX_EXTENT, MAX_EXTENT, source_step, halo=taps - source_step)

    @property
    def cells(self) -> int:
        return ceil_div(self.results, self.result_step)

    def span(self, cells: int) -> int:
        """How many sources lie under this many cells."""
        return cells * self.source_step + self.halo

    def even_patch(self, most: int) -> int:
        """The patch length up to `most` that covers the axis with the least work and reading."""
        cells, overhead = self.cells, 0.25 * max(self.halo, 0)
        lengths = range(1, min(max(most, 1), cells) + 1)
        return min(lengths, key=lambda length: ceil_div(cells, length) * (length + overhead + 0.1))

    def inside(self, patch: int) -> range:
        """The sources under a patch that are not known to be padding."""
        if patch < self.cells:
            return range(self.span(patch))
        return range(max(-self.origin, 0), min(self.sources - self.origin, self.span(patch)))

    def reads(self, patch: int, turns: int = 1) -> int:
        """How many reads a patch needs if its results are computed in this many turns."""
        return len({(source, result % turns) for source, result in _links(self, patch)})

    def products(self, patch: int) -> int:
        return len(_links(self, patch))

    def config(self, patch: int, turns: int = 1) -> Config:
        """The members that `kernels/conv/stencil.hpp` reads of an axis."""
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


# A selection needs the same links for many instances.
@lru_cache(maxsize=1024)
def _links(stencil: StencilAxis, patch: int) -> list[tuple[int, int]]:
    """The source and the result of each product within a patch."""
    inside = stencil.inside(patch)
    links = []
    for result in range(patch * stencil.result_step):
        for tap in range(stencil.filter):
            scaled = result * stencil.source_step - tap * stencil.tap_step - stencil.shift
            source, rest = divmod(scaled, stencil.result_step)
            if not rest and source in inside:
                links.append((source, result))
    return links
