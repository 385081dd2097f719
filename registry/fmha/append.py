"""The launch that appends to the cache and rotates, which comes first in every forward program."""

from math import gcd, prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.fmha.geometry import geometry, head_strides
from ckprof.registry.fmha.problem import ForwardAttention
from ckprof.registry.launch import Buffer, Launch, Runtime, Value, Work

_THREADS = 256
_ACCESS_BYTES = 16


def append_launches(problem: ForwardAttention) -> tuple[Launch, ...]:
    """None if the problem has no new keys and no rotary embedding."""
    if not (problem.s_knew or problem.rotary_dim):
        return ()
    inputs = problem.inputs
    run = gcd(_ACCESS_BYTES // problem.dtype.bytes, problem.d, problem.d_v)
    run = 1 if problem.s_knew and problem.v_layout == "c" else run
    config: dict[str, Value] = {
        **geometry(problem),
        "Element": problem.dtype,
        "run": run,
        "new_keys": Runtime(problem.s_knew),
        "entries": Runtime(inputs["k"].shape[0]),
    }

    def buffers(*names: str) -> dict[str, Buffer]:
        return {it: Buffer(it, inputs[it].element, inputs[it].span) for it in names if it in inputs}

    config |= buffers("block_table", "cache_batch_idx")
    if problem.page_block_size:
        config["pages"] = Runtime(inputs["block_table"].shape[1])
        config["page_size"] = Runtime(problem.page_block_size)
    # For each tensor: its source, and the heads, rows and columns that change in a sequence.
    parts = {}
    if problem.rotary_dim:
        parts["q"] = "q", problem.h, problem.s, problem.rotary_dim
        config["rotary"] = {
            **buffers("cos", "sin"),
            "pairs": Runtime(problem.rotary_dim // 2),
            "interleaved": problem.rotary_interleaved,
        }
    if problem.s_knew:
        parts["k"] = "k_new", problem.h_k, problem.s_knew, problem.d
        parts["v"] = "v_new", problem.h_k, problem.s_knew, problem.d_v
    blocks = moved_bytes = 0
    for name, (source, heads, rows, width) in parts.items():
        counts = {"heads": heads, "rows": rows, "pairs": ceil_div(width, 2 * run)}
        threads = problem.b * prod(counts.values())
        config[name] = {
            "from": head_strides(source, inputs[source]),
            "to": head_strides(name, inputs[name]),
            "from_step": Runtime(inputs[source].strides[-1], "int64"),
            "to_step": Runtime(inputs[name].strides[-1], "int64"),
            "width": Runtime(width),
            "first_block": Runtime(blocks),
            "threads": Runtime(threads, "int64"),
            **{key: Runtime(count) for key, count in counts.items()},
        }
        blocks += ceil_div(threads, _THREADS)
        moved_bytes += 2 * problem.b * heads * rows * width * problem.dtype.bytes
    work = Work(memory_bytes=moved_bytes, cache_bytes=moved_bytes, round_trips=3)
    launch = Launch(
        "attention/append.hpp", "append_and_rotate", config, blocks, _THREADS, work=work
    )
    return (launch,) if blocks else ()
