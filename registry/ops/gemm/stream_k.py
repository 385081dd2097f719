"""Stream-K: blocks share the K steps of several tiles evenly, so that the last wave is full."""

from math import gcd
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Config, Runtime
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.partials import take_partials
from ckprof.registry.ops.gemm.portable import (
    GEMM_IDENTITY,
    finish_pieces,
    gemm_loop,
    gemm_summary,
    multiply_launch,
    pieces_work,
    require_matrices,
)
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField
from ckprof.registry.ops.gemm.table import ProductTable, product_table
from ckprof.registry.parts.workspace import Workspace

# A block with fewer steps spends more time on its partial sums than it saves.
_FEWEST_STEPS = 4
# Tiles that are cut at the same places share their operands in the cache. That is worth leaving
# some blocks idle, as long as this share of them works.
_EVEN_SHARE = 0.8


class Partition(NamedTuple):
    """The first blocks share the first tiles. Every other tile has a block of its own."""

    shared_tiles: int
    sharing_blocks: int
    whole_tiles: int
    steps: int
    """The steps of one tile."""
    wave: int
    """The blocks that run at once. The whole tiles are a multiple of this."""

    @property
    def tiles(self) -> int:
        return self.shared_tiles + self.whole_tiles

    @property
    def slots(self) -> int:
        """The tiles of partial sums that the workspace has room for."""
        return self.shared_tiles + self.sharing_blocks

    @property
    def pieces(self) -> int:
        """About how many pieces the shared tiles make. Cuts on a tile's border make none."""
        return self.slots - gcd(self.shared_tiles, self.sharing_blocks)

    @property
    def cuts_tiles(self) -> bool:
        return self.sharing_blocks != self.shared_tiles

    @property
    def grid(self) -> int:
        return self.sharing_blocks + self.whole_tiles

    @property
    def is_staggered(self) -> bool:
        """Whether each tile is cut at different places, so that blocks share no cached operands."""
        shared = self.shared_tiles
        return self.sharing_blocks > shared and self.sharing_blocks % shared != 0

    def reread_bytes(self, table: ProductTable, target: Target) -> int:
        """The operands that staggered blocks read from memory, each for itself."""
        if not self.is_staggered or table.memory_bytes <= target.card.cache_bytes / 2:
            return 0
        m, n, k = table.block
        step_bytes = (m * table.stacked + n) * k * table.problem.dtype.bytes
        return self.shared_tiles * self.steps * step_bytes

    def config(self) -> Config:
        names = ("steps", "shared_tiles", "sharing_blocks")
        return {name: Runtime(getattr(self, name)) for name in names}


def partition(
    tiles: int, steps: int, active_blocks: int, *, two_tile: bool, asked_blocks: int = 0
) -> Partition:
    """Share out the tiles on a card that runs `active_blocks` at once. The grid may be larger.

    One-tile stream-K shares the tiles of the last, partial wave. Two-tile adds one full wave to
    them, so that a tile is cut at most once.
    """
    wave = asked_blocks or active_blocks
    shared = tiles % wave
    if shared and two_tile and tiles > wave:
        shared += wave
    if asked_blocks or not shared:
        return Partition(shared, min(wave, shared * steps), tiles - shared, steps, wave)
    blocks = min(wave, max(shared, shared * steps // _FEWEST_STEPS))
    even = blocks - blocks % shared
    sharing = even if even >= _EVEN_SHARE * blocks else blocks
    return Partition(shared, sharing, tiles - shared, steps, wave)


def share_out(table: ProductTable, active: int, split_k: int, usual: str) -> Partition:
    """The partition that a problem asks for, or else the `usual` one.

    A cluster counts as one block, and its stack of tiles as one tile.
    """
    [problem] = table.problem.members
    refuse_unless(problem.partition != "data_parallel", "uses stream-K")
    refuse_unless(split_k == 1, "stream-K takes no split-K")
    # With k = 0, one step of zeros gives every tile an owner.
    steps = max(ceil_div(problem.k, table.block.k), 1)
    refuse_unless(table.tiles * steps <= MAX_BLOCKS, "has more than 2^31 steps in all")
    return partition(
        table.tiles // table.stacked,
        steps,
        active,
        two_tile=(problem.partition if problem.needs_stream_k else usual) == "two_tile",
        asked_blocks=ceil_div(problem.grid, table.stacked),
    )


class StreamK(PipelinedInstance[GemmProblem]):
    """Blocks take equal runs of steps, across the borders of tiles.

    No block ever waits for another: the pieces of a tile that was cut go to the workspace, and a
    second launch adds them in order. So any grid is safe, and results repeat bit for bit.
    """

    op = GemmProblem.op
    kernel = "stream_k"
    identity = GEMM_IDENTITY
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> PipelinedLoop:
        return gemm_loop(self, self.layout)

    def summary(self) -> str:
        return gemm_summary(self.main_loop, "stream-K")

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        loop = self.main_loop
        table = product_table(problem, self.block, offset_bits=self.offset_bits)
        shares = share_out(table, loop.active_blocks(target), split_k, usual="two_tile")
        require_matrices(loop, problem)
        workspace = Workspace()
        partials = take_partials(workspace, loop.element.sum_type, self.block, shares.slots)
        split = members(**shares.config(), partials=partials)
        work = pieces_work(loop, table, target, shares.whole_tiles + shares.slots, shares.grid)
        work = work._replace(memory_bytes=work.memory_bytes + shares.reread_bytes(table, target))
        launches = [multiply_launch(self.kernel, loop, table, split, shares.grid, work)]
        if shares.cuts_tiles:
            launches.append(
                finish_pieces(self.kernel, loop, table, split, partials, shares.shared_tiles)
            )
        return ProgramPlan(tuple(launches), workspace.size_bytes)
