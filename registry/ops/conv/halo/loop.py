"""The main loop of the direct and depthwise kernels; see `kernels/conv/halo.hpp`."""

from dataclasses import dataclass
from itertools import starmap
from math import prod
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import Pipeline
from ckprof.registry.ops.conv.batches import batch_parts, bytes_of
from ckprof.registry.ops.conv.halo.layer import Layer, Partition
from ckprof.registry.ops.conv.halo.tiling import Buffering, Tiling, best_tiling

_ADDRESS_REGISTERS = 28
_MOST_REGISTERS = 256
# Forward and backward data end their shared memory with the vote of `tile/nan_repair.hpp`.
_VOTE_BYTES = 16
# The cost model counts this many waves of each SIMD as waiting.
_STALLED_WAVES = 0.2


class HaloLaunch(NamedTuple):
    """The launch for one part of the batch, without the members that depend on the direction."""

    pipeline: Pipeline
    tiling: Tiling
    tensors: dict[str, Buffer]
    images: int
    tiles: int
    slabs: int
    blocks_per_slab: int
    threads: int
    reads_ahead: bool
    work: Work

    def config(self) -> Config:
        return {
            "slabs": self.slabs,
            "images": Runtime(self.images),
            "tiles": Runtime(self.tiles),
            "reads_ahead": self.reads_ahead,
        }

    def plan(self, entry: str, own: Part, shared_bytes: int) -> LaunchPlan:
        blocks, per_unit = self.slabs * self.blocks_per_slab, self.pipeline.blocks_per_unit
        shape = blocks, self.threads, shared_bytes, per_unit
        parts = self.pipeline, self.tiling, self, own
        return LaunchPlan(f"conv/{entry}.hpp", entry, parts, *shape, self.work)


class _Activation(NamedTuple):
    """The members of the config that only forward convolution and backward data have."""

    layer: Layer
    tensors: dict[str, Buffer]
    weights_address: int
    vote_address: int
    stages_weights: bool

    def config(self) -> Config:
        source, result = ("dy", "dx") if self.layer.transposed else ("x", "y")
        return {
            "w": self.tensors["w"],
            "bias": self.tensors.get("bias"),
            "fusion": self.layer.problem.fused.config,
            "weights_address": self.weights_address,
            "vote_address": self.vote_address,
            "stages_weights": self.stages_weights,
            "source_tensor": self.tensors[source],
            "result_tensor": self.tensors[result],
        }


@dataclass(frozen=True)
class HaloLoop:
    """The limits within which a block's slab and tiles are fitted to a layer."""

    pipeline: Pipeline
    element: DType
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

    def plan_activation(self, entry: str, partition: Partition, target: Target) -> ProgramPlan:
        """Plan forward convolution or backward data."""
        shuffles = self.pipeline.epilogue == "shuffle"
        tiling = self.tiling(partition, target, "staged" if shuffles else "stored")
        # Weights on their way to registers borrow the stage that is filled last.
        last_stage = (self.pipeline.stages - 1) * tiling.stage_bytes
        address = tiling.shared_bytes if partition.resident_weight_bytes else last_stage
        end = address + partition.resident_weight_bytes + partition.staged_weight_bytes
        fits = end <= self._shared_room(target)
        refuse_unless(fits or partition.can_gather, "the weights do not fit in shared memory")
        vote_address = round_up(max(tiling.shared_bytes, end if fits else 0), _VOTE_BYTES)
        stages_weights = fits and partition.staged_weight_bytes > 0
        plans = []
        for launch in self.launches(tiling, target):
            own = _Activation(
                partition.layer, launch.tensors, address, vote_address, stages_weights
            )
            plans.append(launch.plan(entry, own, vote_address + _VOTE_BYTES))
        return ProgramPlan(tuple(plans))

    def spare_registers(self, target: Target, threads: int) -> int:
        """The registers that remain for the micro-kernel and for a prefetched tile."""
        budget = target.register_budget(threads, self.pipeline.blocks_per_unit)
        return min(budget, _MOST_REGISTERS) - _ADDRESS_REGISTERS

    def _require_registers(self, registers: int, target: Target, threads: int) -> None:
        spare = self.spare_registers(target, threads)
        refuse_unless(registers <= spare, "weights and sums do not fit in registers")

    def tiling(
        self, partition: Partition, target: Target, results: Literal["stored", "staged", "loaded"]
    ) -> Tiling:
        # No tile has fewer threads than this, so a refusal here saves the search for a tile.
        self._require_registers(partition.registers, target, partition.granule_threads)
        room_bytes = self._shared_room(target) - partition.resident_weight_bytes
        buffering = Buffering(results, self.pipeline.stages, room_bytes, 4 * target.shared_banks)
        most_cells = self.tile_cells // partition.layer.axes[1].source_step

        def accepts(tiling: Tiling) -> bool:
            """The squares of a channels-first box take so many registers that they limit it."""
            if not partition.layer.problem.has_channels_first:
                return True
            threads = _threads(tiling, target)
            return self._registers(tiling, threads) <= self.spare_registers(target, threads)

        return best_tiling(partition, buffering, most_cells, accepts)

    def _registers(self, tiling: Tiling, threads: int) -> int:
        held = () if self.pipeline.is_async else tiling.loaded
        return tiling.partition.registers + sum(box.held_registers(threads) for box in held)

    def launches(self, tiling: Tiling, target: Target) -> list[HaloLaunch]:
        partition, problem = tiling.partition, tiling.partition.layer.problem
        threads = _threads(tiling, target)
        for box in tiling.loaded:
            self.pipeline.require_copy_width(target, box.piece * problem.dtype.bytes)
        registers = self._registers(tiling, threads)
        self._require_registers(registers, target, threads)
        # NVIDIA's assembler moves reads ahead by itself.
        ahead = partition.read_ahead_registers * (target.vendor == "amd")
        reads_ahead = 0 < ahead <= self.spare_registers(target, threads) - registers
        registers += ahead * reads_ahead

        slabs = ceil_div(problem.g, partition.groups)
        simd_waves = threads * self.pipeline.blocks_per_unit / target.wave_size / target.simds
        # With few waves, a SIMD has nothing to issue while they wait.
        busy = simd_waves / (simd_waves + _STALLED_WAVES)
        resident = target.card.compute_units * self.pipeline.blocks_per_unit

        def launch(images: int, tensors: dict[str, Buffer]) -> HaloLaunch:
            tiles = ceil_div(images, tiling.tile.images) * prod(tiling.counts)
            blocks = min(tiles, max(resident // slabs, 1))
            work = tiling.work(tiles * slabs)._replace(
                memory_bytes=bytes_of(tensors),
                registers=registers + _ADDRESS_REGISTERS,
                round_trips=2 + ceil_div(tiles, blocks) / max(self.pipeline.stages - 1, 1),
                utilisation=tiles / round_up(tiles, blocks) * busy,
            )
            counts = images, tiles, slabs, blocks, threads
            return HaloLaunch(self.pipeline, tiling, tensors, *counts, reads_ahead, work)

        return list(starmap(launch, batch_parts(problem)))


def _threads(tiling: Tiling, target: Target) -> int:
    lanes = tiling.slots // tiling.partition.slot_granule * tiling.partition.granule_threads
    return round_up(lanes, target.wave_size)
