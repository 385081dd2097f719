"""What the direct and depthwise families share, in every direction: a block owns a slab of
channels and streams tiles with their halo (`kernels/conv/halo_tiles.hpp`).
"""

from abc import abstractmethod
from itertools import starmap
from math import prod
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.conv.halo_layer import Core, Layer, boxes_of, layer_config, layer_of, work_of
from ckprof.registry.conv.instance import batch_parts, bytes_of
from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.conv.tiling import Demands, Tiling, best_tiling
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.launch import Buffer, Config, Deferred, Launch, Program, Runtime, Work
from ckprof.registry.model import remembered
from ckprof.registry.pipelined import Pipelined
from ckprof.registry.targets import Target

# Phases, taps and the halo are unrolled; these keep the code, and the compiler's time, small.
_MOST_PHASES = 16
_MOST_HALO = 32
_ADDRESS_REGISTERS = 28
_MOST_REGISTERS = 256
# Forward and backward data end their shared memory with the vote of `tile/nan_repair.hpp`.
_VOTE_BYTES = 16
# Of the cost model.
_STALLED_WAVES = 0.2


class Stream(NamedTuple):
    """The launch for one part of the batch, as far as all directions agree on it."""

    config: Config
    tensors: dict[str, Buffer]
    slabs: int
    blocks_per_slab: int
    threads: int
    work: Work


class Halo(Pipelined):
    """The parameters of a kernel that is compiled for one layer and streams its tiles."""

    kernel: ClassVar[str]
    joins_pixels: ClassVar[bool] = False

    waves: int = Field(ge=1, le=16, description="The most waves in a block.")
    slab_channels: int = Field(
        ge=8, le=1024, description="The most channels in a block: of dx backward, else of y or dy."
    )
    tile_cells: int = Field(
        ge=1,
        le=4096,
        description="The most cells in a tile. A cell is one position of y or dy. Where x is "
        "read, this is divided by the stride down the image, as is the patch.",
    )

    @abstractmethod
    def _require_channels(self, layer: Layer) -> None:
        """What rules out most layers, and takes no planning."""

    @abstractmethod
    def _core(self, layer: Layer, target: Target) -> Core: ...

    def require_target(self, target: Target) -> None:
        refuse_unless(
            self.pipeline != "async" or target.vendor == "nvidia",
            "direct-to-LDS cannot fill the padded tiles of the direct kernels",
        )

    def split_choices(self, problem: ConvProblem, target: Target) -> tuple[int, ...]:
        return (1,)

    def _program(self, problem: ConvProblem, target: Target, split_k: int) -> Program:
        """Forward and backward data."""
        results: Literal["staged", "stored"] = "staged" if self.epilogue == "shuffle" else "stored"
        core, tiling = self._plan(problem, target, split_k, results)
        # Passing weights borrow the stage that is filled last.
        address = tiling.shared_bytes if core.kept_bytes else (self.stages - 1) * tiling.stage_bytes
        end = address + core.kept_bytes + core.passing_bytes
        fits = end <= self._shared_room(target)
        refuse_unless(fits or core.can_gather, "the weights do not fit in shared memory")
        vote_address = round_up(max(tiling.shared_bytes, end if fits else 0), _VOTE_BYTES)
        shared_bytes = vote_address + _VOTE_BYTES
        source, result = ("dy", "dx") if core.layer.transposed else ("x", "y")

        def launch(stream: Stream) -> Launch:
            tensors = stream.tensors
            config = Deferred(
                lambda: {
                    **stream.config,
                    **{name: tensors[name] for name in ("w", "bias") if name in tensors},
                    "fusion": problem.fused.config,
                    "weights_address": address,
                    "vote_address": vote_address,
                    "passes_weights": fits and core.passing_bytes > 0,
                    "source_tensor": tensors[source],
                    "result_tensor": tensors[result],
                }
            )
            return self._launch(self.kernel, stream, config, shared_bytes, stream.work)

        return Program(tuple(map(launch, self._streams(core, tiling, target))))

    def _launch(
        self, entry: str, stream: Stream, config: Config, shared_bytes: int, work: Work
    ) -> Launch:
        shape = stream.slabs * stream.blocks_per_slab, stream.threads, shared_bytes
        return Launch(f"conv/{entry}.hpp", entry, config, *shape, self.blocks_per_unit, work)

    def _shared_room(self, target: Target) -> int:
        """The bytes of shared memory that are left for tiles and weights."""
        return (target.shared_budget(self.blocks_per_unit) // _VOTE_BYTES - 1) * _VOTE_BYTES

    def _spare_registers(self, target: Target, threads: int) -> int:
        """For a core, and for the tiles that wait in registers."""
        budget = target.register_budget(threads, self.blocks_per_unit)
        return min(budget, _MOST_REGISTERS) - _ADDRESS_REGISTERS

    def _require_registers(self, registers: int, target: Target, threads: int) -> None:
        spare = self._spare_registers(target, threads)
        refuse_unless(registers <= spare, "weights and sums do not fit in registers")

    def _plan(
        self,
        problem: ConvProblem,
        target: Target,
        split_k: int,
        results: Literal["stored", "staged", "loaded"],
    ) -> tuple[Core, Tiling]:
        refuse_unless(split_k == 1, "the direct kernels do not split K")
        layer = _unrollable_layer(problem)
        self._require_channels(layer)
        core = self._core(layer, target)
        # No tile has fewer threads, so this spares the search for one.
        self._require_registers(core.registers, target, core.granule_threads)
        tiling = best_tiling(
            Demands(
                axes=core.layer.axes,
                patch=core.patch,
                slots=core.slots,
                slot_granule=core.slot_granule,
                most_cells=self.tile_cells // layer.axes[1].source_step,
                source=core.source,
                result=core.result,
                results=results,
                rows_side_by_side=core.rows_side_by_side,
                stages=self.stages,
                shared_bytes=self._shared_room(target) - core.kept_bytes,
                bank_row_bytes=4 * target.shared_banks,
            )
        )
        if tiling is None:
            raise UnsupportedError("no tile with its halo fits in shared memory")
        return core, tiling

    def _streams(self, core: Core, tiling: Tiling, target: Target) -> list[Stream]:
        problem = core.layer.problem
        lanes = tiling.slots // core.slot_granule * core.granule_threads
        threads = round_up(lanes, target.wave_size)
        boxes = boxes_of(core, tiling)
        loaded = boxes[: 1 + (tiling.demands.results == "loaded")]
        for box in loaded:
            self._require_copy_width(target, box.piece * problem.dtype.bytes)
        registers = core.registers
        if self.pipeline != "async":
            registers += sum(box.held_registers(threads) for box in loaded)
        self._require_registers(registers, target, threads)

        slabs = ceil_div(problem.g, core.groups)
        simd_waves = threads * self.blocks_per_unit / target.wave_size / target.simds
        # With few waves, a SIMD has nothing to issue while they wait.
        busy = simd_waves / (simd_waves + _STALLED_WAVES)
        resident = target.card.compute_units * self.blocks_per_unit

        def stream(images: int, tensors: dict[str, Buffer]) -> Stream:
            tiles = ceil_div(images, tiling.tile.images) * prod(tiling.counts)
            blocks = min(tiles, max(resident // slabs, 1))
            work = work_of(core, tiling, boxes, tiles * slabs)._replace(
                memory_bytes=bytes_of(tensors),
                registers=registers + _ADDRESS_REGISTERS,
                round_trips=2 + ceil_div(tiles, blocks) / max(self.stages - 1, 1),
                utilisation=tiles / round_up(tiles, blocks) * busy,
            )
            config = Deferred(
                lambda: {
                    **self._pipeline_config(),
                    **layer_config(core, tiling, boxes),
                    "slabs": slabs,
                    "images": Runtime(images),
                    "tiles": Runtime(tiles),
                }
            )
            return Stream(config, tensors, slabs, blocks, threads, work)

        return list(starmap(stream, batch_parts(problem)))


@remembered
def _unrollable_layer(problem: ConvProblem) -> Layer:
    layer = layer_of(problem)
    refuse_unless(prod(problem.strides) <= _MOST_PHASES, "too many stride phases to unroll")
    refuse_unless(max(axis.halo for axis in layer.axes) <= _MOST_HALO, "the halo is too wide")
    return layer


def even_share(count: int, most: int) -> int:
    """The smallest share that needs no more parts than shares of `most` do."""
    return ceil_div(count, ceil_div(count, most))
