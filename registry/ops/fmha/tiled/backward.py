"""Attention's backward pass on every target."""

from math import gcd, prod
from typing import Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config, Runtime, Symbol, Value
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import Grid
from ckprof.registry.ops.fmha import rows
from ckprof.registry.ops.fmha.geometry import tiles_visited
from ckprof.registry.ops.fmha.problem import BackwardAttention
from ckprof.registry.ops.fmha.rows import Rows, allocate_panels, allocate_rows
from ckprof.registry.ops.fmha.scoring import scoring
from ckprof.registry.ops.fmha.tiled.fields import TILED_IDENTITY, TiledAttention
from ckprof.registry.ops.fmha.tiled.loop import AttentionLoop, Heads, SharedTile
from ckprof.registry.ops.fmha.tiled.remainders import FindRemainders
from ckprof.registry.ops.fmha.tiled.views import block_grid, head_tensor, is_packed, offset_type
from ckprof.registry.parts.clear import clear
from ckprof.registry.parts.workspace import Workspace

# An atomic add of one float costs the last-level cache about as much as reading this many bytes.
_BYTES_PER_ATOMIC = 8
# Columns of dQ that one atomic instruction covers in a row.
_QUAD_PANEL, _PANEL = 8, 4
_REMAINDER_INDEX = 2  # See `Statistic` in `kernels/attention/rows.hpp`.


class _Tiles(NamedTuple):
    """The operands of S (Q and K) and of dP (dO and V) in shared memory, and dS.

    The offsets of the streamed tiles and of the statistics are relative to a pipeline stage.
    """

    streamed_s: SharedTile
    streamed_dp: SharedTile
    statistics: SharedTile
    resident_s: SharedTile
    resident_dp: SharedTile
    ds: SharedTile
    shared_bytes: int


class TiledBackward(TiledAttention[BackwardAttention]):
    """A block keeps dK and dV of a tile of keys in registers, and streams the queries past them.

    Split-K cuts the queries into slices, whose results later launches add in order. Whether the
    problem has a mask, a bias or dropout is compiled in. Its lengths and seeds are not.
    """

    op = BackwardAttention.op
    kernel = "tiled"
    identity = (*TILED_IDENTITY, "dq")

    dq: Literal["atomic", "separate"] = Field(
        description="atomic: the same blocks add their parts of dQ in fp32, in no fixed order. "
        "separate: a second launch recomputes the scores and gives dQ, so that results are "
        "bitwise reproducible."
    )

    def summary(self) -> str:
        return self.main_loop.summary("det" * (self.dq == "separate"))

    def require_target(self, target: Target) -> None:
        self.main_loop.require_target(target, self._most_shared_bytes)

    @property
    def _most_shared_bytes(self) -> int:
        return self._tiles(self.main_loop.largest_heads, adds_bias=False).shared_bytes

    def split_choices(self, problem: BackwardAttention, target: Target) -> tuple[int, ...]:
        blocks = problem.b * problem.h_k * ceil_div(problem.s_k, self.block.m)
        steps = problem.h // problem.h_k * ceil_div(problem.s, self.block.n)
        return self.main_loop.split_choices(target, self._most_shared_bytes, blocks, steps)

    def _tiles(self, heads: Heads, adds_bias: bool) -> _Tiles:
        """Lay out shared memory. An operand held in registers borrows the stage filled last."""
        loop, (m, n), held = self.main_loop, self.block, self.resident == "registers"
        streamed_s = loop.tile(n, heads.d, heads.vector)
        streamed_dp = loop.tile(n, heads.d_v, heads.v_vector, streamed_s.end)
        count = 4 if adds_bias else 2  # See `prepare_gradients` in `kernels/attention/rows.hpp`.
        stats = SharedTile(FP32, n, count, vector=count, pad=0, pack=count, offset=streamed_dp.end)
        stages_end = self.stages * stats.end
        resident_dp = loop.tile(m, heads.d_v, heads.v_vector, stages_end - held * stats.end)
        resident_s = loop.tile(m, heads.d, heads.vector, max(stages_end, resident_dp.end))
        if loop.transposes_on_read:
            ds = loop.transposed(loop.tile(m, n, 1, resident_s.end))
        else:
            ds = loop.tile(n, m, 1, resident_s.end)
        end = ds.end if self.dq == "atomic" else resident_s.end
        resident_dp = resident_dp._replace(held=held)
        return _Tiles(streamed_s, streamed_dp, stats, resident_s, resident_dp, ds, end)

    def _plan(self, problem: BackwardAttention, target: Target, split_k: int) -> ProgramPlan:
        loop, atomic = self.main_loop, self.dq == "atomic"
        refuse_unless(not (atomic and problem.deterministic), "adds dQ with atomics")
        loop.require_lengths(problem, self.block.n, self.block.m)
        if not atomic:
            loop.require_lengths(problem, *self.block)
        heads = loop.heads(problem, target, loop.result_granule, problem.d_v)
        tiles = self._tiles(heads, problem.bias == "added")
        loop.require_shared(tiles.shared_bytes, target)

        workspace, shape = Workspace(), problem.outputs["dq"].shape
        tensors = {name: Rows.of(problem, name) for name in ("q", "k", "v", "do", *problem.outputs)}
        tensors["statistics"] = allocate_rows(workspace, *shape[:3], tiles.statistics.block_k)
        if atomic:
            panel = _QUAD_PANEL if self.atom.lanes == "quads" else _PANEL
            tensors["dq"] = allocate_panels(workspace, shape[0], shape[1], shape[2], heads.d, panel)
        sliced = ("dk", "dv") if split_k > 1 else ()
        for name in sliced:
            tensors[name] = allocate_rows(workspace, *problem.outputs[name].shape, slices=split_k)

        over_queries = _Sweep(loop, problem, target, heads, tiles, tensors)
        over_keys = over_queries._replace(of_keys=True, adds_dq=atomic, slices=split_k)
        cleared = tensors["dq"] if atomic else None
        launches = rows.prepare_gradients(problem, tensors["statistics"], cleared)
        if problem.bias == "added" and problem.s and problem.s_k:
            remainders = tensors["statistics"].column(_REMAINDER_INDEX)
            launches += (FindRemainders(loop, problem, target, remainders).launch(),)
        if problem.dbias and (problem.mask or problem.has_table):
            # The main kernel skips the tiles that are fully masked.
            launches += clear(problem.outputs["dbias"].buffer("dbias"))
        if problem.s_k:
            launches += (over_keys.launch(),)
        if atomic:
            launches += rows.round_gradient(problem, "dq", tensors["dq"], problem.softmax_scale)
        elif problem.s:
            launches += (over_queries.launch(),)
        for name in sliced:
            launches += rows.round_gradient(problem, name, tensors[name], slices=split_k)
        return ProgramPlan(launches, workspace.size_bytes)


class _Sweep(NamedTuple):
    """The launch that keeps keys resident, or the one that keeps queries resident."""

    loop: AttentionLoop
    problem: BackwardAttention
    target: Target
    heads: Heads
    tiles: _Tiles
    tensors: dict[str, Rows]
    of_keys: bool = False
    adds_dq: bool = False
    slices: int = 1

    @property
    def grid(self) -> tuple[int, int, int]:
        """The heads, the tiles of one head, and the slices."""
        problem = self.problem
        heads, length = (problem.h_k, problem.s_k) if self.of_keys else (problem.h, problem.s)
        return heads, ceil_div(length, self.loop.block.m), self.slices

    def launch(self) -> LaunchPlan:
        loop, problem, target, heads, tiles, tensors, of_keys, adds_dq, _ = self
        (m, n), blocks = loop.block, problem.b * prod(self.grid)
        steps = tiles_visited(problem, *((n, m) if of_keys else (m, n)))
        results = ("dk", "dv") * of_keys + ("dq",) * (adds_dq or not of_keys)
        moved = sum(tensors[name].dense_bytes for name in ("q", "k", "v", "do", *results))
        products = heads.d + heads.d_v, heads.d + heads.d_v * of_keys
        work = loop.work(problem, target, blocks, steps, heads, products, moved)
        if adds_dq:
            waves, added = _dq_waves(loop, heads.d), n * heads.d * steps
            read = m * (n * (waves.n + 1) + heads.d * waves.m) * loop.dtype.bytes * steps
            work = work._replace(
                matrix_flop=work.matrix_flop + 2 * m * added,
                cache_bytes=work.cache_bytes + _BYTES_PER_ATOMIC * added,
                shared_bytes=work.shared_bytes + read,
            )
        launch = loop.launch("backward", "attend_backward", self, blocks, tiles.shared_bytes, work)
        return launch._replace(deterministic=not adds_dq)

    def config(self) -> Config:
        loop, problem, target, _, tiles, tensors, of_keys, adds_dq, _ = self
        baked = loop.bakes_head
        roles = ("resident_s", "resident_dp", "streamed_s", "streamed_dp")
        names = ("k", "v", "q", "do") if of_keys else ("q", "do", "k", "v")
        config: dict[str, Value] = {
            **loop.loop_config(tiles.statistics.end),
            **scoring(problem),
            "Offset": offset_type(problem, tensors.values()),
            "rows_are_keys": of_keys,
            "grid": block_grid(problem, target, *self.grid),
            "heads_per_key_head": Runtime(problem.h // problem.h_k),
            "statistics": head_tensor(tensors["statistics"], baked=True, packed=True),
            "statistics_tile": loop.tile_config(tiles.statistics),
        }
        for role, name in zip(roles, names, strict=True):
            config[role] = head_tensor(tensors[name], baked=baked, packed=is_packed(problem, name))
            config[f"{role}_tile"] = loop.tile_config(getattr(tiles, role))
        for role, name, right, factor in (
            ("dk_or_dq", "dk" if of_keys else "dq", tiles.streamed_s, problem.softmax_scale),
            ("dv", "dv", tiles.streamed_dp, 1 / (1 - problem.p_drop)),
        ):
            result = tensors[name].tensor
            run = gcd(result.shape[3], *problem.head_strides)
            config[f"{role}_product"] = loop.result_config(
                loop.transposed(right), result.element, run, tiles.shared_bytes
            )
            scaled = {"factor": Runtime(factor, "float")}
            config[role] = {**head_tensor(tensors[name], baked=baked), **scaled}
        config["dbias"] = tensors["dbias"].config() if of_keys and problem.dbias else None
        config["dq"] = tensors["dq"].config() if adds_dq else None
        if adds_dq:
            config["dq_product"] = _dq_product(loop, tiles)
        return config


def _dq_waves(loop: AttentionLoop, d: int) -> Grid:
    """Spread a step's dQ over as many waves as possible, in the grid that reads the least."""
    height, width = loop.atom.tile
    count = loop.waves.m * loop.waves.n
    grids = (
        Grid(down, across)
        for down in range(1, count + 1)
        for across in range(1, count // down + 1)
        if loop.block.n % (down * height) == 0 and d % (across * width) == 0
    )
    return min(grids, key=lambda it: (-it.m * it.n, loop.block.n * it.n + d * it.m))


def _dq_product(loop: AttentionLoop, tiles: _Tiles) -> Config:
    """Describe dQ = dS K for `WaveMultiplier`."""
    keys = loop.transposed(tiles.resident_s)
    ds = tiles.ds._replace(pack=min(tiles.ds.pack, loop.atom.k_per_lane))
    return {
        **loop.product_config(loop.block.n, keys, _dq_waves(loop, keys.extent)),
        "a_tile": loop.tile_config(ds),
        "Scheduler": Symbol("scheduler::intrawave"),
        "block_k": loop.block.m,
        "steps_per_read": 1,
        "stage_bytes": 0,
    }
