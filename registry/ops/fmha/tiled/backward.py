"""Attention's backward pass on every target."""

from typing import Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import (
    Config,
    Runtime,
    Symbol,
    Value,
    Work,
)
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import Grid, derived
from ckprof.registry.ops.fmha.geometry import tiles_visited
from ckprof.registry.ops.fmha.problem import BackwardAttention
from ckprof.registry.ops.fmha.tiled.fields import TILED_IDENTITY, TiledAttention
from ckprof.registry.ops.fmha.tiled.loop import AttentionLoop, Heads, SharedTile
from ckprof.registry.ops.fmha.tiled.rows import (
    Rows,
    clear_tensor,
    prepare_gradients,
    round_gradient,
    take_panels,
    take_rows,
)
from ckprof.registry.ops.fmha.tiled.scoring import block_grid, head_tensor, offset_type, scoring
from ckprof.registry.parts.workspace import Workspace

# The last-level cache adds a float about as quickly as it serves this many bytes.
_BYTES_PER_ATOMIC = 8
# Columns of dQ that one atomic instruction covers in a row.
_QUAD_PANEL, _PANEL = 8, 4


class _Tiles(NamedTuple):
    """`first` is Q or K, and `second` is dO or V. Offsets of the other side count in a stage."""

    other_first: SharedTile
    other_second: SharedTile
    statistics: SharedTile
    own_first: SharedTile
    own_second: SharedTile
    d_scores: SharedTile
    shared_bytes: int


class TiledBackward(TiledAttention[BackwardAttention]):
    """A block keeps dK and dV of a tile of keys in registers, and streams the queries past them.

    Split-K cuts those queries into slices, whose results later launches add in order. The problem's
    mask, bias and dropout are compiled in, and its lengths and seeds are not.
    """

    op = BackwardAttention.op
    kernel = "tiled"
    identity = (*TILED_IDENTITY, "dq")

    dq: Literal["atomic", "separate"] = Field(
        description="atomic: the same blocks add their parts of dQ in fp32, in no fixed order. "
        "separate: a second launch owns the queries and computes the scores once more, which "
        "repeats bit for bit."
    )

    def summary(self) -> str:
        return self.main_loop.summary("det" * (self.dq == "separate"))

    def require_target(self, target: Target) -> None:
        self.main_loop.require_target(target, self._most_shared_bytes)

    @derived
    def _most_shared_bytes(self) -> int:
        return self._tiles(self.main_loop.largest_heads, adds_bias=False).shared_bytes

    def split_choices(self, problem: BackwardAttention, target: Target) -> tuple[int, ...]:
        blocks = problem.b * problem.h_k * ceil_div(problem.s_k, self.block.m)
        steps = problem.h // problem.h_k * ceil_div(problem.s, self.block.n)
        return self.main_loop.split_choices(target, self._most_shared_bytes, blocks, steps)

    def _tiles(self, heads: Heads, adds_bias: bool) -> _Tiles:
        """An operand that goes to registers borrows the stage that is filled last."""
        (m, n), held = self.block, self.resident == "registers"
        first = self.main_loop.tile(n, heads.d, heads.vector)
        second = self.main_loop.tile(n, heads.d_v, heads.v_vector, first.end)
        count = 4 if adds_bias else 2  # See `prepare_gradients` in `kernels/attention/rows.hpp`.
        statistics = SharedTile(FP32, n, count, vector=count, pad=0, pack=count, offset=second.end)
        stages_end = self.stages * statistics.end
        own_second = self.main_loop.tile(
            m, heads.d_v, heads.v_vector, stages_end - held * statistics.end
        )
        own_first = self.main_loop.tile(m, heads.d, heads.vector, max(stages_end, own_second.end))
        if self.main_loop.transposes_on_read:
            d_scores = self.main_loop.across(self.main_loop.tile(m, n, 1, own_first.end))
        else:
            d_scores = self.main_loop.tile(n, m, 1, own_first.end)
        end = d_scores.end if self.dq == "atomic" else own_first.end
        own_second = own_second._replace(held=held)
        return _Tiles(first, second, statistics, own_first, own_second, d_scores, end)

    def _plan(self, problem: BackwardAttention, target: Target, split_k: int) -> ProgramPlan:
        atomic = self.dq == "atomic"
        refuse_unless(not (atomic and problem.deterministic), "adds dQ with atomics")
        self.main_loop.require_lengths(problem, self.block.n, self.block.m)
        if not atomic:
            self.main_loop.require_lengths(problem, *self.block)
        heads = self.main_loop.heads(problem, target, self.main_loop.result_granule, problem.d_v)
        tiles = self._tiles(heads, problem.bias == "added")
        self.main_loop.require_shared(tiles.shared_bytes, target)

        workspace, shape = Workspace(), problem.outputs["dq"].shape
        tensors = {name: Rows.of(problem, name) for name in ("q", "k", "v", "do", *problem.outputs)}
        tensors["statistics"] = take_rows(workspace, *shape[:3], tiles.statistics.block_k)
        if atomic:
            panel = _QUAD_PANEL if self.atom.lanes == "quads" else _PANEL
            tensors["dq"] = take_panels(workspace, shape[0], shape[1], shape[2], heads.d, panel)
        sliced = ("dk", "dv") if split_k > 1 else ()
        for name in sliced:
            tensors[name] = take_rows(workspace, *problem.outputs[name].shape, slices=split_k)

        launches = prepare_gradients(
            problem, tensors["statistics"], tensors["dq"] if atomic else None
        )
        if problem.bias == "added" and problem.s and problem.s_k:
            launches += (self._find_remainders(problem, target, tiles, tensors),)
        if problem.dbias and (problem.mask or problem.has_table):
            launches += clear_tensor("dbias", problem.outputs["dbias"])
        if problem.s_k:
            launches += (self._sweep(problem, target, heads, tensors, split_k, of_keys=True),)
        if atomic:
            launches += round_gradient(problem, "dq", tensors["dq"], problem.softmax_scale)
        elif problem.s:
            launches += (self._sweep(problem, target, heads, tensors, 1, of_keys=False),)
        for name in sliced:
            launches += round_gradient(problem, name, tensors[name], slices=split_k)
        return ProgramPlan(launches, workspace.size_bytes)

    def _find_remainders(
        self, problem: BackwardAttention, target: Target, tiles: _Tiles, tensors: dict[str, Rows]
    ) -> LaunchPlan:
        """Its work is counted for the usual case, in which every block ends at once."""
        count, lse = ceil_div(problem.s, self.block.m), Rows.of(problem, "lse")
        part = _Remainders(self.main_loop, problem, target, tiles, tensors, count)
        blocks, work = problem.b * problem.h * count, Work(memory_bytes=lse.tensor.span_bytes)
        return self.main_loop.launch(
            "remainders", "find_remainders", part, blocks, tiles.shared_bytes, work
        )

    def _sweep(
        self,
        problem: BackwardAttention,
        target: Target,
        heads: Heads,
        tensors: dict[str, Rows],
        slices: int,
        *,
        of_keys: bool,
    ) -> LaunchPlan:
        """The launch whose blocks own keys, or the one whose blocks own queries."""
        (m, n), tiles = self.block, self._tiles(heads, problem.bias == "added")
        adds_dq = of_keys and self.dq == "atomic"
        own_heads, length = (problem.h_k, problem.s_k) if of_keys else (problem.h, problem.s)
        names = _operand_names(of_keys)
        blocks = problem.b * own_heads * ceil_div(length, m) * slices
        steps = tiles_visited(problem, *((n, m) if of_keys else (m, n)))
        moved = (*names, *(("dk", "dv") if of_keys else ()), *["dq"] * (adds_dq or not of_keys))
        work = self.main_loop.work(
            problem,
            target,
            blocks,
            steps,
            heads,
            depth=heads.d + heads.d_v,
            width=heads.d + heads.d_v * of_keys,
            memory_bytes=sum(tensors[name].tensor.span_bytes for name in moved),
        )
        if adds_dq:
            waves, added = _dq_waves(self.main_loop, heads.d), n * heads.d * steps
            read = m * (n * (waves.n + 1) + heads.d * waves.m) * self.dtype.bytes * steps
            work = work._replace(
                matrix_flop=work.matrix_flop + 2 * m * added,
                cache_bytes=work.cache_bytes + _BYTES_PER_ATOMIC * added,
                shared_bytes=work.shared_bytes + read,
            )
        grid = own_heads, ceil_div(length, m), slices
        part = _Sweep(self.main_loop, problem, target, tiles, tensors, grid, of_keys, adds_dq)
        launch = self.main_loop.launch(
            "backward", "attend_backward", part, blocks, tiles.shared_bytes, work
        )
        return launch._replace(deterministic=not adds_dq)


def _operand_names(of_keys: bool) -> tuple[str, ...]:
    """The two tensors that a block owns, and the two that it streams."""
    return ("k", "v", "q", "do") if of_keys else ("q", "do", "k", "v")


def _dq_waves(loop: AttentionLoop, d: int) -> Grid:
    """As many waves as can share a step's dQ, in the grid that reads the least."""
    rows, columns = loop.atom.tile
    count = loop.waves.m * loop.waves.n
    grids = (
        Grid(down, across)
        for down in range(1, count + 1)
        for across in range(1, count // down + 1)
        if loop.block.n % (down * rows) == 0 and d % (across * columns) == 0
    )
    return min(grids, key=lambda it: (-it.m * it.n, loop.block.n * it.n + d * it.m))


class _Remainders(NamedTuple):
    loop: AttentionLoop
    problem: BackwardAttention
    target: Target
    tiles: _Tiles
    tensors: dict[str, Rows]
    query_tiles: int

    def config(self) -> Config:
        loop, problem, target, tiles, tensors, count = self
        baked, packed, lse = loop.bakes_head, problem.layout == "bhsd", Rows.of(problem, "lse")
        return {
            **loop.frame_config(tiles.statistics.end),
            **scoring(problem),
            **{name: head_tensor(tensors[name], baked=baked, packed=packed) for name in "qk"},
            "Offset": offset_type(problem, tensors.values()),
            "padded_rows": True,
            "rows_are_keys": False,
            "grid": block_grid(problem, target, problem.h, count, 1),
            "heads_per_key_head": Runtime(problem.h // problem.h_k),
            "lse": lse.config,
            "statistics": tensors["statistics"].config,
            "q_tile": loop.tile_config(tiles.own_first),
            "k_tile": loop.tile_config(tiles.other_first),
            "product": loop.product_config(
                loop.block.m, loop.across(tiles.other_first), loop.waves
            ),
        }


class _Sweep(NamedTuple):
    loop: AttentionLoop
    problem: BackwardAttention
    target: Target
    tiles: _Tiles
    tensors: dict[str, Rows]
    grid: tuple[int, int, int]
    """The heads, the tiles of one head, and the slices."""
    of_keys: bool
    adds_dq: bool

    def config(self) -> Config:
        loop, problem, target, tiles, tensors, grid, of_keys, adds_dq = self
        baked, names = loop.bakes_head, _operand_names(of_keys)
        roles = ("own_first", "own_second", "other_first", "other_second")
        config: dict[str, Value] = {
            **loop.frame_config(tiles.statistics.end),
            **scoring(problem),
            "Offset": offset_type(problem, tensors.values()),
            "rows_are_keys": of_keys,
            "grid": block_grid(problem, target, *grid),
            "heads_per_key_head": Runtime(problem.h // problem.h_k),
            "statistics": head_tensor(tensors["statistics"], baked=True, packed=True),
            "statistics_tile": loop.tile_config(tiles.statistics),
        }
        for role, name in zip(roles, names, strict=True):
            layout = problem.o_layout if name == "do" else problem.layout
            config[role] = head_tensor(tensors[name], baked=baked, packed=layout == "bhsd")
            config[f"{role}_tile"] = loop.tile_config(getattr(tiles, role))
        for role, name, right, factor in (
            ("first", "dk" if of_keys else "dq", tiles.other_first, problem.softmax_scale),
            ("second", "dv", tiles.other_second, 1 / (1 - problem.p_drop)),
        ):
            result = tensors[name].tensor
            config[f"{role}_product"] = loop.result_config(
                loop.across(right), result.element, result.shape[3], tiles.shared_bytes
            )
            scaled = {"factor": Runtime(factor, "float")}
            config[f"{role}_gradient"] = {**head_tensor(tensors[name], baked=baked), **scaled}
        if of_keys and problem.dbias:
            config["dbias"] = tensors["dbias"].config
        if adds_dq:
            config["dq"] = tensors["dq"].config
            config["dq_product"] = _dq_product(loop, tiles)
        return config


def _dq_product(loop: AttentionLoop, tiles: _Tiles) -> Config:
    """For a `WaveMultiplier`."""
    keys = loop.across(tiles.own_first)
    d_scores = tiles.d_scores._replace(pack=min(tiles.d_scores.pack, loop.atom.k_per_lane))
    return {
        **loop.product_config(loop.block.n, keys, _dq_waves(loop, keys.extent)),
        "a_tile": loop.tile_config(d_scores),
        "Scheduler": Symbol("scheduler::intrawave"),
        "block_k": loop.block.m,
        "steps_per_read": 1,
        "stage_bytes": 0,
    }
