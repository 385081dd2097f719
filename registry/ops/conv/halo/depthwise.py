"""The depthwise kernels of all directions, which use no matrix instruction."""

from dataclasses import dataclass
from math import prod
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.core.planning import members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import Grid, GridField
from ckprof.registry.ops.conv.copies import WEIGHT_KIND, Fp32WeightsField
from ckprof.registry.ops.conv.halo.box import SECTOR_BYTES, Extents, Pixels
from ckprof.registry.ops.conv.halo.gradient import unrolled_rows
from ckprof.registry.ops.conv.halo.instance import (
    HALO_IDENTITY,
    GradientEpilogueField,
    HaloInstance,
)
from ckprof.registry.ops.conv.halo.layer import Layer, Partition
from ckprof.registry.ops.conv.halo.loop import HaloLoop
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
)
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

# Code with more multiply-adds in a row than this outgrows the instruction cache.
_CACHED_PRODUCTS = 1600
_LONG_CODE_COST = 1.25

ThreadChannelsField = Annotated[
    Literal[1, 2, 4], Field(description="Input channels that one thread takes.")
]
PatchField = Annotated[
    GridField, Field(description="The most cells, down and across, that a thread computes at once.")
]
WeightsField = Annotated[
    Literal["registers", "shared"],
    Field(
        description="Where the weights stay. From shared memory a thread takes one row of the "
        "filter at a time, which suits large filters."
    ),
]
_IDENTITY = ("dtype", "layout", *HALO_IDENTITY, "thread_channels", "patch", "weights")


@dataclass(frozen=True)
class _Depthwise:
    """The micro-kernels of `kernels/conv/depthwise.hpp` and `depthwise_gradient.hpp`."""

    loop: HaloLoop
    thread_channels: int
    patch: Grid
    shared_weights: bool = False

    @property
    def summary(self) -> str:
        loop = self.loop
        shape = f"{self.thread_channels}/{loop.slab_channels}ch {self.patch}/{loop.tile_cells}"
        return f"dw {shape} {loop.pipeline.summary}" + " sw" * self.shared_weights

    def validate(self) -> None:
        """Every combination of the fields is a kernel."""

    def require_target(self, target: Target) -> None:
        """Every target has fp32 multiply-adds, which serve tf32 too."""

    def partition(self, layer: Layer, target: Target) -> Partition:
        refuse_unless(layer.problem.c == 1, "needs one input channel per group")
        is_gradient = isinstance(layer.problem, ConvBwdWeightProblem)
        return (self._for_gradient if is_gradient else self._for_activation)(layer, target)

    def _for_activation(self, layer: Layer, target: Target) -> Partition:
        problem, channels = layer.problem, self.thread_channels
        threads = self.loop.waves * target.wave_size
        slab, patch = self._slab(layer, threads), self._patch(layer)
        depth, height, width = layer.axes
        shared = self.shared_weights
        rows = StencilAxis.plain(1, height.source_step) if shared else height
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
        return Partition(
            layer=layer,
            parts=(_Members(self, layer, slab),),
            groups=slab,
            patch=patch,
            rows=rows,
            columns=width,
            row_turns=height.result_step,
            slots=threads // (slab // channels),
            slot_granule=1,
            granule_threads=slab // channels,
            source=self._pixels(slab * layer.sources, width.source_step),
            result=self._pixels(slab * layer.results),
            registers=(held + sums + 2 * layer.sources) * channels,
            patch_work=self._patch_work(
                slab,
                products * depth.filter,
                height.filter // rows.filter,
                reads,
                3 * results + shared * weights,
            ),
            resident_weight_bytes=weight_bytes if shared else 0,
            staged_weight_bytes=0 if shared else weight_bytes,
        )

    def _for_gradient(self, layer: Layer, target: Target) -> Partition:
        channels, k = self.thread_channels, layer.results
        threads = self.loop.waves * target.wave_size
        (depth, height, width), patch = layer.axes, self._patch(layer)
        row_sums = width.filter * k * channels
        live_rows = min(ceil_div(height.span(1), height.source_step), patch.height)
        operands = (patch.width * k + 2) * channels
        rows = unrolled_rows(self.loop, layer, target, row_sums, live_rows * operands)
        filter_parts = depth.filter * height.filter // rows.filter
        slab = self._slab(layer, threads // filter_parts)
        slot_threads = slab // channels * filter_parts
        reads = rows.reads(patch.height) * width.reads(patch.width) + prod(patch) * k
        products = rows.products(patch.height) * width.products(patch.width) * k
        return Partition(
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
            source=self._pixels(slab, width.source_step),
            result=self._pixels(slab * k),
            registers=rows.filter * row_sums + min(live_rows, rows.filter + 1) * operands,
            patch_work=self._patch_work(
                slab, products, filter_parts, reads * filter_parts, 16 * filter_parts
            ),
            rows_side_by_side=rows != height,
        )

    def _patch(self, layer: Layer) -> Extents:
        _, height, width = layer.axes
        across = width.even_patch(ceil_div(self.patch.n, width.source_step) // width.result_step)
        return Extents(1, 1, height.even_patch(self.patch.m), across)

    def _slab(self, layer: Layer, threads: int) -> int:
        """The slab width that loses least to padding, to partly used sectors and to short runs."""
        groups, granule = layer.problem.g, WIDEST_ACCESS_BYTES // self.loop.element.bytes
        refuse_unless(groups % self.thread_channels == 0, "G is not a multiple of the vector width")
        most = min(
            self.loop.slab_channels, threads * self.thread_channels, round_up(groups, granule)
        )
        refuse_unless(most >= granule, "the filter has too many rows for its block")

        def cost(width: int) -> float:
            slabs, size = ceil_div(groups, width), width * self.loop.element.bytes
            return slabs * (size + (SECTOR_BYTES / 2 if size % SECTOR_BYTES else SECTOR_BYTES / 4))

        return min(range(granule, most + 1, granule), key=cost)

    def _pixels(self, channels: int, column_phases: int = 1) -> Pixels:
        return Pixels(channels, channels * self.loop.element.bytes, column_phases=column_phases)

    def _patch_work(self, slab: int, unrolled: int, repeats: int, reads: int, others: int) -> Work:
        """The cost of a patch, in which each group has `unrolled` products `repeats` times over.

        Each group reads and widens `reads` values. `others` are a thread's further instructions.
        """
        channels = self.thread_channels
        instructions = unrolled * repeats + reads + (reads + others) / channels
        stalls = _LONG_CODE_COST if unrolled * channels > _CACHED_PRODUCTS else 1
        return Work(
            instructions=slab * instructions * stalls,
            shared_bytes=slab * reads * max(self.loop.element.bytes, 4 / channels),
        )


class _Members(NamedTuple):
    micro: _Depthwise
    layer: Layer
    slab: int

    def config(self) -> Config:
        micro, layer, problem = self.micro, self.layer, self.layer.problem
        weights = layer.row_weights * problem.k
        return {
            "thread_channels": micro.thread_channels,
            "slab_groups": self.slab,
            "shared_weights": micro.shared_weights,
            "by_column": micro.shared_weights,
            "weight_load_vector": widest_vector(
                problem.dtype, self.slab * weights, problem.g * weights
            ),
            "result_piece": widest_vector(problem.dtype, micro.thread_channels * layer.results),
        }


class DepthwiseBwdData(HaloInstance):
    """Backward data for one input channel per group, compiled for one layer.

    A tile of dy is loaded once with its halo. Each thread computes a patch of a few channels with
    plain fp32 multiply-adds. Groups never mix.
    """

    op = ConvBwdDataProblem.op
    kernel = "depthwise"
    identity = _IDENTITY

    thread_channels: ThreadChannelsField
    patch: PatchField
    weights: WeightsField = "registers"

    @property
    def micro_kernel(self) -> _Depthwise:
        return _Depthwise(
            self.main_loop, self.thread_channels, self.patch, self.weights == "shared"
        )


class DepthwiseFwd(HaloInstance):
    """Forward convolution for one input channel per group, compiled for one layer.

    A tile of x is loaded once with its halo. Each thread computes a patch of a few channels with
    plain fp32 multiply-adds. Groups never mix.
    """

    op = ConvFwdProblem.op
    kernel = "depthwise"
    identity = _IDENTITY

    thread_channels: ThreadChannelsField
    patch: PatchField
    weights: WeightsField = "registers"

    @property
    def micro_kernel(self) -> _Depthwise:
        return _Depthwise(
            self.main_loop, self.thread_channels, self.patch, self.weights == "shared"
        )


class DepthwiseBwdWeight(HaloInstance):
    """Backward weight for one input channel per group, compiled for one layer.

    Tiles of x, with their halo, and of dy are loaded once. Each thread keeps the sums of a few
    channels in registers, for one plane of the filter or, if that is large, one row. The blocks'
    fp32 copies are added in a fixed order. Groups never mix.
    """

    op = ConvBwdWeightProblem.op
    kernel = "depthwise"
    identity = (*WEIGHT_KIND, *HALO_IDENTITY, "thread_channels", "patch")
    kind = WEIGHT_KIND

    fp32_weights: Fp32WeightsField = False
    epilogue: GradientEpilogueField = "shuffle"
    thread_channels: ThreadChannelsField
    patch: PatchField

    @property
    def micro_kernel(self) -> _Depthwise:
        return _Depthwise(self.main_loop, self.thread_channels, self.patch)
