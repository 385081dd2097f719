"""Problems that run both on the emulator and on a GPU."""

from ckprof.registry.ops.scaled_gemm.problem import A_TYPES, B_TYPES
from tests.registry.ops.gemm.support import LAYOUTS
from tests.registry.ops.scaled_gemm.support import BLOCKS, MX, SCALES, scaled


def every_pair_of_types():
    return [
        scaled(5, 19, 44, a, b_dtype=b, b_scale="32x1")
        for a in A_TYPES
        for b in B_TYPES
        if {a.name, b.name} != {"fp16", "bf16"}
    ]


def every_kind_of_scales(target):
    return [scaled(35, 136, 416, **kind).native(target) for kind in SCALES]


def odd_ones(target):
    """With a split-K each."""
    int4, batch = {"b_dtype": "int4", "b_scale": "64x1"}, {"batch_count": (2, 3)}
    problems = [
        *((scaled(24, 40, 72, "fp16", b_dtype="fp8", layout=it), 1) for it in LAYOUTS),
        (scaled(7, 9, 133, "fp8", b_dtype="fp16", layout="km_kn", stride_a=11, **BLOCKS), 2),
        (scaled(7, 9, 134, "bf16", layout="km_nk", stride_b=138, **int4), 3),
        (scaled(3, 17, 202, "bf16", preshuffle=True, **int4), 2),
        (scaled(9, 24, 160, "bf16", preshuffle=True, **int4, **batch, a_scale="row"), 2),
        (scaled(9, 24, 64, "fp4", **MX, **batch, permute=True, c_dtype="fp32"), 1),
        (scaled(9, 24, 160, "fp4", **MX, preshuffle=True, c_dtype="fp16"), 2),
        (scaled(9, 24, 72, "fp16", preshuffle=True, fusion="bilinear", alpha=2, beta=-1), 2),
        (scaled(9, 24, 64, "int8", a_scale="row", b_scale="column", c_dtype="fp16"), 2),
        (scaled(9, 24, 32, a_scale="tensor", c_dtype="bf8"), 1),
        # More slices than steps, and nothing to sum.
        (scaled(9, 24, 32, **BLOCKS, preshuffle=True), 4),
        (scaled(9, 24, 0, **BLOCKS, fusion="add"), 1),
    ]
    return [(problem.native(target), split_k) for problem, split_k in problems]
