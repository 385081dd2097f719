"""Attention's backward pass on Hopper."""

from itertools import accumulate
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.divisor import divisor
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.fmha.geometry import geometry, head_strides, tiles_visited
from ckprof.registry.fmha.hopper import (
    TEAM_ROWS,
    WAVE_ROWS,
    HopperAttention,
    mapped_rows,
    panel_length,
    tile_queue,
)
from ckprof.registry.fmha.problem import BackwardAttention
from ckprof.registry.hopper_parts import BARRIER_BYTES, PRODUCER_WAVES, roles
from ckprof.registry.instance import Instance
from ckprof.registry.launch import WORKSPACE, Buffer, Config, Launch, Program, Runtime, Value, Work
from ckprof.registry.targets import Target

_KEYS = 2 * TEAM_ROWS
_WAVES = _KEYS // WAVE_ROWS
_PARTS = (
    "key_offset",
    "gradient_offset",
    "sums",
    "statistics_offset",
    "query_barriers",
    "key_barriers",
    "end",
)


class HopperBackward(HopperAttention, Instance[BackwardAttention]):
    """A block keeps dK and dV of 128 keys in registers while TMA streams the queries past them.

    dQ is added up in fp32 in the workspace, in no fixed order. One launch clears it beforehand, and
    another rounds it.
    """

    op = "fmha_bwd"
    kernel = "hopper"

    head: Literal[64, 128] = Field(
        description="Head size of Q, K and V. The copy engine pads a smaller one with zeros."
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
        self._require_hopper_target(target, self._layout["end"])

    def split_choices(self, problem: BackwardAttention, target: Target) -> tuple[int, ...]:
        return (1,)

    @property
    def _layout(self) -> dict[str, int]:
        """Where the parts of shared memory start that follow the ring of Q and dO."""
        size, queries = self.dtype.bytes, self.block_queries
        sizes = (
            self.stages * 2 * queries * self.head * size,
            self.key_stages * 2 * _KEYS * self.head * size,
            2 * _KEYS * queries * size,
            queries * self.head * FP32.bytes,
            self.stages * 2 * queries * FP32.bytes,
            self.stages * BARRIER_BYTES,
            self.key_stages * BARRIER_BYTES,
        )
        return dict(zip(_PARTS, accumulate(sizes), strict=True))

    def _program(self, problem: BackwardAttention, target: Target, split_k: int) -> Program:
        self._require_plain(problem, self.head, split_k)
        refuse_unless(not problem.deterministic, "adds dQ with atomics")
        tiles = ceil_div(problem.s, self.block_queries)
        slots = problem.b * problem.h * tiles
        rows = slots * self.block_queries
        sums = Buffer(WORKSPACE, FP32, rows * self.head)
        common: Config = {
            "Element": self.dtype,
            "head": self.head,
            "block_queries": self.block_queries,
            "query_tiles": divisor(tiles, baked=False),
            "query_heads": divisor(problem.h, baked=False),
            "scale": Runtime(problem.softmax_scale, "float"),
            "query_sums": sums,
            "statistics": Buffer(WORKSPACE, FP32, 2 * rows, sums.size),
            **geometry(problem),
        }

        def around(entry: str, columns: int, **names: str) -> Launch:
            tensors = problem.tensors
            config = {key: head_strides(name, tensors[name]) for key, name in names.items()}
            moved = sum(tensors[name].span_bytes for name in names.values())
            return Launch(
                "hopper/attention_workspace.hpp",
                entry,
                {**common, **config, "columns": Runtime(columns)},
                blocks=slots,
                threads=_WAVES * self.atom.wave_size,
                work=Work(memory_bytes=moved + sums.size * FP32.bytes),
            )

        launches = (
            around("prepare_gradient_workspace", problem.d_v, o="o", d_o="do", lse="lse"),
            self._main_launch(problem, target, common),
            around("round_query_gradient", problem.d, d_q="dq"),
        )
        return Program(launches, (sums.size + 2 * rows) * FP32.bytes)

    def _main_launch(self, problem: BackwardAttention, target: Target, common: Config) -> Launch:
        queries, layout = self.block_queries, self._layout
        tiles = ceil_div(problem.s_k, _KEYS)
        queue, blocks, utilisation = tile_queue(
            problem, tiles, problem.h_k, target.card.compute_units
        )
        wave_buffer_bytes = queries * self.head * FP32.bytes // _WAVES
        chunks = wave_buffer_bytes // (WAVE_ROWS * panel_length(self.head) * self.dtype.bytes)
        config: dict[str, Value] = {
            "stages": self.stages,
            "key_stages": self.key_stages,
            "heads_per_key": Runtime(problem.h // problem.h_k),
            "wave_buffer_bytes": wave_buffer_bytes,
            "result": self._result(_WAVES, self.head, layout["sums"], chunks),
            **layout,
            **roles(_WAVES, lean_producer=True),
            **queue,
            **common,
        }
        boxes = {"q": queries, "d_o": queries, "k": _KEYS, "v": _KEYS}
        for key, lines in {**boxes, "d_k": WAVE_ROWS, "d_v": WAVE_ROWS}.items():
            config[key], rows = mapped_rows(problem, key.replace("_", ""), self.head, lines)
            if key in boxes:
                config[f"{key}_rows"] = rows
        steps = tiles_visited(problem, queries, _KEYS)
        work = Work(
            dtype=self.dtype,
            matrix_flop=10 * queries * _KEYS * self.head * steps,
            instructions=12 * queries * _KEYS * steps,
            memory_bytes=problem.needed_bytes,
            cache_bytes=4 * queries * self.head * steps,
            round_trips=3,
            utilisation=utilisation,
        )
        return Launch(
            "hopper/attention_backward.hpp",
            "hopper_attention_backward",
            config,
            blocks=blocks,
            threads=(_WAVES + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout["end"],
            work=work,
            deterministic=False,
        )
