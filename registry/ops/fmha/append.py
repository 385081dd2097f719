"""The launch that appends to the KV cache and applies the rotary embedding, before attention."""

from itertools import accumulate
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config, Runtime, Value, Work
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.ops.fmha.geometry import geometry, head_strides, input_buffer
from ckprof.registry.ops.fmha.problem import ForwardAttention
from ckprof.registry.parts.vectors import widest_vector

_HEADER, _THREADS = "attention/append.hpp", 256


class _Move(NamedTuple):
    """The part of one tensor that is written, in each sequence."""

    source: str
    heads: int
    rows: int
    width: int

    def counts(self, run: int) -> dict[str, int]:
        """The extents that threads cover. Each thread takes two vectors of `run` elements."""
        return {"heads": self.heads, "rows": self.rows, "pairs": ceil_div(self.width, 2 * run)}


def append_launches(problem: ForwardAttention) -> tuple[LaunchPlan, ...]:
    """Plan the launch, or none if the problem has neither new keys nor a rotary embedding."""
    moves = {}
    if problem.rotary_dim:
        moves["q"] = _Move("q", problem.h, problem.s, problem.rotary_dim)
    if problem.s_knew:
        moves["k"] = _Move("k_new", problem.h_k, problem.s_knew, problem.d)
        moves["v"] = _Move("v_new", problem.h_k, problem.s_knew, problem.d_v)
    run = widest_vector(problem.dtype, problem.d, problem.d_v, *problem.head_strides)
    run = 1 if problem.s_knew and problem.v_layout == "c" else run
    threads = [problem.b * prod(move.counts(run).values()) for move in moves.values()]
    *first_blocks, blocks = accumulate((ceil_div(count, _THREADS) for count in threads), initial=0)
    elements = problem.b * sum(move.heads * move.rows * move.width for move in moves.values())
    moved_bytes = 2 * elements * problem.dtype.bytes
    work = Work(memory_bytes=moved_bytes, cache_bytes=moved_bytes, round_trips=3)
    parts = (_Moves(problem, run, moves, first_blocks, threads),)
    launch = LaunchPlan(_HEADER, "append_and_rotate", parts, blocks, _THREADS, work=work)
    return (launch,) if blocks else ()


class _Moves(NamedTuple):
    problem: ForwardAttention
    run: int
    moves: dict[str, _Move]
    first_blocks: list[int]
    threads: list[int]

    def config(self) -> Config:
        problem, inputs = self.problem, self.problem.inputs

        rotary = {
            **{name: input_buffer(problem, name) for name in ("cos", "sin")},
            "pairs": Runtime(problem.rotary_dim // 2),
            "interleaved": problem.rotary_interleaved,
        }
        config: dict[str, Value] = {
            **geometry(problem),
            "Element": problem.dtype,
            "run": self.run,
            "new_keys": Runtime(problem.s_knew),
            "entries": Runtime(inputs["k"].shape[0]),
            **{name: input_buffer(problem, name) for name in ("block_table", "cache_batch_idx")},
        }
        if problem.page_block_size:
            config["pages"] = Runtime(inputs["block_table"].shape[1])
            config["page_size"] = Runtime(problem.page_block_size)
        config |= {"rotary": rotary if problem.rotary_dim else None, **dict.fromkeys("qkv")}
        shares = zip(self.moves.items(), self.first_blocks, self.threads, strict=True)
        for (name, move), first_block, threads in shares:
            config[name] = {
                "from": head_strides(move.source, inputs[move.source]),
                "to": head_strides(name, inputs[name]),
                "from_step": Runtime(inputs[move.source].strides[-1], "int64"),
                "to_step": Runtime(inputs[name].strides[-1], "int64"),
                "width": Runtime(move.width),
                "first_block": Runtime(first_block),
                "threads": Runtime(threads, "int64"),
                **{key: Runtime(count) for key, count in move.counts(self.run).items()},
            }
        return config
