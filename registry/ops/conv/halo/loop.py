"""The main loop of the direct and depthwise kernels, `kernels/conv/halo_tiles.hpp`.

A block owns a slab of channels, and streams tiles of the image with their halo. The kernel is
compiled for one layer. Its `Core` says how its arithmetic is laid over that layer.
"""

from dataclasses import dataclass
from itertools import starmap
from math import prod
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan, members
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import (
    PIPELINE_IDENTITY,
    Pipeline,
)
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.batches import batch_parts, bytes_of
from ckprof.registry.ops.conv.halo.layer import (
    Box,
    Core,
    Layer,
    boxes_of,
    layer_config,
    layer_of,
    work_of,
)
from ckprof.registry.ops.conv.halo.tiling import Demands, Tiling, best_tiling
from ckprof.registry.ops.conv.problem import (
    ConvProblem,
)

# Phases, taps and the halo are unrolled; these keep the code, and the compiler's time, small.
_MOST_PHASES = 16
_MOST_HALO = 32
_ADDRESS_REGISTERS = 28
_MOST_REGISTERS = 256
# Forward and backward data end their shared memory with the vote of `tile/nan_repair.hpp`.
_VOTE_BYTES = 16
# The cost model counts this many waves of each SIMD as waiting.
_STALLED_WAVES = 0.2

HALO_IDENTITY = (*PIPELINE_IDENTITY, "waves", "slab_channels", "tile_cells")
WavesField = Annotated[int, Field(ge=1, le=16, description="The most waves in a block.")]
SlabChannelsField = Annotated[
    int,
    Field(
        ge=8, le=1024, description="The most channels in a block: of dx backward, else of y or dy."
    ),
]
TileCellsField = Annotated[
    int,
    Field(
        ge=1,
        le=4096,
        description="The most cells in a tile. A cell is one position of y or dy. Where x is "
        "read, this is divided by the stride down the image, as is the patch.",
    ),
]


class Stream(NamedTuple):
    """The launch for one part of the batch, as far as all directions agree on it."""

    pipeline: Pipeline
    core: Core
    tiling: Tiling
    boxes: tuple[Box, Box]
    tensors: dict[str, Buffer]
    images: int
    tiles: int
    slabs: int
    blocks_per_slab: int
    threads: int
    work: Work

    def config(self) -> Config:
        return {
            **self.pipeline.config(),
            **layer_config(self.core, self.tiling, self.boxes),
            "slabs": self.slabs,
            "images": Runtime(self.images),
            "tiles": Runtime(self.tiles),
        }

    def launch(self, entry: str, tensors: Part, shared_bytes: int) -> LaunchPlan:
        blocks, per_unit = self.slabs * self.blocks_per_slab, self.pipeline.blocks_per_unit
        shape = blocks, self.threads, shared_bytes, per_unit
        return LaunchPlan(f"conv/{entry}.hpp", entry, (self, tensors), *shape, self.work)


@dataclass(frozen=True)
class HaloLoop:
    """The bounds within which a block's slab and tiles are fitted to a layer."""

    pipeline: Pipeline
    waves: int
    slab_channels: int
    tile_cells: int

    def require_target(self, target: Target) -> None:
        refuse_unless(
            not self.pipeline.is_async or target.vendor == "nvidia",
            "direct-to-LDS cannot fill the padded tiles of the direct kernels",
        )

    def shared_budget(self, target: Target) -> int:
        return target.shared_budget(self.pipeline.blocks_per_unit)

    def _shared_room(self, target: Target) -> int:
        """The bytes of shared memory that are left for tiles and weights."""
        return (self.shared_budget(target) // _VOTE_BYTES - 1) * _VOTE_BYTES

    def plan_activation(self, entry: str, core: Core, target: Target) -> ProgramPlan:
        """Plan forward convolution or backward data."""
        problem, shuffles = core.layer.problem, self.pipeline.epilogue == "shuffle"
        tiling = self.tiling(core, target, "staged" if shuffles else "stored")
        # Passing weights borrow the stage that is filled last.
        address = (
            tiling.shared_bytes
            if core.kept_bytes
            else (self.pipeline.stages - 1) * tiling.stage_bytes
        )
        end = address + core.kept_bytes + core.passing_bytes
        fits = end <= self._shared_room(target)
        refuse_unless(fits or core.can_gather, "the weights do not fit in shared memory")
        vote_address = round_up(max(tiling.shared_bytes, end if fits else 0), _VOTE_BYTES)
        shared_bytes = vote_address + _VOTE_BYTES
        source, result = ("dy", "dx") if core.layer.transposed else ("x", "y")

        def launch(stream: Stream) -> LaunchPlan:
            tensors = stream.tensors
            own = members(
                **{name: tensors[name] for name in ("w", "bias") if name in tensors},
                fusion=problem.fused.config,
                weights_address=address,
                vote_address=vote_address,
                passes_weights=fits and core.passing_bytes > 0,
                source_tensor=tensors[source],
                result_tensor=tensors[result],
            )
            return stream.launch(entry, own, shared_bytes)

        return ProgramPlan(tuple(map(launch, self.streams(core, tiling, target))))

    def spare_registers(self, target: Target, threads: int) -> int:
        """For a core, and for the tiles that wait in registers."""
        budget = target.register_budget(threads, self.pipeline.blocks_per_unit)
        return min(budget, _MOST_REGISTERS) - _ADDRESS_REGISTERS

    def _require_registers(self, registers: int, target: Target, threads: int) -> None:
        spare = self.spare_registers(target, threads)
        refuse_unless(registers <= spare, "weights and sums do not fit in registers")

    def tiling(
        self, core: Core, target: Target, results: Literal["stored", "staged", "loaded"]
    ) -> Tiling:
        # No tile has fewer threads, so this spares the search for one.
        self._require_registers(core.registers, target, core.granule_threads)
        tiling = best_tiling(
            Demands(
                axes=core.layer.axes,
                patch=core.patch,
                slots=core.slots,
                slot_granule=core.slot_granule,
                most_cells=self.tile_cells // core.layer.axes[1].source_step,
                source=core.source,
                result=core.result,
                results=results,
                rows_side_by_side=core.rows_side_by_side,
                stages=self.pipeline.stages,
                shared_bytes=self._shared_room(target) - core.kept_bytes,
                bank_row_bytes=4 * target.shared_banks,
            )
        )
        if tiling is None:
            raise UnsupportedError("no tile with its halo fits in shared memory")
        return tiling

    def streams(self, core: Core, tiling: Tiling, target: Target) -> list[Stream]:
        problem = core.layer.problem
        lanes = tiling.slots // core.slot_granule * core.granule_threads
        threads = round_up(lanes, target.wave_size)
        boxes = boxes_of(core, tiling)
        loaded = boxes[: 1 + (tiling.demands.results == "loaded")]
        for box in loaded:
            self.pipeline.require_copy_width(target, box.piece * problem.dtype.bytes)
        registers = core.registers
        if not self.pipeline.is_async:
            registers += sum(box.held_registers(threads) for box in loaded)
        self._require_registers(registers, target, threads)

        slabs = ceil_div(problem.g, core.groups)
        simd_waves = threads * self.pipeline.blocks_per_unit / target.wave_size / target.simds
        # With few waves, a SIMD has nothing to issue while they wait.
        busy = simd_waves / (simd_waves + _STALLED_WAVES)
        resident = target.card.compute_units * self.pipeline.blocks_per_unit

        def stream(images: int, tensors: dict[str, Buffer]) -> Stream:
            tiles = ceil_div(images, tiling.tile.images) * prod(tiling.counts)
            blocks = min(tiles, max(resident // slabs, 1))
            work = work_of(core, tiling, boxes, tiles * slabs)._replace(
                memory_bytes=bytes_of(tensors),
                registers=registers + _ADDRESS_REGISTERS,
                round_trips=2 + ceil_div(tiles, blocks) / max(self.pipeline.stages - 1, 1),
                utilisation=tiles / round_up(tiles, blocks) * busy,
            )
            counts = images, tiles, slabs, blocks, threads
            return Stream(self.pipeline, core, tiling, boxes, tensors, *counts, work)

        return list(starmap(stream, batch_parts(problem)))


def halo_layer(problem: ConvProblem, split_k: int) -> Layer:
    """The layer, if a kernel that unrolls its taps and stride phases can take it."""
    refuse_unless(split_k == 1, "the direct kernels do not split K")
    return _unrollable_layer(problem)


@cached
def _unrollable_layer(problem: ConvProblem) -> Layer:
    layer = layer_of(problem)
    refuse_unless(prod(problem.strides) <= _MOST_PHASES, "too many stride phases to unroll")
    refuse_unless(max(axis.halo for axis in layer.axes) <= _MOST_HALO, "the halo is too wide")
    return layer


def even_share(count: int, most: int) -> int:
    """The smallest share that needs no more parts than shares of `most` do."""
    return ceil_div(count, ceil_div(count, most))
