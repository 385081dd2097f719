"""The direct kernel of backward weight, for narrow groups and stems."""

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import matrix_efficiency, require_atom
from ckprof.registry.model import Grid, GridField
from ckprof.registry.ops.conv.copies import WEIGHT_KIND, Fp32WeightsField
from ckprof.registry.ops.conv.halo.direct_mma import DirectMma, FoldedField, StripField
from ckprof.registry.ops.conv.halo.gradient import unrolled_rows
from ckprof.registry.ops.conv.halo.instance import (
    HALO_IDENTITY,
    GradientEpilogueField,
    HaloInstance,
)
from ckprof.registry.ops.conv.halo.layer import Layer, Partition
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector


@dataclass(frozen=True)
class _DirectGradient:
    """The micro-kernel of `kernels/conv/direct_gradient.hpp`."""

    mma: DirectMma
    wave_channels: Grid

    @property
    def summary(self) -> str:
        return self.mma.summary(self.wave_channels)

    def validate(self) -> None:
        self.mma.validate()
        atom = self.mma.atom
        for name, channels, size in zip("mn", self.wave_channels, atom.tile, strict=True):
            require_multiple(f"wave_channels.{name}", channels, of=size, because=str(atom))

    def require_target(self, target: Target) -> None:
        require_atom(self.mma.atom, target)

    def partition(self, layer: Layer, target: Target) -> Partition:
        loop, atom, (results, sources) = self.mma.loop, self.mma.atom, self.wave_channels
        size = loop.element.bytes
        merged = self.mma.merge(layer, results, layer.sources, layer.results)
        depth, height, _ = layer.axes
        patch, columns = self.mma.patch(layer), merged.columns

        # A row of dy is live from the first row of its window to the last, and is read one row
        # early.
        live_rows = min(ceil_div(height.span(1), height.source_step) + 1, patch.height)
        operands = (live_rows * results + 2 * sources) * atom.k * size * atom.a_repeat // 4
        row_sums = columns.filter * results * sources // atom.wave_size
        # Without a transposing read, a lane holds the address of each of its patches in both boxes.
        addresses = 0 if atom.lanes == "quads" else 3 * atom.k_per_lane
        others = operands // atom.wave_size + addresses
        rows = unrolled_rows(loop, layer, target, row_sums, others)

        filter_parts = depth.filter * height.filter // rows.filter
        set_waves = (
            ceil_div(merged.results, results) * ceil_div(merged.sources, sources) * filter_parts
        )
        sets = self.mma.sets_per_slab(merged, set_waves)
        waves = sets * set_waves
        reads = rows.reads(patch.height) * columns.reads(1) * sources + patch.height * results
        products = rows.products(patch.height) * columns.products(1)
        return Partition(
            layer=merged.layer,
            parts=(merged, _Members(self, layer, sets)),
            groups=sets * merged.merged_groups,
            patch=patch,
            rows=rows,
            columns=columns,
            row_turns=1,
            slots=loop.waves // waves * atom.k,
            slot_granule=atom.k,
            granule_threads=waves * atom.wave_size,
            source=merged.source_pixels(sets, WIDEST_ACCESS_BYTES),
            result=merged.result_pixels(sets, WIDEST_ACCESS_BYTES),
            registers=rows.filter * row_sums + others,
            patch_work=Work(
                dtype=loop.element,
                matrix_flop=2 * products * results * sources * waves,
                matrix_efficiency=matrix_efficiency(atom, target),
                instructions=0 if target.has_matrix_load else 2 * reads * waves,
                shared_bytes=reads * waves * size * (1 if target.has_matrix_load else 2),
            ),
        )


class _Members(NamedTuple):
    micro: _DirectGradient
    layer: Layer
    slab_sets: int

    def config(self) -> Config:
        atom, (results, sources) = self.micro.mma.atom, self.micro.wave_channels
        return {
            "Atom": atom,
            "slab_sets": self.slab_sets,
            "wave_results": results,
            "wave_sources": sources,
            "by_column": False,
            "weight_vector": 1
            if self.layer.problem.has_taps_last
            else widest_vector(FP32, self.layer.sources, atom.c_per_lane),
        }


class DirectBwdWeight(HaloInstance):
    """Backward weight for narrow groups, compiled for one layer.

    Tiles of x, with their halo, and of dy are loaded once and serve every tap. Each block keeps its
    part of dw in registers. A second launch adds the blocks' fp32 copies in a fixed order.
    """

    op = ConvBwdWeightProblem.op
    kernel = "direct"
    identity = (*WEIGHT_KIND, *HALO_IDENTITY, "atom", "strip", "folded", "wave_channels")
    kind = WEIGHT_KIND

    fp32_weights: Fp32WeightsField = False
    epilogue: GradientEpilogueField = "shuffle"
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    strip: StripField
    folded: FoldedField = False
    wave_channels: GridField = Field(
        description="Channels of dy and of x that one wave multiplies."
    )

    @property
    def micro_kernel(self) -> _DirectGradient:
        mma = DirectMma(self.main_loop, self.atom, self.strip, self.folded)
        return _DirectGradient(mma, self.wave_channels)
