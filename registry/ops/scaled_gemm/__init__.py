"""GEMM in low precision: operands of two types, scales, and preshuffled weights."""

from typing import Any

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import (
    BF16,
    BYTE_FLOATS,
    E8M0,
    FP4,
    FP8,
    FP8_FNUZ,
    FP16,
    INT4,
    INT8,
    MX_FLOATS,
)
from ckprof.registry.ops.scaled_gemm.general import General
from ckprof.registry.ops.scaled_gemm.hopper import HopperScaledGemm
from ckprof.registry.ops.scaled_gemm.microscaled import Microscaled
from ckprof.registry.ops.scaled_gemm.preshuffled import Preshuffled
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.ops.scaled_gemm.skinny import Skinny
from ckprof.registry.ops.scaled_gemm.unpacking import Unpacking

_BLOCKS: dict[str, Any] = {"a_scale": "1x128", "b_scale": "128x128"}
_WEIGHTS = {"b_dtype": INT4, "a_scale": "none", "b_scale": "128x1"}
_MX = {"a_scale": "1x32", "b_scale": "32x1", "scale_dtype": E8M0}
_ROWS_PRESHUFFLED = {"a_scale": "row", "b_scale": "column", "preshuffle": True}
_PRESHUFFLED = {"a_scale": "none", "b_scale": "none", "preshuffle": True}
_PRESETS: dict[str, dict[str, Any]] = {
    "gemm_ab_scale": _BLOCKS,
    "gemm_blockscale_wp": {**_BLOCKS, "preshuffle": True},
    "gemm_b_scale": {"dtype": FP16, **_WEIGHTS},
    "batched_gemm_b_scale": {"dtype": FP16, **_WEIGHTS, "batch_count": (1,)},
    "gemm_multiply_multiply_wp": _ROWS_PRESHUFFLED,
    "gemm_multiply_multiply_weight_preshuffle": _ROWS_PRESHUFFLED,
    "gemm_universal_preshuffle": _PRESHUFFLED,
    "gemm_mx": _MX,
    "tile_example_gemm_weight_preshuffle": _PRESHUFFLED,
    "tile_example_gemm_quant": {"a_scale": "none", "b_scale": "128x1"},
    "tile_example_gemm_quant_basic": {"a_scale": "none", "b_scale": "128x1"},
}
_SAMPLES: list[dict[str, Any]] = [
    *({"dtype": dtype, **_BLOCKS} for dtype in (*BYTE_FLOATS, INT8)),
    *({"dtype": dtype, **_MX} for dtype in (*BYTE_FLOATS, *MX_FLOATS)),
    *({"dtype": dtype, **_WEIGHTS} for dtype in (FP16, BF16, *BYTE_FLOATS)),
    *({"dtype": BF16, "b_dtype": dtype, "b_scale": "column"} for dtype in (INT8, FP4)),
    *({"dtype": FP16, "b_dtype": dtype} for dtype in (FP8, FP8_FNUZ)),
    *({"dtype": dtype, "b_dtype": FP16} for dtype in (FP8, FP8_FNUZ)),
    {"dtype": FP8, "b_dtype": FP4, **_MX},
]

OPERATIONS = (
    Operation(
        problem=ScaledGemmProblem,
        kernels=(Unpacking, Preshuffled, Microscaled, General, Skinny, HopperScaledGemm),
        aliases=tuple(_PRESETS),
        presets=_PRESETS,
        example=ScaledGemmProblem.model_construct(dtype=FP8, m=3840, n=4096, k=4096, **_BLOCKS),
        example_name="CK's example GEMM, with block scales",
        samples=tuple(
            ScaledGemmProblem.model_construct(m=144, n=80, k=k, preshuffle=preshuffle, **kind)
            for k in (448, 8192)
            for kind in _SAMPLES
            for preshuffle in (False, True)
            if not (preshuffle and kind["dtype"].bits == 6)
        ),
    ),
)
