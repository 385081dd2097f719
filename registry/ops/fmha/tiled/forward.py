"""Attention's forward pass on every target."""

from math import gcd
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP8, FP8_FNUZ
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import AddedLater
from ckprof.registry.ops.fmha.append import append_launches
from ckprof.registry.ops.fmha.fields import DESCALES, MAX_LENGTH
from ckprof.registry.ops.fmha.geometry import input_buffer, is_decoding, kv_cache, tiles_visited
from ckprof.registry.ops.fmha.problem import ForwardAttention
from ckprof.registry.ops.fmha.rows import Rows, allocate_slices, combine_slices
from ckprof.registry.ops.fmha.scoring import scoring
from ckprof.registry.ops.fmha.tiled.fields import TILED_IDENTITY, TiledAttention
from ckprof.registry.ops.fmha.tiled.loop import AttentionLoop, Heads, SharedTile
from ckprof.registry.ops.fmha.tiled.views import block_grid, head_tensor, is_packed, offset_type
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.workspace import Workspace

# See `OnlineSoftmax`. fp8 needs its whole range for P, so it cannot rescale lazily.
_MAX_OFFSET = {FP8: 8, FP8_FNUZ: 7}
_RESCALE_THRESHOLD = 6


class TiledForward(TiledAttention[ForwardAttention]):
    """A block keeps a tile of queries, and streams K and V past it.

    Heads that share K and V are packed into one tile. Split-K cuts the keys into slices, which a
    last launch combines. Whether the problem has a mask, a bias, dropout or a KV cache is compiled
    in. Its lengths and seeds are not.
    """

    op = ForwardAttention.op
    kernel = "tiled"
    identity = (*TILED_IDENTITY, "scheduler")

    scheduler: Annotated[Literal["intrawave", "interleaved"], AddedLater] = Field(
        default="intrawave",
        description="intrawave: a step's copies, products and softmax follow each other. "
        "interleaved, for AMD targets: the copies and the softmax lie among the matrix "
        "instructions. It has no dropout.",
    )

    @property
    def is_interleaved(self) -> bool:
        return self.scheduler == "interleaved"

    def summary(self) -> str:
        return self.main_loop.summary()

    def require_target(self, target: Target) -> None:
        self.main_loop.require_target(target, self._most_shared_bytes)

    @property
    def _most_shared_bytes(self) -> int:
        return self._tiles(self.main_loop.largest_heads, v_by_columns=False).shared_bytes

    def split_choices(self, problem: ForwardAttention, target: Target) -> tuple[int, ...]:
        heads, tiles = self._grid(problem)
        steps = ceil_div(problem.s_k, self.block.n)
        blocks, shared_bytes = problem.b * heads * tiles, self._most_shared_bytes
        return self.main_loop.split_choices(
            target, shared_bytes, blocks, steps, is_decoding(problem)
        )

    def _grid(self, problem: ForwardAttention) -> tuple[int, int]:
        """Count the groups of packed heads, and the tiles of each. Dropout packs none."""
        apart = problem.p_drop or problem.s * problem.h // problem.h_k > MAX_LENGTH
        heads = problem.h if apart else problem.h_k
        return heads, ceil_div(problem.s * (problem.h // heads), self.block.m)

    def _tiles(self, heads: Heads, v_by_columns: bool) -> "_Tiles":
        """Lay out shared memory. If Q is held in registers, it borrows the stage filled last."""
        m, n = self.block
        k = self.main_loop.tile(n, heads.d, heads.vector)
        v = self.main_loop.tile(heads.d_v, n, heads.v_vector, k.end)
        if not v_by_columns and (self.main_loop.transposes_on_read or self.pipeline == "async"):
            v = self.main_loop.transposed(self.main_loop.tile(n, heads.d_v, heads.v_vector, k.end))
        elif not v_by_columns:
            per_thread = max(n * heads.d_v // (heads.v_vector * self.main_loop.threads), 1)
            square = max(1 << per_thread.bit_length() - 1, 4 // self.main_loop.element.bytes)
            v = v._replace(transposed_k=min(square, v.pack))
        held = self.resident == "registers"
        q = self.main_loop.tile(m, heads.d, heads.vector, (self.stages - held) * v.end)
        return _Tiles(q._replace(held=held), k, v, max(q.end, self.stages * v.end))

    def _plan(self, problem: ForwardAttention, target: Target, split_k: int) -> ProgramPlan:
        loop = self.main_loop
        refuse_unless(not (loop.is_interleaved and problem.p_drop), "has no dropout")
        loop.require_lengths(problem, self.block.m, self.block.n)
        heads = loop.heads(problem, target, loop.depth_granule, _v_run(problem))
        if not problem.outputs["o"].size:
            return ProgramPlan(append_launches(problem))
        workspace = Workspace()
        if split_k == 1:
            results = {name: Rows.of(problem, name) for name in ("o", "lse")[: 1 + problem.lse]}
        else:
            results = allocate_slices(workspace, problem, split_k)
        shared = self._tiles(heads, problem.v_layout == "c")
        loop.require_shared(shared.shared_bytes, target)
        attend = _Attend(loop, problem, target, shared, results, *self._grid(problem), split_k)
        launches = (*append_launches(problem), attend.launch(heads))
        if split_k > 1:
            launches += combine_slices(problem, results, split_k)
        return ProgramPlan(launches, workspace.size_bytes)


class _Tiles(NamedTuple):
    q: SharedTile
    k: SharedTile
    v: SharedTile
    shared_bytes: int


class _Attend(NamedTuple):
    loop: AttentionLoop
    problem: ForwardAttention
    target: Target
    shared: _Tiles
    results: dict[str, Rows]
    groups: int
    tiles: int
    slices: int

    def launch(self, heads: Heads) -> LaunchPlan:
        loop, problem, target, shared, results, groups, tiles, slices = self
        (m, n), packed = loop.block, problem.h // groups
        blocks = problem.b * groups * tiles * slices
        steps = tiles_visited(problem, ceil_div(m, packed), n) / packed
        last_rows = problem.s * packed - (tiles - 1) * m
        busy_waves = min(ceil_div(last_rows, loop.atom.tile[0]), loop.waves.m)
        # In the interleaved loop, even a wave without queries multiplies.
        busy_share = 1 if loop.is_interleaved else (tiles - 1 + busy_waves / loop.waves.m) / tiles
        partial_bytes = sum(it.tensor.span_bytes for it in results.values()) * (slices > 1)
        products, moved = (heads.d, heads.d_v), problem.needed_bytes + partial_bytes
        work = loop.work(problem, target, blocks, steps, heads, products, moved, busy_share)
        return loop.launch("forward", "attend", self, blocks, shared.shared_bytes, work)

    def config(self) -> Config:
        loop, problem, target, (q, k, v, shared_bytes), results, groups, tiles, slices = self
        baked, dense = loop.bakes_head, {name: is_packed(problem, name) for name in "qkv"}
        packed, output = problem.h // groups, results["o"].tensor.element
        return {
            **loop.loop_config(v.end),
            **scoring(problem, problem.logits_soft_cap, problem.descale),
            **{name: input_buffer(problem, name) for name in (*DESCALES, "sink_logits")},
            **kv_cache(problem),
            "Offset": offset_type(problem, results.values()),
            "rows_are_keys": False,
            "interleaved": loop.is_interleaved,
            "max_offset": _MAX_OFFSET.get(loop.element, 0),
            "rescale_threshold": 0 if loop.element in _MAX_OFFSET else _RESCALE_THRESHOLD,
            "grid": block_grid(problem, target, groups, tiles, slices),
            "packed_heads": divisor(packed, baked=packed == 1),
            "heads_per_key_head": divisor(groups // problem.h_k, baked=groups == problem.h_k),
            "q_tile": loop.tile_config(q),
            "k_tile": loop.tile_config(k),
            "o_product": loop.result_config(
                v, output, gcd(problem.d_v, *problem.head_strides), shared_bytes
            ),
            "q": head_tensor(Rows.of(problem, "q"), baked, dense["q"]),
            "k": head_tensor(Rows.of(problem, "k"), baked, dense["k"]),
            "v": head_tensor(Rows.of(problem, "v"), baked, dense["v"], problem.v_layout == "c"),
            "o": head_tensor(results["o"], baked=baked),
            "lse": results["lse"].config() if "lse" in results else None,
            "remainders": results["remainders"].config() if "remainders" in results else None,
        }


def _v_run(problem: ForwardAttention) -> int:
    """The length of V's contiguous runs.

    In a column-major V the keys are contiguous, and a table may start or end a sequence at any key.
    """
    if problem.v_layout == "r":
        return problem.d_v
    return 1 if problem.has_table else problem.s_k or problem.d_v
