"""Attention's backward pass on Hopper."""

from itertools import accumulate
from math import gcd
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime, Symbol, Value, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.tma import require_tma_target
from ckprof.registry.mainloops.warpgroups import BARRIER_BYTES, PRODUCER_WAVES, roles
from ckprof.registry.model import Grid
from ckprof.registry.ops.fmha import rows
from ckprof.registry.ops.fmha.geometry import geometry, tiles_visited
from ckprof.registry.ops.fmha.hopper import common
from ckprof.registry.ops.fmha.hopper.bias import BiasBuffer, TileMap, tile_map
from ckprof.registry.ops.fmha.hopper.common import WARPGROUP_ROWS, WAVE_ROWS, HopperAttention
from ckprof.registry.ops.fmha.hopper.scheduler import TileScheduler, tile_scheduler
from ckprof.registry.ops.fmha.hopper.tensor_maps import MappedRows, mapped_rows, panel_length
from ckprof.registry.ops.fmha.problem import BackwardAttention
from ckprof.registry.ops.fmha.rows import Rows
from ckprof.registry.ops.fmha.strides import given_strides
from ckprof.registry.ops.fmha.tiled.remainders import FindRemainders, plain_loop
from ckprof.registry.parts.clear import clear
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.workspace import Workspace

_KEYS = 2 * WARPGROUP_ROWS
_WAVES = _KEYS // WAVE_ROWS
# A slice waits for K and V, and stores dK and dV in fp32, which takes as long as this many steps.
_SLICE_STEPS = 3
# With this many work tiles for each SM, slices cannot even out the work any further.
_ENOUGH_TILES = 16


class HopperBackward(HopperAttention[BackwardAttention]):
    """A block keeps dK and dV of 128 keys in registers while TMA streams the queries past them.

    dQ is added up in fp32 in the workspace, in no fixed order. One launch clears it beforehand, and
    another rounds it. Split-K cuts the heads that share the keys, and their queries, into slices,
    whose dK and dV later launches add.
    """

    op = "fmha_bwd"
    kernel = "hopper"
    identity = ("dtype", "atom", "head", "stages", "block_queries", "key_stages")

    head: Literal[64, 128] = Field(
        description="Head size of Q, K and V. TMA pads a smaller one with zeros."
    )
    block_queries: Literal[64, 128] = Field(description="Queries of one step.")
    key_stages: Literal[1, 2] = Field(default=1, description="Shared-memory buffers for K and V.")

    @model_validator(mode="after")
    def _tile_fits_registers(self) -> Self:
        if self.block_queries + self.head > 192:
            raise ValueError("at head size 128, the registers hold only 64 queries")
        return self

    def summary(self) -> str:
        return f"tma {self.block_queries}x{_KEYS} d{self.head} s{self.stages}/{self.key_stages}"

    def require_target(self, target: Target) -> None:
        require_tma_target(self.atom, self._layout(self.stages, BiasBuffer())["end"], target)

    def _layout(self, stages: int, bias: BiasBuffer) -> dict[str, int]:
        """The offset of each part of shared memory, from the sizes of the parts in order."""
        size, queries = self.dtype.bytes, self.block_queries
        sizes = {
            "query_offset": stages * 2 * queries * self.head * size,
            "key_offset": self.key_stages * 2 * _KEYS * self.head * size,
            "ds_offset": 2 * _KEYS * queries * size,
            "sums": queries * self.head * FP32.bytes,
            "bias_offset": _WAVES * bias.bytes,
            "statistics_offset": stages * (3 if bias.lines else 2) * queries * FP32.bytes,
            "query_barriers": stages * BARRIER_BYTES,
            "key_barriers": self.key_stages * BARRIER_BYTES,
        }
        return dict(zip((*sizes, "end"), accumulate(sizes.values(), initial=0), strict=True))

    def split_choices(self, problem: BackwardAttention, target: Target) -> tuple[int, ...]:
        """Slices of whole heads are equal, and slices of the queries serve where heads are few."""
        sharing, queries = problem.h // problem.h_k, ceil_div(problem.s, self.block_queries)
        tiles = max(problem.b * problem.h_k * ceil_div(problem.s_k, _KEYS), 1)
        most = min(
            _ENOUGH_TILES * target.card.compute_units // tiles, sharing * queries // _SLICE_STEPS
        )
        of_heads = [count for count in range(1, min(sharing, most) + 1) if sharing % count == 0]
        counts = {*of_heads, 2, 3, 4, *(sharing << power for power in range(1, 6))}
        return 1, *sorted(count for count in counts if 1 < count <= most)

    def _plan(self, problem: BackwardAttention, target: Target, split_k: int) -> ProgramPlan:
        common.require_supported(problem, self.head, self.head)
        refuse_unless(not problem.deterministic, "adds dQ with atomics")
        tiles, workspace = ceil_div(problem.s, self.block_queries), Workspace()
        slots, adds_bias = problem.b * problem.h * tiles, problem.bias == "added"
        sums = workspace.take(FP32, slots * self.block_queries * self.head)
        statistics = workspace.take(FP32, slots * self.block_queries * (2 + adds_bias))
        queries = _Queries(self, problem, tiles, sums, statistics)
        masks = tile_map(problem, Grid(_KEYS, self.block_queries), workspace)
        slices = {
            name: rows.allocate_rows(workspace, *problem.outputs[name].shape, slices=split_k)
            for name in ("dk", "dv") * (split_k > 1)
        }

        def around(entry: str, columns: int, tensors: dict[str, Rows], **more: Value) -> LaunchPlan:
            moved = sum(tensor.dense_bytes for tensor in tensors.values())
            return LaunchPlan(
                "hopper/attention_workspace.hpp",
                entry,
                (queries, _Strided(tensors), members(columns=Runtime(columns), **more)),
                blocks=slots,
                threads=_WAVES * self.atom.wave_size,
                work=Work(memory_bytes=moved + sums.size * FP32.bytes),
            )

        launches = [masks.launch()] if masks else []
        saved = {key: Rows.of(problem, key.replace("_", "")) for key in ("o", "d_o", "lse")}
        if adds_bias:
            saved["remainders"] = rows.allocate_rows(workspace, *problem.inputs["lse"].shape)
            loop = plain_loop(self.dtype, self.head)
            launches.append(FindRemainders(loop, problem, target, saved["remainders"]).launch())
        if problem.dbias and (problem.mask or problem.has_table or masks):
            launches += clear(problem.outputs["dbias"].buffer("dbias"))
        launches += (
            around(
                "prepare_gradient_workspace", problem.d_v, saved, sinks=rows.sink_gradient(problem)
            ),
            self._main_launch(problem, target, queries, _Options(problem, masks, slices, split_k)),
            around("round_query_gradient", problem.d, {"d_q": Rows.of(problem, "dq")}),
        )
        for name, sliced in slices.items():
            launches += rows.round_gradient(problem, name, sliced, slices=split_k)
        return ProgramPlan(tuple(launches), workspace.size_bytes)

    def _main_launch(
        self, problem: BackwardAttention, target: Target, shared: Part, options: "_Options"
    ) -> LaunchPlan:
        bias = BiasBuffer.of(problem, self.block_queries, WAVE_ROWS)
        if self._layout(2, bias)["end"] > target.shared_bytes:
            bias = bias.tight(problem)
        stages = common.most_stages(self.stages, lambda it: self._layout(it, bias)["end"], target)
        layout, tiles = self._layout(stages, bias), ceil_div(problem.s_k, _KEYS)
        heads = problem.h_k * options.split_k
        scheduler = tile_scheduler(problem, tiles, heads, target.card.compute_units)
        keys = ("q", "d_o", "k", "v", "d_k", "d_v")
        tensors = {key: mapped_rows(problem, key.replace("_", "")) for key in keys}
        block = _Block(
            self, problem, stages, layout, bias, lean_producer=not (options.masks or options.slices)
        )
        return LaunchPlan(
            "hopper/attention_backward.hpp",
            "hopper_attention_backward",
            (block, scheduler, shared, _TensorMaps(self, problem, tensors), options),
            blocks=scheduler.clusters,
            threads=(_WAVES + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout["end"],
            work=self._work(problem, scheduler, options.split_k),
            deterministic=False,
        )

    def _work(self, problem: BackwardAttention, scheduler: TileScheduler, split_k: int) -> Work:
        queries = self.block_queries
        steps = tiles_visited(problem, queries, _KEYS)
        steps += _SLICE_STEPS * scheduler.work_tiles * (1 - 1 / split_k)
        return Work(
            dtype=self.dtype,
            matrix_flop=10 * queries * _KEYS * self.head * steps,
            instructions=(12 + common.score_instructions(problem)) * queries * _KEYS * steps,
            memory_bytes=problem.needed_bytes,
            cache_bytes=4 * queries * self.head * steps,
            round_trips=3,
            utilisation=scheduler.utilisation,
        )


class _Queries(NamedTuple):
    """The members that all three launches share: the tiles of queries and their workspace."""

    instance: HopperBackward
    problem: BackwardAttention
    tiles: int
    sums: Buffer
    statistics: Buffer

    def config(self) -> Config:
        instance, problem = self.instance, self.problem
        return {
            "Element": instance.dtype,
            "head": instance.head,
            "adds_bias": problem.bias == "added",
            "block_queries": instance.block_queries,
            "query_tiles": divisor(self.tiles, baked=False),
            "query_heads": divisor(problem.h, baked=False),
            "scale": Runtime(problem.softmax_scale, "float"),
            "query_sums": self.sums,
            "statistics": self.statistics,
            **geometry(problem),
        }


class _Strided(NamedTuple):
    tensors: dict[str, Rows]
    """By the names that the kernel gives them."""

    def config(self) -> Config:
        return {key: tensor.config() for key, tensor in self.tensors.items()}


class _Block(NamedTuple):
    instance: HopperBackward
    problem: BackwardAttention
    stages: int
    layout: dict[str, int]
    bias: BiasBuffer
    lean_producer: bool

    def config(self) -> Config:
        instance, problem, stages, layout, bias, lean_producer = self
        dtype, head = instance.dtype, instance.head
        wave_buffer_bytes = instance.block_queries * head * FP32.bytes // _WAVES
        chunks = wave_buffer_bytes // (WAVE_ROWS * panel_length(head) * dtype.bytes)
        return {
            "stages": stages,
            "key_stages": instance.key_stages,
            "heads_per_key": Runtime(problem.h // problem.h_k),
            "wave_buffer_bytes": wave_buffer_bytes,
            "result": common.result_config(
                dtype, instance.atom, _WAVES, head, layout["sums"], chunks
            ),
            **layout,
            **bias.config(problem, layout["bias_offset"]),
            **roles(_WAVES, lean_producer=lean_producer),
        }


class _TensorMaps(NamedTuple):
    instance: HopperBackward
    problem: BackwardAttention
    tensors: dict[str, MappedRows]

    def config(self) -> Config:
        queries = self.instance.block_queries
        loaded = {"q": queries, "d_o": queries, "k": _KEYS, "v": _KEYS}
        config: dict[str, Value] = {}
        for key, tensor in self.tensors.items():
            config[key] = tensor.boxed(self.instance.head, loaded.get(key, WAVE_ROWS))
            has_own_rows = key in loaded or bool(given_strides(self.problem))
            config[f"{key}_rows"] = tensor.config() if has_own_rows else None
        return config


class _Options(NamedTuple):
    """The members for what only some problems have."""

    problem: BackwardAttention
    masks: TileMap | None
    slices: dict[str, Rows]
    split_k: int

    def config(self) -> Config:
        problem, masks = self.problem, self.masks
        return {
            "rows_are_keys": True,
            "padded_rows": True,
            "Offset": Symbol("int64"),
            **common.modifiers_config(problem),
            "tile_map": masks.config() if masks else None,
            "dbias": Rows.of(problem, "dbias").config() if problem.dbias else None,
            "split": self._split() if self.slices else None,
        }

    def _split(self) -> Config:
        """The heads are cut as finely as the split allows, and the queries take the rest."""
        sharing = self.problem.h // self.problem.h_k
        head_slices = gcd(self.split_k, sharing)
        return {
            "slices": divisor(self.split_k, baked=False),
            "head_slices": divisor(head_slices, baked=False),
            "heads": Runtime(sharing // head_slices),
            "tile_slices": Runtime(self.split_k // head_slices),
            **{
                f"d_{name[1]}": {**sliced.config(), "columns": Runtime(sliced.tensor.shape[3])}
                for name, sliced in self.slices.items()
            },
        }
