"""How the `direct` kernels merge groups or fold pixels, to fill the matrix instruction."""

from dataclasses import dataclass, replace
from math import gcd
from typing import Annotated

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.planning import Members, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import (
    require_atom,
    validate_atom_type,
)
from ckprof.registry.ops.conv.halo.layer import (
    Layer,
)
from ckprof.registry.ops.conv.halo.loop import (
    HaloLoop,
    even_share,
)
from ckprof.registry.ops.conv.halo.stencil import Sweep
from ckprof.registry.ops.conv.halo.tiling import Extents, Pixels, spread_pixels
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_MOST_FOLDED_CHANNELS = 8
_TOO_WIDE = "a group is wider than its block"

StripField = Annotated[
    int, Field(ge=1, le=16, description="The most cells above each other that share their reads.")
]
FoldedField = Annotated[
    bool,
    Field(
        description="For one group of up to 8 input channels. Neighbouring pixels count as more "
        "channels: the stride phases of dx, or the whole width of a window on x."
    ),
]


@dataclass(frozen=True)
class Bundle:
    """The channels that the matrix instruction takes for one dense convolution."""

    layer: Layer
    merged_groups: int
    sources: int
    results: int
    columns: Sweep
    """The taps along the width that are not folded into the channels."""
    folded: Pixels | None = None
    """The pixels of x or dx, if neighbours are folded."""

    def in_slab(self, count: int) -> Members:
        return members(
            folded=self.folded is not None,
            merged_groups=self.merged_groups,
            bundle_sources=self.sources,
            bundle_results=self.results,
            slab_bundles=count,
        )

    def source_pixels(self, count: int, read_bytes: int) -> Pixels:
        """For a slab of `count` bundles, of which one cycle of the banks reads so much a pixel."""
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


@dataclass(frozen=True)
class DirectMma:
    """How a direct kernel feeds the matrix unit from the tiles of its main loop."""

    loop: HaloLoop
    atom: Atom
    strip: int
    folded: bool

    def validate(self, dtype: DType) -> None:
        self.loop.pipeline.validate()
        validate_atom_type(self.atom, dtype)
        if self.atom.group_waves > 1 or not self.atom.uses_matrix_unit:
            raise ValueError(f"{self.atom} cannot take both operands from registers")

    def require_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        self.loop.require_target(target)

    def require_channels(self, layer: Layer) -> None:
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

    def merge(self, layer: Layer, wave_results: int, *read_widths: int) -> Bundle:
        """Merge as few groups as make `read_widths` whole 16-byte rows, and then fill a wave if
        whole groups can.
        """
        problem = layer.problem
        row = WIDEST_ACCESS_BYTES // problem.dtype.bytes
        if self.folded:
            return _fold_results(layer) if layer.transposed else _fold_sources(layer, row)
        aligned = row // gcd(row, *read_widths)
        wave, rest = divmod(wave_results, aligned * layer.results)
        merged = aligned * (1 if rest else min(wave, ceil_div(problem.g, aligned)))
        return Bundle(layer, merged, merged * layer.sources, merged * layer.results, layer.axes[2])

    def sets_per_slab(self, bundle: Bundle, bundle_waves: int) -> int:
        most = min(self.loop.waves // bundle_waves, self.loop.slab_channels // bundle.results)
        refuse_unless(most > 0, _TOO_WIDE)
        return even_share(ceil_div(bundle.layer.problem.g, bundle.merged_groups), most)


def _fold_results(layer: Layer) -> Bundle:
    """Pixels of dx lie without gaps, so a cell's stride phases are one run of channels."""
    width = layer.axes[2]
    pitch = layer.results * layer.problem.dtype.bytes
    pixels = Pixels(layer.results, pitch, gcd(pitch * width.result_step, WIDEST_ACCESS_BYTES))
    results = width.result_step * layer.results
    return Bundle(layer, 1, layer.sources, results, Sweep.plain(width.span(1)), pixels)


def _fold_sources(layer: Layer, row: int) -> Bundle:
    """Pixels of x are padded with zeros until every window starts on a 16-byte row."""
    *outer, width = layer.axes
    least = max(layer.sources, row // gcd(row, width.source_step))
    channels = 1 << (least - 1).bit_length()
    sources = round_up(width.span(1) * channels, row)
    widened = width._replace(halo=sources // channels - width.source_step)
    pixels = Pixels(channels, channels * layer.problem.dtype.bytes)
    layer = replace(layer, axes=(*outer, widened))
    return Bundle(layer, 1, sources, layer.results, Sweep.plain(1), pixels)


def pixel_read_bytes(atom: Atom, dtype: DType, target: Target) -> int:
    """What one cycle of the banks takes from each pixel for an operand of `atom`."""
    if atom.lanes == "quads":
        return WIDEST_ACCESS_BYTES
    lane_bytes = min(atom.k_per_lane * dtype.bytes, WIDEST_ACCESS_BYTES)
    # With 64 banks a cycle serves lanes from a run of 32, so two of them read each of 16 pixels.
    return lane_bytes * (2 if target.shared_banks == 64 and atom.n == 16 else 1)
