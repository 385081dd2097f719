"""The launch of `kernels/attention/remainders.hpp`, for a backward pass with an added bias."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import Pipeline
from ckprof.registry.model import Grid
from ckprof.registry.ops.fmha.problem import BackwardAttention
from ckprof.registry.ops.fmha.rows import Rows
from ckprof.registry.ops.fmha.scoring import scoring
from ckprof.registry.ops.fmha.tiled.loop import AttentionLoop, SharedTile
from ckprof.registry.ops.fmha.tiled.views import block_grid, head_tensor, is_packed, offset_type


def plain_loop(dtype: DType, head: int) -> AttentionLoop:
    """A loop for NVIDIA targets, for an instance that has no `AttentionLoop` of its own."""
    pipeline, atom = Pipeline("async", 2, "shuffle", 1), ATOMS["mma_16x8x16"]
    return AttentionLoop(pipeline, dtype, atom, Grid(64, 64), Grid(4, 1), head, "psskddv", "shared")


class FindRemainders(NamedTuple):
    """Writes `remainders` in the tiles of queries that have a coarse log-sum-exp."""

    loop: AttentionLoop
    problem: BackwardAttention
    target: Target
    remainders: Rows

    @property
    def _grid(self) -> tuple[int, int, int]:
        return self.problem.h, ceil_div(self.problem.s, self.loop.block.m), 1

    @property
    def _tiles(self) -> tuple[SharedTile, SharedTile]:
        """K has the pipeline's stages, and Q follows them."""
        loop = self.loop
        heads = loop.heads(self.problem, self.target, loop.result_granule, self.problem.d_v)
        k = loop.tile(loop.block.n, heads.d, heads.vector)
        return k, loop.tile(loop.block.m, heads.d, heads.vector, loop.pipeline.stages * k.end)

    def launch(self) -> LaunchPlan:
        """The work is estimated for the usual case, in which every block exits at once."""
        heads, tiles, _ = self._grid
        blocks, shared_bytes = self.problem.b * heads * tiles, self._tiles[1].end
        work = Work(memory_bytes=self.problem.inputs["lse"].span_bytes)
        return self.loop.launch("remainders", "find_remainders", self, blocks, shared_bytes, work)

    def config(self) -> Config:
        (loop, problem, target, remainders), (k, q) = self, self._tiles
        return {
            **loop.loop_config(k.end),
            **scoring(problem),
            "Offset": offset_type(problem, [remainders]),
            "rows_are_keys": False,
            "padded_rows": True,
            "grid": block_grid(problem, target, *self._grid),
            "heads_per_key_head": Runtime(problem.h // problem.h_k),
            **{
                name: head_tensor(Rows.of(problem, name), loop.bakes_head, is_packed(problem, name))
                for name in "qk"
            },
            "lse": Rows.of(problem, "lse").config(),
            "remainders": remainders.config(),
            "q_tile": loop.tile_config(q),
            "k_tile": loop.tile_config(k),
            "product": loop.product_config(loop.block.m, loop.transposed(k), loop.waves),
        }
