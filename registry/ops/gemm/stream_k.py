"""Stream-K: blocks share the K steps of several tiles evenly, so that the last wave is full."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Runtime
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
from ckprof.registry.ops.gemm.table import product_table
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

    @property
    def grid(self) -> int:
        return self.sharing_blocks + self.whole_tiles

    @property
    def is_staggered(self) -> bool:
        """Whether each tile is cut at different places, so that blocks share no cached operands."""
        shared = self.shared_tiles
        return self.sharing_blocks > shared and self.sharing_blocks % shared != 0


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
        return Partition(shared, min(wave, shared * steps), tiles - shared)
    blocks = min(wave, max(shared, shared * steps // _FEWEST_STEPS))
    even = blocks - blocks % shared
    return Partition(shared, even if even >= _EVEN_SHARE * blocks else blocks, tiles - shared)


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
        loop, (m, n, k) = self.main_loop, self.block
        refuse_unless(problem.partition != "data_parallel", "uses stream-K")
        refuse_unless(split_k == 1, "stream-K takes no split-K")
        require_matrices(loop, problem)
        table = product_table(problem, self.block, offset_bits=self.offset_bits)
        # With k = 0, one step of zeros gives every tile an owner.
        steps = max(ceil_div(problem.k, k), 1)
        refuse_unless(table.tiles * steps <= MAX_BLOCKS, "has more than 2^31 steps in all")
        shares = partition(
            table.tiles,
            steps,
            loop.active_blocks(target),
            two_tile=problem.partition != "one_tile",
            asked_blocks=problem.grid,
        )
        workspace, slots = Workspace(), shares.shared_tiles + shares.sharing_blocks
        partials = take_partials(workspace, loop.element.sum_type, self.block, slots)
        split = members(
            steps=Runtime(steps),
            shared_tiles=Runtime(shares.shared_tiles),
            sharing_blocks=Runtime(shares.sharing_blocks),
            partials=partials,
        )
        work = pieces_work(loop, table, target, shares.whole_tiles + slots, shares.grid)
        if shares.is_staggered and table.memory_bytes > target.card.cache_bytes / 2:
            reread_bytes = shares.shared_tiles * steps * (m + n) * k * self.dtype.bytes
            work = work._replace(memory_bytes=work.memory_bytes + reread_bytes)
        launches = [multiply_launch(self.kernel, loop, table, split, shares.grid, work)]
        if shares.sharing_blocks != shares.shared_tiles:
            launches.append(
                finish_pieces(self.kernel, loop, table, split, partials, shares.shared_tiles)
            )
        return ProgramPlan(tuple(launches), workspace.size_bytes)
