"""The members of a config that `kernels/attention/views.hpp` reads."""

from collections.abc import Iterable
from math import gcd

from ckprof.registry.core.launch import Config, Runtime, Symbol
from ckprof.registry.hardware.targets import Card, Target
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.rows import Rows
from ckprof.registry.ops.fmha.strides import given_strides
from ckprof.registry.parts.divisor import divisor, number

_OFFSET_LIMIT_BYTES = 2**31 - 1
_MOST_RASTER_HEADS = 32


def head_tensor(rows: Rows, baked: bool, packed: bool = False, by_columns: bool = False) -> Config:
    """Describe a tensor for `HeadView`. `baked` compiles in the head size and a `packed` stride."""
    size, stride = rows.tensor.shape[3], rows.tensor.strides[3]
    config = {**rows.config(), "size": number(size, baked=baked), "column_major": by_columns}
    if by_columns:
        return {**config, "row_stride": 1, "column_stride": Runtime(stride, "int64")}
    return {**config, "column_stride": 1, **({"row_stride": size} if baked and packed else {})}


def is_packed(problem: Attention, name: str) -> bool:
    """Whether the rows of an input lie end to end, whatever the problem's sizes are."""
    layout = problem.o_layout if name == "do" else problem.layout
    return layout == "bhsd" and name not in given_strides(problem)


def offset_type(problem: Attention, more: Iterable[Rows]) -> Symbol:
    tensors = (*problem.tensors.values(), *(it.tensor for it in more))
    is_wide = any(tensor.span_bytes > _OFFSET_LIMIT_BYTES for tensor in tensors)
    return Symbol("int64" if is_wide or problem.wide_offsets else "int32")


def block_grid(problem: Attention, target: Target, heads: int, tiles: int, slices: int) -> Config:
    """The members for `BlockTile`."""
    raster_heads = _raster_heads(problem, target.card, heads)
    extents = {"raster_heads": raster_heads, "tiles": tiles, "slices": slices, "heads": heads}
    return {name: divisor(extent, baked=False) for name, extent in extents.items()}


def _raster_heads(problem: Attention, card: Card, heads: int) -> int:
    """Under a mask, a raster group's heads fill half of the cache.

    XCDs take blocks in turn, so the more factors a group has in common with their number, the fewer
    of them fetch each head. But sequences of different lengths must each be spread over all XCDs.
    """
    if not (problem.mask or problem.has_table):
        return 1
    head_bytes = max(problem.s, problem.s_k) * (problem.d + problem.d_v) * problem.dtype.bytes
    fitting = card.cache_bytes // 2 // head_bytes if problem.mask else 1
    common = gcd(heads if problem.has_table else problem.b * heads, card.xcds)
    counts = range(1, min(fitting, _MOST_RASTER_HEADS) + 1)
    suitable = (n for n in counts if problem.b * heads % n == 0 and gcd(n, card.xcds) == common)
    return max(suitable, default=common)
