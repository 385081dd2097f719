"""What the direct and depthwise families share: the frame of `kernels/conv/halo.hpp`."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from math import prod

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.conv.instance import AXIS_NAMES, ConvBwdDataInstance, batch_parts
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.conv.tiling import Demands, Extents, Pitches, Tiling, best_tiling
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.launch import Config, Launch, Program, Runtime, Work
from ckprof.registry.pipelined import Pipelined, widest_vector
from ckprof.registry.targets import Target

# Phases, taps and the halo are unrolled; these keep the code, and the compiler's time, small.
_MOST_PHASES = 16
_MOST_HALO = 32
_ADDRESS_REGISTERS = 28


@dataclass(frozen=True)
class Core:
    """How a kernel's arithmetic is laid over one layer."""

    config: Config
    groups: int
    """In one block's slab."""
    patch: Extents
    slots: int
    slot_granule: int
    granule_threads: int
    """The threads behind one granule of slots."""
    source_pixel_bytes: int
    result_pixel_bytes: int
    registers: int
    """For weights, sums and operands."""
    patch_work: Work
    """For one patch of one slab."""


class HaloInstance(Pipelined, ConvBwdDataInstance):
    """A kernel that is compiled for one layer and keeps its weights in registers."""

    waves: int = Field(ge=1, le=16, description="The most waves in a block.")
    slab_channels: int = Field(ge=8, le=1024, description="The most channels of dx in a block.")
    tile_cells: int = Field(
        ge=1,
        le=4096,
        description="The most cells in a tile. A cell is one position of each stride phase.",
    )

    @abstractmethod
    def _core(self, problem: ConvBwdDataProblem, target: Target) -> Core: ...

    def require_target(self, target: Target) -> None:
        refuse_unless(
            self.pipeline != "async" or target.vendor == "nvidia",
            "direct-to-LDS cannot fill the padded tiles of the direct kernels",
        )

    def _program(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> Program:
        core = self._core(problem, target)
        refuse_unless(split_k == 1, "the direct kernels do not split K")
        refuse_unless(prod(problem.strides) <= _MOST_PHASES, "too many stride phases to unroll")
        refuse_unless(max(a.halo for a in problem.axes) <= _MOST_HALO, "the halo is too wide")
        source_vector = widest_vector(self.dtype, core.groups * problem.k, problem.g * problem.k)
        self._require_copy_width(target, source_vector * self.dtype.bytes)
        tiling = self._tiling(problem, target, core)
        lanes = tiling.slots // core.slot_granule * core.granule_threads
        threads = round_up(lanes, target.wave_size)

        registers = core.registers + _ADDRESS_REGISTERS
        if self.pipeline != "async":
            # Threads share a tile unevenly, by whole rows.
            vectors = prod(tiling.source) * core.groups * problem.k // source_vector
            words = ceil_div(source_vector * self.dtype.bytes, 4)
            registers += ceil_div(2 * vectors, threads) * words
        refuse_unless(
            registers <= min(target.register_budget(threads, self.blocks_per_unit), 256),
            "weights and sums do not fit in registers",
        )

        slabs = ceil_div(problem.g, core.groups)
        layer = {**self._layer_config(problem, core, tiling), "slabs": slabs}
        launches = []
        for images, tensors in batch_parts(problem):
            tiles = ceil_div(images, tiling.tile.images) * prod(tiling.counts)
            resident = target.card.compute_units * self.blocks_per_unit
            streams = min(tiles, max(resident // slabs, 1))
            work = replace(
                self._work(problem, core, tiling, tiles * slabs),
                memory_bytes=sum(t.size for t in tensors.values()) * self.dtype.bytes,
                registers=registers,
                round_trips=2 + ceil_div(tiles, streams) / max(self.stages - 1, 1),
                utilisation=tiles / round_up(tiles, streams),
            )
            config = {**layer, **tensors, "images": Runtime(images), "tiles": Runtime(tiles)}
            shape = (streams * slabs, threads, tiling.shared_bytes, self.blocks_per_unit)
            launches.append(Launch(f"conv/{self.kernel}.hpp", self.kernel, config, *shape, work))
        return Program(tuple(launches))

    def _tiling(self, problem: ConvBwdDataProblem, target: Target, core: Core) -> Tiling:
        tiling = best_tiling(
            Demands(
                axes=problem.volume,
                patch=core.patch,
                slots=core.slots,
                slot_granule=core.slot_granule,
                most_cells=self.tile_cells,
                source_pixel_bytes=core.source_pixel_bytes,
                result_pixel_bytes=core.result_pixel_bytes if self.epilogue == "shuffle" else 0,
                stages=self.stages,
                shared_bytes=target.shared_budget(self.blocks_per_unit),
                bank_row_bytes=4 * target.shared_banks,
            )
        )
        if tiling is None:
            raise UnsupportedError("no tile with its halo fits in shared memory")
        return tiling

    def _layer_config(self, problem: ConvBwdDataProblem, core: Core, tiling: Tiling) -> Config:
        axes = problem.volume
        of_axis = ("filter", "stride", "dilation", "left_pad", "nearest", "halo")
        per_axis = zip(
            AXIS_NAMES, axes, core.patch[1:], tiling.tile[1:], tiling.counts, strict=True
        )
        config = {
            name: {
                **{key: getattr(axis, key) for key in of_axis},
                "patch": patch,
                "tile": tile,
                "tiles": count,
            }
            for name, axis, patch, tile, count in per_axis
        }
        covered = [tile * count for tile, count in zip(tiling.tile[1:], tiling.counts, strict=True)]
        pairs = list(zip(axes, covered, strict=True))

        def box(
            extents: Extents, pitches: Pitches, width: int, spans: list[tuple[int, range]]
        ) -> Config:
            """`spans` has, per axis, the tensor's size and the positions that tiles reach."""
            named = list(zip(AXIS_NAMES, spans, strict=True))
            return {
                **extents._asdict(),
                **pitches._asdict(),
                "channels": core.groups * width,
                "vector": widest_vector(self.dtype, core.groups * width, problem.g * width),
                **{
                    f"fits_{n}": reach.start >= 0 and reach.stop <= size
                    for n, (size, reach) in named
                },
                "whole": {"channels": problem.g * width, **{n: size for n, (size, _) in named}},
            }

        read = [(a.output, range(a.nearest, a.nearest + cells + a.halo)) for a, cells in pairs]
        written = [(a.input, range(cells * a.stride)) for a, cells in pairs]
        return {
            "Element": self.dtype,
            **self._pipeline_config(),
            **core.config,
            **config,
            "k": problem.k,
            "taps": prod(problem.filter),
            "patches": tiling.patches,
            "slots": tiling.slots,
            "stage_bytes": tiling.stage_bytes,
            "source": box(tiling.source, tiling.source_pitches, problem.k, read),
            "result": box(tiling.result, tiling.result_pitches, problem.c, written),
        }

    def _work(self, problem: ConvBwdDataProblem, core: Core, tiling: Tiling, tiles: int) -> Work:
        patches = tiles * round_up(tiling.patches, core.slot_granule)
        loaded = tiles * prod(tiling.source) * core.groups * problem.k * self.dtype.bytes
        stored = tiles * prod(tiling.result) * core.groups * problem.c * self.dtype.bytes
        staged = stored if self.epilogue == "shuffle" else 0
        each = core.patch_work
        return replace(
            each,
            matrix_flop=patches * each.matrix_flop,
            instructions=patches * each.instructions + (loaded + staged) / 2,
            cache_bytes=loaded + stored,
            shared_bytes=patches * each.shared_bytes + loaded + 2 * staged,
        )


def even_share(count: int, most: int) -> int:
    """The smallest share that needs no more parts than shares of `most` do."""
    return ceil_div(count, ceil_div(count, most))


def patch_reads(problem: ConvBwdDataProblem, patch: Extents) -> int:
    """Pixels of dy that the stencil reads for one patch, over all phases."""
    depth, height, width = problem.volume
    rows = min(
        height.filter * patch.height,
        height.tap_step * (patch.height - 1) + height.filter * height.output_step,
    )
    return depth.filter * rows * min(width.filter * patch.width, patch.width + width.halo)
