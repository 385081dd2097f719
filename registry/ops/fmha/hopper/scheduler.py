"""The plan for `AttentionScheduler` in `kernels/hopper/attention_tiles.hpp`."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import MAX_BLOCKS, Config, Runtime
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.parts.divisor import divisor


class TileScheduler(NamedTuple):
    """Assigns work tiles to persistent blocks. Under a mask, it pairs long ones with short ones."""

    work_tiles: int
    in_pairs: bool
    tiles: int
    heads: int
    clusters: int
    """The blocks or clusters that it keeps busy."""
    utilisation: float

    def without_persistence(self) -> "TileScheduler":
        """Give each work tile a block of its own."""
        return self._replace(in_pairs=False, clusters=self.work_tiles, utilisation=1)

    def config(self) -> Config:
        return {
            "work_tiles": Runtime(self.work_tiles),
            "in_pairs": Runtime(int(self.in_pairs)),
            "tiles": divisor(self.tiles, baked=False),
            "heads": divisor(self.heads, baked=False),
        }


def tile_scheduler(problem: Attention, tiles: int, heads: int, units: int) -> TileScheduler:
    count = problem.b * heads * tiles
    refuse_unless(count <= MAX_BLOCKS // 2, "has more than 2^30 tiles")
    in_pairs = bool(problem.mask) and count > units
    shares = ceil_div(count, 1 + in_pairs)
    busy = min(shares, units)
    return TileScheduler(count, in_pairs, tiles, heads, busy, shares / round_up(shares, busy))
