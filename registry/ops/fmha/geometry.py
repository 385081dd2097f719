"""An attention problem as `kernels/attention/sequence.hpp` reads it."""

from math import e, log2

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.problem import Tensor
from ckprof.registry.ops.fmha.fields import MAX_LENGTH
from ckprof.registry.ops.fmha.mask import UNBOUNDED
from ckprof.registry.ops.fmha.problem import Attention, ForwardAttention
from ckprof.registry.parts.divisor import divisor

_MOST_DECODED_ROWS = 32


def geometry(problem: Attention) -> Config:
    """The config members for `Sequence`. No length is compiled in."""
    _, query_rows, key_rows = problem.extents
    table = {
        "rows": input_buffer(problem, "sequences"),
        "query_rows": Runtime(query_rows),
        "key_rows": Runtime(key_rows),
    }
    left, right = (
        Runtime(2 * MAX_LENGTH if reach == UNBOUNDED else min(reach, 2 * MAX_LENGTH))
        for reach in (problem.mask.left, problem.mask.right)
    )
    mask = {"from_bottom": Runtime(int(problem.mask.from_bottom)), "left": left, "right": right}
    return {
        "packed": problem.mode == "group",
        "queries": Runtime(problem.s),
        "keys": Runtime(problem.s_k),
        "scale_log2": Runtime(problem.softmax_scale * log2(e), "float"),
        "table": table if problem.has_table else None,
        "mask": mask if problem.mask else None,
        "sink_keys": Runtime(problem.mask.sinks) if problem.mask.sinks else None,
    }


def input_buffer(problem: Attention, name: str) -> Buffer | None:
    """The buffer of an optional input, or None if the problem does not have it."""
    return problem.inputs[name].buffer(name) if name in problem.inputs else None


def head_strides(name: str, tensor: Tensor) -> Config:
    """Describe a tensor whose first axes are batch, head and row, for `row_offset`."""
    batch, head, row = (Runtime(stride, "int64") for stride in tensor.strides[:3])
    buffer = tensor.buffer(name)
    return {"data": buffer, "batch_stride": batch, "head_stride": head, "row_stride": row}


def kv_cache(problem: ForwardAttention) -> Config:
    """The members that say where a paged or indexed cache holds each sequence's keys."""
    pages = None
    if problem.page_block_size:
        pages = {
            "table": input_buffer(problem, "block_table"),
            "size": divisor(problem.page_block_size, baked=False),
            "per_sequence": Runtime(problem.inputs["block_table"].shape[1]),
        }
    return {
        "pages": pages,
        "cache_entries": input_buffer(problem, "cache_batch_idx"),
        "cache_size": Runtime(problem.cache_entries) if pages or problem.cache_batch_idx else None,
    }


def is_decoding(problem: Attention) -> bool:
    """Whether so few queries share each key that a slice's results cost little beside its keys."""
    return problem.s * problem.h // problem.h_k <= _MOST_DECODED_ROWS


def tiles_visited(problem: Attention, queries: int, keys: int) -> float:
    """Estimate how many tiles of this size are not fully masked, over all heads and sequences."""
    whole = sum(
        count * ceil_div(rows, queries) * ceil_div(columns, keys)
        for count, rows, columns in problem.length_counts
    )
    if not problem.mask:
        return problem.h * whole
    edges = problem.total_queries * (1 / queries + 1 / keys)
    edges += 2 * bool(problem.mask.sinks) * problem.total_queries / queries
    return problem.h * min(whole, problem.area / (queries * keys) + edges / 2)
