"""How the `direct` kernels merge groups or fold pixels, to fill the matrix instruction."""

from dataclasses import dataclass, replace
from math import gcd
from typing import Annotated

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import validate_atom_type
from ckprof.registry.ops.conv.halo.box import Extents, Pixels, spread_pixels
from ckprof.registry.ops.conv.halo.layer import Layer
from ckprof.registry.ops.conv.halo.loop import HaloLoop
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_MOST_FOLDED_CHANNELS = 8
_HALF_ACCESS_BYTES = WIDEST_ACCESS_BYTES // 2
_TOO_WIDE = "a group is wider than its block"

StripField = Annotated[
    int,
    Field(
        ge=1, le=16, description="The greatest height of a patch, whose cells share their reads."
    ),
]
FoldedField = Annotated[
    bool,
    Field(
        description="For one group of up to 8 input channels. Neighbouring pixels count as more "
        "channels: the stride phases of dx, or the whole width of a window on x."
    ),
]


@dataclass(frozen=True)
class GroupSet:
    """Merged groups, or folded pixels, that the matrix instruction takes as one wide group."""

    layer: Layer
    merged_groups: int
    sources: int
    """The source channels of the whole set."""
    results: int
    columns: StencilAxis
    """The taps along the width that are not folded into the channels."""
    folded: Pixels | None = None
    """The pixels of x or dx, if neighbours are folded."""

    def config(self) -> Config:
        return {
            "folded": self.folded is not None,
            "merged_groups": self.merged_groups,
            "set_sources": self.sources,
            "set_results": self.results,
        }

    def source_pixels(self, count: int, read_bytes: int) -> Pixels:
        """For a slab of `count` sets. One cycle of the banks reads `read_bytes` of each pixel."""
        if self.folded and not self.layer.transposed:
            return self.folded
        pitch = spread_pixels(count * self.sources * self.layer.problem.dtype.bytes, read_bytes)
        alignment = gcd(pitch, WIDEST_ACCESS_BYTES)
        return Pixels(count * self.sources, pitch, alignment, self.layer.axes[2].source_step)

    def result_pixels(self, count: int, access_bytes: int) -> Pixels:
        if self.folded and self.layer.transposed:
            return self.folded
        least = count * self.results * self.layer.problem.dtype.bytes
        pitch = spread_pixels(least, access_bytes, self.layer.axes[2].result_step)
        return Pixels(count * self.results, pitch)

    def staged_pixels(self, count: int, atom: Atom, wave_channels: int) -> Pixels:
        """The results of a slab of `count` sets, on their way from `atom` to global memory."""
        problem = self.layer.problem
        if atom.lanes == "quads" or self.folded or problem.has_channels_first:
            return self.result_pixels(count, wave_channels * problem.dtype.bytes)
        # Neighbouring lanes write neighbouring cells, and later read neighbouring channels. Only
        # with accesses of 8 bytes does one pitch keep both of these apart in AMD's banks.
        pitch = spread_pixels(count * self.results * problem.dtype.bytes, _HALF_ACCESS_BYTES)
        phases = self.layer.axes[2].result_step
        return Pixels(count * self.results, pitch, _HALF_ACCESS_BYTES, phases)


@dataclass(frozen=True)
class DirectMma:
    """What the direct micro-kernels of all directions share."""

    loop: HaloLoop
    atom: Atom
    strip: int
    folded: bool

    def validate(self) -> None:
        validate_atom_type(self.atom, self.loop.element)
        if self.atom.group_waves > 1 or not self.atom.uses_matrix_unit:
            raise ValueError(f"{self.atom} cannot take both operands from registers")

    def summary(self, wave_channels: object, notes: str = "") -> str:
        loop = self.loop
        shape = f"{wave_channels}/{loop.slab_channels}ch {self.strip}/{loop.tile_cells}"
        return f"direct {shape} {loop.pipeline.summary}{notes}" + " fold" * self.folded

    def _require_channels(self, layer: Layer) -> None:
        if self.folded:
            problem = layer.problem
            row = WIDEST_ACCESS_BYTES // problem.dtype.bytes
            refuse_unless(
                problem.g == 1 and problem.c <= _MOST_FOLDED_CHANNELS and problem.k % row == 0,
                f"folding needs G = 1, C up to {_MOST_FOLDED_CHANNELS} and K a multiple of {row}",
            )
        refuse_unless(layer.results <= self.loop.slab_channels, _TOO_WIDE)

    def patch(self, layer: Layer) -> Extents:
        height = layer.axes[1]
        return Extents(1, 1, height.even_patch(ceil_div(self.strip, height.source_step)), 1)

    def merge(self, layer: Layer, wave_results: int, *read_widths: int) -> GroupSet:
        """Merge the fewest groups that make each of `read_widths` a multiple of 16 bytes.

        Merge more if whole groups then fill the `wave_results` channels of a wave.
        """
        self._require_channels(layer)
        problem = layer.problem
        row = WIDEST_ACCESS_BYTES // problem.dtype.bytes
        if self.folded:
            return _fold_results(layer) if layer.transposed else _fold_sources(layer, row)
        aligned = row // gcd(row, *read_widths)
        wave, rest = divmod(wave_results, aligned * layer.results)
        merged = aligned * (1 if rest else min(wave, ceil_div(problem.g, aligned)))
        return GroupSet(
            layer, merged, merged * layer.sources, merged * layer.results, layer.axes[2]
        )

    def sets_per_slab(self, merged: GroupSet, set_waves: int) -> int:
        most = min(self.loop.waves // set_waves, self.loop.slab_channels // merged.results)
        refuse_unless(most > 0, _TOO_WIDE)
        # Keep the number of slabs, and make them as even as possible.
        sets = ceil_div(merged.layer.problem.g, merged.merged_groups)
        return ceil_div(sets, ceil_div(sets, most))


def _fold_results(layer: Layer) -> GroupSet:
    """The pixels of dx are not padded, so the stride phases of a cell form one run of channels."""
    width = layer.axes[2]
    pitch = layer.results * layer.problem.dtype.bytes
    pixels = Pixels(layer.results, pitch, gcd(pitch * width.result_step, WIDEST_ACCESS_BYTES))
    results = width.result_step * layer.results
    return GroupSet(layer, 1, layer.sources, results, StencilAxis.plain(width.span(1)), pixels)


def _fold_sources(layer: Layer, row: int) -> GroupSet:
    """The pixels of x are padded with zeros until every window starts at a multiple of 16 bytes."""
    *outer, width = layer.axes
    least = max(layer.sources, row // gcd(row, width.source_step))
    channels = 1 << (least - 1).bit_length()
    sources = round_up(width.span(1) * channels, row)
    widened = width._replace(halo=sources // channels - width.source_step)
    pixels = Pixels(channels, channels * layer.problem.dtype.bytes)
    layer = replace(layer, axes=(*outer, widened))
    return GroupSet(layer, 1, sources, layer.results, StencilAxis.plain(1), pixels)


def pixel_read_bytes(atom: Atom, dtype: DType, target: Target) -> int:
    """The bytes that one cycle of the banks reads from each pixel, for an operand of `atom`."""
    if atom.lanes == "quads":
        return WIDEST_ACCESS_BYTES
    lane_bytes = min(atom.k_per_lane * dtype.bytes, WIDEST_ACCESS_BYTES)
    # With 64 banks, one cycle serves 32 lanes, so two lanes read each of the 16 pixels.
    return lane_bytes * (2 if target.shared_banks == 64 and atom.n == 16 else 1)
