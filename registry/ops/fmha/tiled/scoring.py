"""The members of a config that `kernels/attention/scoring.hpp` and `views.hpp` read."""

from collections.abc import Iterable
from math import e, log2

from ckprof.registry.core.launch import Config, Runtime, Symbol
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.fmha.geometry import geometry, input_buffer
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.tiled.rows import Rows
from ckprof.registry.parts.divisor import divisor, number

_OFFSET_LIMIT_BYTES = 2**31 - 1
_MOST_RASTER_HEADS = 32


def scoring(problem: Attention, cap: float = 0, descale: bool = False) -> Config:
    """The members for `ScoreModifiers`. `cap` is the soft cap, or 0 for none."""
    alibi = {
        "slopes": input_buffer(problem, "slopes"),
        "batch_stride": Runtime(problem.h * (problem.bias_per == "batch_and_head")),
        "from_bottom": Runtime(int(problem.mask.from_bottom or not problem.mask)),
    }
    dropout = {
        "seed": Runtime(problem.drop_seed, "uint64"),
        "offset": Runtime(problem.drop_offset, "uint64"),
        "heads": Runtime(problem.h),
        "highest_kept": Runtime(problem.drop_threshold, "uint32"),
    }
    return {
        **geometry(problem),
        "scales_early": problem.bias != "none" or bool(cap) or descale,
        "adds_bias": problem.bias == "added",
        "gain": Runtime(1 / (1 - problem.p_drop), "float"),
        "batch": Runtime(problem.extents[0]),
        "bias": _bias(Rows.of(problem, "bias")) if problem.bias == "added" else None,
        "alibi": alibi if problem.bias == "alibi" else None,
        "dropout": dropout if problem.p_drop else None,
        "cap": _soft_cap(cap) if cap else None,
    }


def _bias(bias: Rows) -> Config:
    """A bias that sequences or heads share has a stride of 0 along their axis."""
    extents = zip(("batch_stride", "head_stride"), bias.tensor.shape, strict=False)
    return {**bias.config(), **{name: Runtime(0, "int64") for name, size in extents if size == 1}}


def _soft_cap(cap: float) -> Config:
    return {"log2": Runtime(cap * log2(e), "float"), "twice_inverse": Runtime(2 / cap, "float")}


def head_tensor(rows: Rows, baked: bool, packed: bool = False, by_columns: bool = False) -> Config:
    """Describe a tensor for `HeadView`. `baked` compiles in the head size and a `packed` stride."""
    size, stride = rows.tensor.shape[3], rows.tensor.strides[3]
    config = {**rows.config(), "size": number(size, baked=baked), "column_major": by_columns}
    if by_columns:
        return {**config, "row_stride": 1, "column_stride": Runtime(stride, "int64")}
    return {**config, "column_stride": 1, **({"row_stride": size} if baked and packed else {})}


def offset_type(problem: Attention, more: Iterable[Rows]) -> Symbol:
    tensors = (*problem.tensors.values(), *(it.tensor for it in more))
    is_wide = any(tensor.span_bytes > _OFFSET_LIMIT_BYTES for tensor in tensors)
    return Symbol("int64" if is_wide or problem.wide_offsets else "int32")


def block_grid(problem: Attention, target: Target, heads: int, tiles: int, slices: int) -> Config:
    """The members for `BlockTile`. Under a mask, a raster group's heads fill half of the cache."""
    head_bytes = max(problem.s, problem.s_k) * (problem.d + problem.d_v) * problem.dtype.bytes
    fitting = target.card.cache_bytes // 2 // head_bytes if problem.mask else 1
    counts = range(1, min(fitting, _MOST_RASTER_HEADS) + 1)
    raster_heads = max((n for n in counts if problem.b * heads % n == 0), default=1)
    extents = {"raster_heads": raster_heads, "tiles": tiles, "slices": slices, "heads": heads}
    return {name: divisor(extent, baked=False) for name, extent in extents.items()}
