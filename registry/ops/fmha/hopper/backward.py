"""Attention's backward pass on Hopper."""

from itertools import accumulate
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime, Value, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.tma import require_tma_target
from ckprof.registry.mainloops.warpgroups import BARRIER_BYTES, PRODUCER_WAVES, roles
from ckprof.registry.ops.fmha.geometry import geometry, head_strides, tiles_visited
from ckprof.registry.ops.fmha.hopper import common
from ckprof.registry.ops.fmha.hopper.common import WARPGROUP_ROWS, WAVE_ROWS, HopperAttention
from ckprof.registry.ops.fmha.hopper.scheduler import tile_scheduler
from ckprof.registry.ops.fmha.hopper.tensor_maps import MappedRows, mapped_rows, panel_length
from ckprof.registry.ops.fmha.problem import BackwardAttention
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.workspace import Workspace

_KEYS = 2 * WARPGROUP_ROWS
_WAVES = _KEYS // WAVE_ROWS


class HopperBackward(HopperAttention[BackwardAttention]):
    """A block keeps dK and dV of 128 keys in registers while TMA streams the queries past them.

    dQ is added up in fp32 in the workspace, in no fixed order. One launch clears it beforehand, and
    another rounds it.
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
        require_tma_target(self.atom, self._layout["end"], target)

    @property
    def _layout(self) -> dict[str, int]:
        """The offset of each part of shared memory, from the sizes of the parts in order."""
        size, queries = self.dtype.bytes, self.block_queries
        sizes = {
            "query_offset": self.stages * 2 * queries * self.head * size,
            "key_offset": self.key_stages * 2 * _KEYS * self.head * size,
            "ds_offset": 2 * _KEYS * queries * size,
            "sums": queries * self.head * FP32.bytes,
            "statistics_offset": self.stages * 2 * queries * FP32.bytes,
            "query_barriers": self.stages * BARRIER_BYTES,
            "key_barriers": self.key_stages * BARRIER_BYTES,
        }
        return dict(zip((*sizes, "end"), accumulate(sizes.values(), initial=0), strict=True))

    def _plan(self, problem: BackwardAttention, target: Target, split_k: int) -> ProgramPlan:
        common.require_supported(problem, self.head, self.head, split_k)
        refuse_unless(not problem.deterministic, "adds dQ with atomics")
        tiles, workspace = ceil_div(problem.s, self.block_queries), Workspace()
        slots = problem.b * problem.h * tiles
        sums = workspace.take(FP32, slots * self.block_queries * self.head)
        statistics = workspace.take(FP32, slots * self.block_queries * 2)
        queries = _Queries(self, problem, tiles, sums, statistics)

        def around(entry: str, columns: int, **names: str) -> LaunchPlan:
            moved = sum(problem.tensors[name].span_bytes for name in names.values())
            return LaunchPlan(
                "hopper/attention_workspace.hpp",
                entry,
                (queries, _Strided(problem, names), members(columns=Runtime(columns))),
                blocks=slots,
                threads=_WAVES * self.atom.wave_size,
                work=Work(memory_bytes=moved + sums.size * FP32.bytes),
            )

        launches = (
            around("prepare_gradient_workspace", problem.d_v, o="o", d_o="do", lse="lse"),
            self._main_launch(problem, target, queries),
            around("round_query_gradient", problem.d, d_q="dq"),
        )
        return ProgramPlan(launches, workspace.size_bytes)

    def _main_launch(self, problem: BackwardAttention, target: Target, shared: Part) -> LaunchPlan:
        queries, layout, tiles = self.block_queries, self._layout, ceil_div(problem.s_k, _KEYS)
        scheduler = tile_scheduler(problem, tiles, problem.h_k, target.card.compute_units)
        keys = ("q", "d_o", "k", "v", "d_k", "d_v")
        tensors = {key: mapped_rows(problem, key.replace("_", "")) for key in keys}
        steps = tiles_visited(problem, queries, _KEYS)
        work = Work(
            dtype=self.dtype,
            matrix_flop=10 * queries * _KEYS * self.head * steps,
            instructions=12 * queries * _KEYS * steps,
            memory_bytes=problem.needed_bytes,
            cache_bytes=4 * queries * self.head * steps,
            round_trips=3,
            utilisation=scheduler.utilisation,
        )
        return LaunchPlan(
            "hopper/attention_backward.hpp",
            "hopper_attention_backward",
            (_Block(self, problem, layout), scheduler, shared, _TensorMaps(self, tensors)),
            blocks=scheduler.clusters,
            threads=(_WAVES + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout["end"],
            work=work,
            deterministic=False,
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
            "block_queries": instance.block_queries,
            "query_tiles": divisor(self.tiles, baked=False),
            "query_heads": divisor(problem.h, baked=False),
            "scale": Runtime(problem.softmax_scale, "float"),
            "query_sums": self.sums,
            "statistics": self.statistics,
            **geometry(problem),
        }


class _Strided(NamedTuple):
    problem: BackwardAttention
    names: dict[str, str]
    """The problem's tensors, by the names that the kernel gives them."""

    def config(self) -> Config:
        tensors = self.problem.tensors
        return {key: head_strides(name, tensors[name]) for key, name in self.names.items()}


class _Block(NamedTuple):
    instance: HopperBackward
    problem: BackwardAttention
    layout: dict[str, int]

    def config(self) -> Config:
        instance, problem, layout = self
        dtype, head = instance.dtype, instance.head
        wave_buffer_bytes = instance.block_queries * head * FP32.bytes // _WAVES
        chunks = wave_buffer_bytes // (WAVE_ROWS * panel_length(head) * dtype.bytes)
        return {
            "stages": instance.stages,
            "key_stages": instance.key_stages,
            "heads_per_key": Runtime(problem.h // problem.h_k),
            "wave_buffer_bytes": wave_buffer_bytes,
            "result": common.result_config(
                dtype, instance.atom, _WAVES, head, layout["sums"], chunks
            ),
            **layout,
            **roles(_WAVES, lean_producer=True),
        }


class _TensorMaps(NamedTuple):
    instance: HopperBackward
    tensors: dict[str, MappedRows]

    def config(self) -> Config:
        queries = self.instance.block_queries
        loaded = {"q": queries, "d_o": queries, "k": _KEYS, "v": _KEYS}
        config: dict[str, Value] = {}
        for key, tensor in self.tensors.items():
            config[key] = tensor.boxed(self.instance.head, loaded.get(key, WAVE_ROWS))
            if key in loaded:
                config[f"{key}_rows"] = tensor.config()
        return config
