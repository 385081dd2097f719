"""An attention problem as `kernels/attention/sequence.hpp` reads it."""

from math import e, log2

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.problem import Tensor
from ckprof.registry.ops.fmha.fields import MAX_LENGTH
from ckprof.registry.ops.fmha.mask import UNBOUNDED
from ckprof.registry.ops.fmha.problem import Attention


def geometry(problem: Attention) -> Config:
    """Members for the top level of a config. No length is compiled in."""
    mask = problem.mask
    _, query_rows, key_rows = problem.extents
    config: dict[str, Config | Buffer | Runtime | bool] = {
        "packed": problem.mode == "group",
        "queries": Runtime(problem.s),
        "keys": Runtime(problem.s_k),
        "scale_log2": Runtime(problem.softmax_scale * log2(e), "float"),
    }
    if problem.has_table:
        table = problem.inputs["sequences"]
        config["table"] = {
            "rows": Buffer("sequences", table.element, table.span),
            "query_rows": Runtime(query_rows),
            "key_rows": Runtime(key_rows),
        }
    if mask:
        left, right = (
            2 * MAX_LENGTH if reach == UNBOUNDED else min(reach, 2 * MAX_LENGTH)
            for reach in (mask.left, mask.right)
        )
        config["mask"] = {
            "from_bottom": Runtime(int(mask.from_bottom)),
            "left": Runtime(left),
            "right": Runtime(right),
        }
    return config


def head_strides(name: str, tensor: Tensor) -> Config:
    """For `row_offset`: a tensor whose first axes are batch, head and row."""
    batch, head, row = (Runtime(stride, "int64") for stride in tensor.strides[:3])
    buffer = tensor.buffer(name)
    return {"data": buffer, "batch_stride": batch, "head_stride": head, "row_stride": row}


def tiles_visited(problem: Attention, queries: int, keys: int) -> float:
    """About how many tiles of that size hold a pair that is seen, over all heads."""
    whole = sum(
        count * ceil_div(rows, queries) * ceil_div(columns, keys)
        for count, rows, columns in problem.alike
    )
    if not problem.mask:
        return problem.h * whole
    edges = problem.total_queries * (1 / queries + 1 / keys)
    return problem.h * min(whole, problem.area / (queries * keys) + edges / 2)
