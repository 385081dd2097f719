"""The direct family of backward weight, for narrow groups and for stems."""

from typing import Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
)
from ckprof.registry.mainloops.pipeline import (
    BlocksPerUnitField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.model import GridField, derived
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    plan_weight_gradient,
)
from ckprof.registry.ops.conv.halo.direct_mma import DirectMma, FoldedField, StripField
from ckprof.registry.ops.conv.halo.gradient import (
    GradientEpilogueField,
    own_rows,
    plan_halo_gradient,
)
from ckprof.registry.ops.conv.halo.layer import (
    Core,
    Layer,
)
from ckprof.registry.ops.conv.halo.loop import (
    HALO_IDENTITY,
    HaloLoop,
    SlabChannelsField,
    TileCellsField,
    WavesField,
    halo_layer,
)
from ckprof.registry.ops.conv.problem import (
    ConvBwdWeightProblem,
    ConvProblem,
    LayoutField,
)
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector


class DirectBwdWeight(Instance[ConvBwdWeightProblem]):
    """Backward weight for narrow groups, compiled for one layer.

    Tiles of x, with their halo, and of dy are loaded once and serve every tap. A slab of dw stays
    in registers; the blocks' fp32 copies are added in a fixed order.
    """

    op = ConvBwdWeightProblem.op
    kernel = "direct"
    identity = (*WEIGHT_KIND, *HALO_IDENTITY, "atom", "strip", "folded", "wave_channels")
    kind = WEIGHT_KIND

    layout: LayoutField = "NHWGC"
    fp32_weights: Fp32WeightsField = False
    pipeline: PipelineField
    stages: StagesField
    epilogue: GradientEpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    waves: WavesField
    slab_channels: SlabChannelsField
    tile_cells: TileCellsField
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    strip: StripField
    folded: FoldedField = False
    wave_channels: GridField = Field(description="Channels of dy and of x that one wave pairs.")

    @derived
    def main_loop(self) -> HaloLoop:
        pipeline = Pipeline(self.pipeline, self.stages, self.epilogue, self.blocks_per_unit)
        return HaloLoop(pipeline, self.waves, self.slab_channels, self.tile_cells)

    @derived
    def _mma(self) -> DirectMma:
        return DirectMma(self.main_loop, self.atom, self.strip, self.folded)

    @model_validator(mode="after")
    def _instruction_suits(self) -> Self:
        self._mma.validate(self.dtype)
        for name, channels, size in zip("mn", self.wave_channels, self.atom.tile, strict=True):
            require_multiple(f"wave_channels.{name}", channels, of=size, because=str(self.atom))
        return self

    def summary(self) -> str:
        shape = f"{self.wave_channels}/{self.slab_channels}ch {self.strip}/{self.tile_cells}"
        return f"direct {shape} {self.main_loop.pipeline.summary}" + " fold" * self.folded

    def require_target(self, target: Target) -> None:
        self._mma.require_target(target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        def plan(native: ConvProblem) -> ProgramPlan:
            core = self._core(halo_layer(native, split_k), target)
            return plan_halo_gradient(self.kernel, self.main_loop, core, target)

        return plan_weight_gradient(problem, plan, joins_pixels=False)

    def _core(self, layer: Layer, target: Target) -> Core:
        self._mma.require_channels(layer)
        atom, size, (results, sources) = self.atom, self.dtype.bytes, self.wave_channels
        bundle = self._mma.merge(layer, results, layer.sources, layer.results)
        depth, height, _ = layer.axes
        patch, columns = self._mma.patch(layer), bundle.columns

        # A row of dy is in use from the first row of its window to the last, and is read early.
        live_rows = min(ceil_div(height.span(1), height.source_step) + 1, patch.height)
        operands = (live_rows * results + 2 * sources) * atom.k * size * atom.a_repeat // 4
        row_sums = columns.filter * results * sources // atom.wave_size
        others = operands // atom.wave_size + self._address_registers()
        rows = own_rows(self.main_loop, layer, target, row_sums, others)

        shares = depth.filter * height.filter // rows.filter
        bundle_waves = (
            ceil_div(bundle.results, results) * ceil_div(bundle.sources, sources) * shares
        )
        bundles = self._mma.sets_per_slab(bundle, bundle_waves)
        waves = bundles * bundle_waves
        reads = rows.reads(patch.height) * columns.reads(1) * sources + patch.height * results
        products = rows.products(patch.height) * columns.products(1)
        own = members(
            Atom=atom,
            wave_results=results,
            wave_sources=sources,
            by_column=False,
            weight_vector=widest_vector(FP32, layer.sources, atom.c_per_lane),
        )
        return Core(
            layer=bundle.layer,
            parts=(bundle.in_slab(bundles), own),
            groups=bundles * bundle.merged_groups,
            patch=patch,
            rows=rows,
            columns=columns,
            row_turns=1,
            slots=self.waves // waves * atom.k,
            slot_granule=atom.k,
            granule_threads=waves * atom.wave_size,
            source=bundle.source_pixels(bundles, WIDEST_ACCESS_BYTES),
            result=bundle.result_pixels(bundles, WIDEST_ACCESS_BYTES),
            registers=rows.filter * row_sums + others,
            patch_work=Work(
                dtype=self.dtype,
                matrix_flop=2 * products * results * sources * waves,
                matrix_efficiency=matrix_efficiency(atom, target),
                instructions=0 if target.has_matrix_load else 2 * reads * waves,
                shared_bytes=reads * waves * size * (1 if target.has_matrix_load else 2),
            ),
        )

    def _address_registers(self) -> int:
        """Without a read that transposes, a lane locates each of its patches in both boxes."""
        return 0 if self.atom.lanes == "quads" else 3 * self.atom.k_per_lane
