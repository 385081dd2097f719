"""The direct family of forward and backward data, for narrow groups and for stems."""

from math import prod
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import ATOMS, Atom, AtomField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
)
from ckprof.registry.mainloops.pipeline import (
    BlocksPerUnitField,
    EpilogueField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.conv.halo.direct_mma import (
    DirectMma,
    FoldedField,
    StripField,
    pixel_read_bytes,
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
from ckprof.registry.ops.conv.halo.tiling import spread_pixels
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvFwdProblem,
    ConvProblem,
    LayoutField,
)
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

_MOST_UNROLLED_PRODUCTS = 2000
# Up to this many sums a lane, the phases down the image share their reads instead of taking turns.
_FEW_SUMS = 64
# With the direct epilogue, compiled kernels take about this many more registers for each store of a
# further stride phase, and for each tap beyond 3x3.
_CROWDING_REGISTERS = 4


class _Direct(Instance[ConvProblem]):
    """Forward and backward data are one kernel, which reads the weights either way round."""

    kernel = "direct"
    identity = (
        "dtype", "layout", *HALO_IDENTITY, "atom", "strip", "folded", "wave_channels", "weights",
    )  # fmt: skip
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    pipeline: PipelineField
    stages: StagesField
    epilogue: EpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    waves: WavesField
    slab_channels: SlabChannelsField
    tile_cells: TileCellsField
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    strip: StripField
    folded: FoldedField = False
    wave_channels: int = Field(
        ge=4, le=128, description="Result channels that one wave computes and holds the weights of."
    )
    weights: Literal["registers", "shared"] = Field(
        default="registers",
        description="Where the weights stay. Shared memory holds more, but each strip reads them.",
    )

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
        columns = self.atom.tile[1]
        require_multiple("wave_channels", self.wave_channels, of=columns, because=str(self.atom))
        return self

    def summary(self) -> str:
        shape = f"{self.wave_channels}/{self.slab_channels}ch {self.strip}/{self.tile_cells}"
        notes = " sw" * (self.weights == "shared") + " fold" * self.folded
        return f"direct {shape} {self.main_loop.pipeline.summary}{notes}"

    def require_target(self, target: Target) -> None:
        self._mma.require_target(target)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        def plan(native: ConvProblem) -> ProgramPlan:
            core = self._core(halo_layer(native, split_k), target)
            return self.main_loop.plan_activation(self.kernel, core, target)

        return plan_in_nhwgc(problem, plan, joins_pixels=False)

    def _core(self, layer: Layer, target: Target) -> Core:
        self._mma.require_channels(layer)
        problem, atom, size = layer.problem, self.atom, self.dtype.bytes
        folds_results = self.folded and layer.transposed
        refuse_unless(not folds_results or self.epilogue == "shuffle", "folding dx needs shuffle")
        bundle = self._mma.merge(layer, self.wave_channels, layer.sources)
        bundle_waves = ceil_div(bundle.results, self.wave_channels)
        bundles = self._mma.sets_per_slab(bundle, bundle_waves)
        channel_waves = bundles * bundle_waves

        depth, height, _ = layer.axes
        patch, (rows, columns) = self._mma.patch(layer), atom.tile
        whole, rest = divmod(bundle.sources, atom.k)
        tail = self._tail_atom(rest, target)
        reduced = whole * atom.k + (tail.k if rest else 0)
        taps = depth.filter * height.filter * bundle.columns.filter
        repeats = self.wave_channels // columns
        refuse_unless(
            taps * ceil_div(reduced, atom.k) * repeats * patch.height <= _MOST_UNROLLED_PRODUCTS,
            "too many products to unroll",
        )

        # These count the elements of one wave.
        weights = taps * reduced * self.wave_channels
        sums = patch.height * bundle.columns.result_step * rows * self.wave_channels
        shared = self.weights == "shared"
        together = shared and sums * height.result_step <= _FEW_SUMS * atom.wave_size
        turns = 1 if together else height.result_step
        sums *= height.result_step // turns
        held = (
            height.filter * bundle.columns.result_step * atom.k * self.wave_channels
            if shared
            else weights
        )
        operands = (held + 3 * rows * atom.k) * size * atom.a_repeat // 4

        reads = depth.filter * height.reads(patch.height, turns) * bundle.columns.reads(1) * reduced
        lane_channels = repeats * atom.c_per_lane
        whole_results = bundle.results if folds_results else problem.g * layer.results
        neighbours = widest_vector(
            self.dtype, problem.c, repeats if layer.transposed else problem.c
        )
        groups = bundles * bundle.merged_groups
        row_bytes = spread_pixels(layer.row_weights * size, WIDEST_ACCESS_BYTES)
        products = height.products(patch.height) * weights // height.filter
        phases = prod(axis.result_step for axis in layer.axes)
        further_taps = max(height.filter * bundle.columns.filter - 9, 0)
        crowding = ((phases - 1) * patch.height + further_taps) * (self.epilogue == "direct")
        own = members(
            Atom=atom,
            TailAtom=tail,
            wave_channels=self.wave_channels,
            shared_weights=shared,
            by_column=shared,
            weight_vector=neighbours,
            run_vector=widest_vector(self.dtype, layer.row_weights),
            passing_row_bytes=row_bytes,
            result_piece=widest_vector(self.dtype, lane_channels, bundle.results, whole_results),
        )
        return Core(
            layer=bundle.layer,
            parts=(bundle.in_slab(bundles), own),
            groups=groups,
            patch=patch,
            rows=height,
            columns=bundle.columns,
            row_turns=turns,
            slots=self.waves // channel_waves * rows,
            slot_granule=rows,
            granule_threads=channel_waves * atom.wave_size,
            source=bundle.source_pixels(
                bundles, pixel_read_bytes(atom if whole else tail, self.dtype, target)
            ),
            result=bundle.result_pixels(bundles, self.wave_channels * size),
            registers=(operands + sums) // atom.wave_size + _CROWDING_REGISTERS * crowding,
            patch_work=Work(
                dtype=self.dtype,
                matrix_flop=2 * products * channel_waves,
                matrix_efficiency=matrix_efficiency(atom, target),
                instructions=2 * phases * patch.height * groups * layer.results,
                shared_bytes=(reads + shared * weights / rows) * channel_waves * size,
            ),
            kept_bytes=shared * weights * channel_waves * size * atom.a_repeat,
            passing_bytes=0 if shared else groups * problem.k * row_bytes,
            can_gather=not shared,
        )

    @cached
    def _tail_atom(self, remainder: int, target: Target) -> Atom:
        """The shallowest instruction with the same result layout that covers `remainder`."""
        kin = (ATOMS[name] for name in target.atoms)
        suitable = (
            atom
            for atom in kin
            if atom.tile == self.atom.tile
            and atom.group_waves == 1
            and self.dtype in atom.dtypes
            and atom.k >= remainder
        )
        return min(suitable, key=lambda atom: atom.k)


class DirectBwdData(_Direct):
    """Backward data for narrow groups, compiled for one layer.

    A tile of dy is loaded once with its halo, each tap is a constant offset into it, and the
    weights stay in the block. Groups too narrow for the matrix instruction are merged.
    """

    op = ConvBwdDataProblem.op


class DirectFwd(_Direct):
    """Forward convolution for narrow groups, compiled for one layer.

    A tile of x is loaded once with its halo, each tap is a constant offset into it, and the
    weights stay in the block. Groups too narrow for the matrix instruction are merged.
    """

    op = ConvFwdProblem.op
