"""The depthwise families, which use no matrix instruction."""

from dataclasses import dataclass
from math import prod
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32, TF32, DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import (
    BlocksPerUnitField,
    EpilogueField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.model import Grid, GridField, derived
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    plan_weight_gradient,
)
from ckprof.registry.ops.conv.halo.gradient import (
    GradientEpilogueField,
    own_rows,
    plan_halo_gradient,
)
from ckprof.registry.ops.conv.halo.layer import (
    SECTOR_BYTES,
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
from ckprof.registry.ops.conv.halo.stencil import Sweep
from ckprof.registry.ops.conv.halo.tiling import Extents, Pixels
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
    LayoutField,
)
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

# Code with more multiply-adds in a row than this outgrows the instruction cache.
_CACHED_PRODUCTS = 1600
_LONG_CODE_COST = 1.25

ThreadChannelsField = Annotated[
    Literal[1, 2, 4], Field(description="Input channels that one thread takes.")
]
PatchField = Annotated[
    GridField, Field(description="The most cells, down and across, that a thread takes at once.")
]


@dataclass(frozen=True)
class _Threads:
    """How a depthwise kernel deals the channels and cells of a tile out to its threads."""

    loop: HaloLoop
    dtype: DType
    thread_channels: int
    patch: Grid

    @property
    def summary(self) -> str:
        loop = self.loop
        shape = f"{self.thread_channels}/{loop.slab_channels}ch {self.patch}/{loop.tile_cells}"
        return f"dw {shape} {loop.pipeline.summary}"

    def require_target(self, target: Target) -> None:
        refuse_unless(self.dtype != TF32, "tf32 is a type of the matrix unit; use fp32")
        self.loop.require_target(target)

    def patch_of(self, layer: Layer) -> Extents:
        _, height, width = layer.axes
        across = width.even_patch(ceil_div(self.patch.n, width.source_step) // width.result_step)
        return Extents(1, 1, height.even_patch(self.patch.m), across)

    def slab(self, layer: Layer, threads: int) -> int:
        """The width that wastes least: on padding, on sectors used in part, and on being narrow."""
        groups, granule = layer.problem.g, WIDEST_ACCESS_BYTES // self.dtype.bytes
        refuse_unless(groups % self.thread_channels == 0, "G is not a multiple of the vector width")
        most = min(
            self.loop.slab_channels, threads * self.thread_channels, round_up(groups, granule)
        )
        refuse_unless(most >= granule, "the filter has too many rows for its block")

        def cost(width: int) -> float:
            slabs, size = ceil_div(groups, width), width * self.dtype.bytes
            return slabs * (size + (SECTOR_BYTES / 2 if size % SECTOR_BYTES else SECTOR_BYTES / 4))

        return min(range(granule, most + 1, granule), key=cost)

    def pixels(self, channels: int, column_phases: int = 1) -> Pixels:
        return Pixels(channels, channels * self.dtype.bytes, column_phases=column_phases)

    def patch_work(self, slab: int, unrolled: int, repeats: int, reads: int, others: int) -> Work:
        """One group has `unrolled` products `repeats` times over, and `reads` values to fetch and
        widen. `others` are further instructions of a thread.
        """
        channels = self.thread_channels
        instructions = unrolled * repeats + reads + (reads + others) / channels
        stalls = _LONG_CODE_COST if unrolled * channels > _CACHED_PRODUCTS else 1
        return Work(
            instructions=slab * instructions * stalls,
            shared_bytes=slab * reads * max(self.dtype.bytes, 4 / channels),
        )


class _Depthwise(Instance[ConvProblem]):
    """Forward and backward data are one kernel, which reads the weights either way round."""

    kernel = "depthwise"
    identity = ("dtype", "layout", *HALO_IDENTITY, "thread_channels", "patch", "weights")
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    pipeline: PipelineField
    stages: StagesField
    epilogue: EpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    waves: WavesField
    slab_channels: SlabChannelsField
    tile_cells: TileCellsField
    thread_channels: ThreadChannelsField
    patch: PatchField
    weights: Literal["registers", "shared"] = Field(
        default="registers",
        description="Where the weights stay. From shared memory a thread takes one row of the "
        "filter at a time, which suits large filters.",
    )

    @derived
    def main_loop(self) -> HaloLoop:
        pipeline = Pipeline(self.pipeline, self.stages, self.epilogue, self.blocks_per_unit)
        return HaloLoop(pipeline, self.waves, self.slab_channels, self.tile_cells)

    @derived
    def _threads(self) -> _Threads:
        return _Threads(self.main_loop, self.dtype, self.thread_channels, self.patch)

    @model_validator(mode="after")
    def _pipeline_is_valid(self) -> Self:
        self.main_loop.pipeline.validate()
        return self

    def summary(self) -> str:
        return self._threads.summary + " sw" * (self.weights == "shared")

    def require_target(self, target: Target) -> None:
        self._threads.require_target(target)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        def plan(native: ConvProblem) -> ProgramPlan:
            core = self._core(halo_layer(native, split_k), target)
            return self.main_loop.plan_activation(self.kernel, core, target)

        return plan_in_nhwgc(problem, plan, joins_pixels=False)

    def _core(self, layer: Layer, target: Target) -> Core:
        refuse_unless(layer.problem.c == 1, "needs one input channel per group")
        problem, channels, threads = (
            layer.problem,
            self.thread_channels,
            self.waves * target.wave_size,
        )
        slab, patch = self._threads.slab(layer, threads), self._threads.patch_of(layer)
        depth, height, width = layer.axes
        shared = self.weights == "shared"
        rows = Sweep.plain(1, height.source_step) if shared else height
        row_reads = (
            height.filter * patch.height
            if shared
            else height.reads(patch.height, height.result_step)
        )
        reads = depth.filter * row_reads * width.reads(patch.width) * layer.sources
        weights = layer.row_weights * problem.k
        held = min(width.filter, patch.width + 2) * problem.k if shared else weights
        sums = prod(patch) * width.result_step * layer.results
        results = sums * depth.result_step * height.result_step
        products = rows.products(patch.height) * width.products(patch.width) * problem.k
        weight_bytes = slab * weights * FP32.bytes
        own = members(
            thread_channels=channels,
            slab_groups=slab,
            shared_weights=shared,
            by_column=shared,
            run_vector=widest_vector(self.dtype, slab * weights, problem.g * weights),
            result_piece=widest_vector(self.dtype, channels * layer.results),
        )
        return Core(
            layer=layer,
            parts=(own,),
            groups=slab,
            patch=patch,
            rows=rows,
            columns=width,
            row_turns=height.result_step,
            slots=threads // (slab // channels),
            slot_granule=1,
            granule_threads=slab // channels,
            source=self._threads.pixels(slab * layer.sources, width.source_step),
            result=self._threads.pixels(slab * layer.results),
            registers=(held + sums + 2 * layer.sources) * channels,
            patch_work=self._threads.patch_work(
                slab,
                products * depth.filter,
                height.filter // rows.filter,
                reads,
                3 * results + shared * weights,
            ),
            kept_bytes=weight_bytes if shared else 0,
            passing_bytes=0 if shared else weight_bytes,
        )


class DepthwiseBwdData(_Depthwise):
    """Backward data for one input channel per group, compiled for one layer.

    A tile of dy is loaded once with its halo. Each thread computes a patch of a few channels with
    plain fp32 multiply-adds. Groups never mix.
    """

    op = ConvBwdDataProblem.op


class DepthwiseFwd(_Depthwise):
    """Forward convolution for one input channel per group, compiled for one layer.

    A tile of x is loaded once with its halo. Each thread computes a patch of a few channels with
    plain fp32 multiply-adds. Groups never mix.
    """

    op = ConvFwdProblem.op


class DepthwiseBwdWeight(Instance[ConvBwdWeightProblem]):
    """Backward weight for one input channel per group, compiled for one layer.

    Tiles of x, with their halo, and of dy are loaded once. Each thread keeps the sums of a few
    channels in registers, for one plane of the filter or, if that is large, one row. The blocks'
    fp32 copies are added in a fixed order. Groups never mix.
    """

    op = ConvBwdWeightProblem.op
    kernel = "depthwise"
    identity = (*WEIGHT_KIND, *HALO_IDENTITY, "thread_channels", "patch")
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
    thread_channels: ThreadChannelsField
    patch: PatchField

    @derived
    def main_loop(self) -> HaloLoop:
        pipeline = Pipeline(self.pipeline, self.stages, self.epilogue, self.blocks_per_unit)
        return HaloLoop(pipeline, self.waves, self.slab_channels, self.tile_cells)

    @derived
    def _threads(self) -> _Threads:
        return _Threads(self.main_loop, self.dtype, self.thread_channels, self.patch)

    @model_validator(mode="after")
    def _pipeline_is_valid(self) -> Self:
        self.main_loop.pipeline.validate()
        return self

    def summary(self) -> str:
        return self._threads.summary

    def require_target(self, target: Target) -> None:
        self._threads.require_target(target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        def plan(native: ConvProblem) -> ProgramPlan:
            core = self._core(halo_layer(native, split_k), target)
            return plan_halo_gradient(self.kernel, self.main_loop, core, target)

        return plan_weight_gradient(problem, plan, joins_pixels=False)

    def _core(self, layer: Layer, target: Target) -> Core:
        refuse_unless(layer.problem.c == 1, "needs one input channel per group")
        channels, k, threads = self.thread_channels, layer.results, self.waves * target.wave_size
        (depth, height, width), patch = layer.axes, self._threads.patch_of(layer)
        row_sums = width.filter * k * channels
        live_rows = min(ceil_div(height.span(1), height.source_step), patch.height)
        operands = (patch.width * k + 2) * channels
        rows = own_rows(self.main_loop, layer, target, row_sums, live_rows * operands)
        shares = depth.filter * height.filter // rows.filter
        slab = self._threads.slab(layer, threads // shares)
        slot_threads = slab // channels * shares
        reads = rows.reads(patch.height) * width.reads(patch.width) + prod(patch) * k
        products = rows.products(patch.height) * width.products(patch.width) * k
        return Core(
            layer=layer,
            parts=(members(thread_channels=channels, slab_groups=slab, by_column=False),),
            groups=slab,
            patch=patch,
            rows=rows,
            columns=width,
            row_turns=1,
            slots=threads // slot_threads,
            slot_granule=1,
            granule_threads=slot_threads,
            source=self._threads.pixels(slab, width.source_step),
            result=self._threads.pixels(slab * k),
            registers=rows.filter * row_sums + min(live_rows, rows.filter + 1) * operands,
            patch_work=self._threads.patch_work(
                slab, products, shares, reads * shares, 16 * shares
            ),
            rows_side_by_side=rows != height,
        )
