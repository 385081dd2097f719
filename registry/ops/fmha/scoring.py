"""The members of a config that `kernels/attention/scoring.hpp` reads."""

from math import e, log2

from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.ops.fmha.geometry import geometry, input_buffer
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.rows import Rows


def scoring(problem: Attention, cap: float = 0, descale: bool = False) -> Config:
    """The members for `ScoreModifiers`. `cap` is the soft cap, or 0 for none."""
    alibi = {
        "slopes": input_buffer(problem, "slopes"),
        "batch_stride": Runtime(problem.h * problem.bias_per_batch),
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
        "bias": bias_strides(problem) if problem.has_bias_matrix else None,
        "alibi": alibi if problem.bias == "alibi" else None,
        "dropout": dropout if problem.p_drop else None,
        "cap": _soft_cap(cap) if cap else None,
    }


def bias_strides(problem: Attention) -> Config:
    """A bias that sequences or heads share has a stride of 0 along their axis."""
    bias = Rows.of(problem, "bias")
    extents = zip(("batch_stride", "head_stride"), bias.tensor.shape, strict=False)
    return {**bias.config(), **{name: Runtime(0, "int64") for name, size in extents if size == 1}}


def _soft_cap(cap: float) -> Config:
    return {"log2": Runtime(cap * log2(e), "float"), "twice_inverse": Runtime(2 / cap, "float")}
