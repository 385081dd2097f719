"""The members of a config that `kernels/attention/scoring.hpp` and `views.hpp` read."""

from collections.abc import Iterable

from ckprof.registry.core.launch import Buffer, Config, Runtime, Symbol, Value
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.fmha.geometry import geometry
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.tiled.rows import Rows
from ckprof.registry.parts.divisor import divisor, number

_OFFSET_LIMIT_BYTES = 2**31 - 1
_MOST_ABREAST = 32


def scoring(problem: Attention) -> Config:
    config: dict[str, Value] = {
        **geometry(problem),
        "scales_early": problem.bias != "none",
        "adds_bias": problem.bias == "added",
        "gain": Runtime(1 / (1 - problem.p_drop), "float"),
        "batch": Runtime(problem.extents[0]),
    }
    if problem.bias == "added":
        bias = Rows.of(problem, "bias")
        extents = zip(("batch_stride", "head_stride"), bias.tensor.shape, strict=False)
        shared = {name: Runtime(0, "int64") for name, extent in extents if extent == 1}
        config["bias"] = {**bias.config, **shared}
    if problem.bias == "alibi":
        config["alibi"] = {
            "slopes": whole(problem, "slopes"),
            "batch_stride": Runtime(problem.h * (problem.bias_per == "batch_and_head")),
            "from_bottom": Runtime(int(problem.mask.from_bottom or not problem.mask)),
        }
    if problem.p_drop:
        config["dropout"] = {
            "seed": Runtime(problem.drop_seed, "uint64"),
            "offset": Runtime(problem.drop_offset, "uint64"),
            "heads": Runtime(problem.h),
            "highest_kept": Runtime(problem.drop_threshold, "uint32"),
        }
    return config


def whole(problem: Attention, name: str) -> Buffer:
    tensor = problem.inputs[name]
    return tensor.buffer(name)


def head_tensor(
    rows: Rows, *, baked: bool, packed: bool = False, by_columns: bool = False
) -> Config:
    """For a `HeadView`. With the head size, the stride of `packed` rows is compiled in too."""
    size, stride = rows.tensor.shape[3], rows.tensor.strides[3]
    config = {**rows.config, "size": number(size, baked=baked), "column_major": by_columns}
    if by_columns:
        return {**config, "row_stride": 1, "column_stride": Runtime(stride, "int64")}
    return {**config, "column_stride": 1, **({"row_stride": size} if baked and packed else {})}


def offset_type(problem: Attention, more: Iterable[Rows]) -> Symbol:
    tensors = (*problem.tensors.values(), *(it.tensor for it in more))
    is_wide = any(tensor.span_bytes > _OFFSET_LIMIT_BYTES for tensor in tensors)
    return Symbol("int64" if is_wide or problem.wide_offsets else "int32")


def block_grid(problem: Attention, target: Target, heads: int, tiles: int, slices: int) -> Config:
    """For `BlockShare`."""
    head_bytes = max(problem.s, problem.s_k) * (problem.d + problem.d_v) * problem.dtype.bytes
    fitting = target.card.cache_bytes // 2 // head_bytes if problem.mask else 1
    counts = range(1, min(fitting, _MOST_ABREAST) + 1)
    abreast = max((n for n in counts if problem.b * heads % n == 0), default=1)
    extents = {"abreast": abreast, "tiles": tiles, "slices": slices, "heads": heads}
    return {name: divisor(extent, baked=False) for name, extent in extents.items()}
