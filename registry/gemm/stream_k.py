"""Stream-K: blocks share the steps of several tiles evenly, so that no last wave is half empty."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import GemmInstance
from ckprof.registry.gemm.portable import Portable
from ckprof.registry.gemm.problem import GemmProblem
from ckprof.registry.launch import MAX_BLOCKS, Config, Program, Runtime
from ckprof.registry.targets import Target

# A block with fewer steps spends more time on its partial sums than it saves.
_FEWEST_STEPS = 4
# Tiles that are cut alike share their operands in the cache, which is worth a few idle blocks.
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
        """Whether runs start at a different k in every tile, so that no block gains by another."""
        shared = self.shared_tiles
        return self.sharing_blocks > shared and self.sharing_blocks % shared != 0


def partition(
    tiles: int, steps: int, active_blocks: int, *, two_tile: bool, asked_blocks: int = 0
) -> Partition:
    """`active_blocks` is how many the card runs at once, and says nothing of the grid's size.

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


class StreamK(Portable, GemmInstance):
    """Blocks take equal runs of steps, across the borders of tiles.

    No block ever waits for another: the pieces of a tile that was cut go to the workspace, and a
    second launch adds them in order. So any grid is safe, and results repeat bit for bit.
    """

    kernel = "stream_k"
    is_stream_k = True

    def summary(self) -> str:
        return self._summary("stream-K")

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return (1,)

    def _program(self, problem: GemmProblem, target: Target, split_k: int) -> Program:
        refuse_unless(split_k == 1, "stream-K takes no split-K")
        tiling = self._tiling(problem, [0])
        # With k = 0, one step of zeros gives every tile an owner.
        steps = max(ceil_div(problem.k, self.block.k), 1)
        refuse_unless(tiling.tiles * steps <= MAX_BLOCKS, "has more than 2^31 steps in all")
        parts = partition(
            tiling.tiles,
            steps,
            self._active_blocks(target),
            two_tile=problem.partition != "one_tile",
            asked_blocks=problem.grid,
        )
        slots = parts.shared_tiles + parts.sharing_blocks
        partials = self._partials(slots)
        config: Config = {
            "steps": Runtime(steps),
            "shared_tiles": Runtime(parts.shared_tiles),
            "sharing_blocks": Runtime(parts.sharing_blocks),
            "partials": partials,
        }
        work = self._work(target, tiling, parts.whole_tiles + slots, parts.grid)
        if parts.is_staggered and tiling.memory_bytes > target.card.cache_bytes / 2:
            m, n, k = self.block
            reread_bytes = parts.shared_tiles * steps * (m + n) * k * self.dtype.bytes
            work = work._replace(memory_bytes=work.memory_bytes + reread_bytes)
        launches = [self._multiply(self.kernel, tiling, config, parts.grid, work)]
        if parts.sharing_blocks != parts.shared_tiles:
            launches.append(self._finish(self.kernel, tiling, config, parts.shared_tiles, slots))
        return Program(tuple(launches), partials.size * partials.dtype.bytes)
