"""Matrix multiplication. Most of CK's names for it are one operation with other field values."""

from typing import Any

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import BF16, DTYPES, FP16
from ckprof.registry.ops.gemm.ck_tile import CkTileGemm
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.hopper import HopperGemm
from ckprof.registry.ops.gemm.hopper_grouped import HopperGrouped
from ckprof.registry.ops.gemm.hopper_stream_k import HopperStreamK
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, GemmProblem
from ckprof.registry.ops.gemm.skinny import Skinny
from ckprof.registry.ops.gemm.stream_k import StreamK
from ckprof.registry.ops.gemm.tiled import Grouped, Tiled

_CK_FUSIONS = """add add_add_fastgelu add_fastgelu add_multiply add_relu add_silu bilinear fastgelu
multiply_add multiply_multiply"""
_CK_BATCHED = "batched_gemm batched_gemm_multi_d gemm_universal_batched tile_example_batched_gemm"
_CK_EXAMPLES = "basic universal reduce splitk_two_stage"
_GEMMS: dict[str, dict[str, Any]] = {
    "gemm_universal": {},
    "gemm_universal_reduce": {},
    "gemm_splitk": {},
    "gemm_streamk": {"partition": "two_tile"},
    "gemm_universal_streamk": {"partition": "two_tile"},
    **{name: {"batch_count": (1,)} for name in _CK_BATCHED.split()},
    **{f"gemm_{name}": {"fusion": name} for name in _CK_FUSIONS.split()},
    **{f"tile_example_gemm_{name}": {} for name in _CK_EXAMPLES.split()},
    "tile_example_gemm_multi_d_fp16": {"fusion": "multiply_multiply"},
    "tile_example_streamk_gemm_basic": {"partition": "two_tile"},
}
_GROUPED: dict[str, dict[str, Any]] = {
    "grouped_gemm_fixed_nk": {},
    "grouped_gemm_tile_loop": {},
    "grouped_gemm_multiply_tile_loop": {"fusion": "multiply"},
    "grouped_gemm_fastgelu": {"fusion": "fastgelu"},
    "grouped_gemm_multi_d": {"fusion": "multiply_multiply"},
}
# Each has a K and a kind. Stream-K and fp8 on wgmma need a long K.
_SAMPLES: list[tuple[int, dict[str, Any]]] = [
    (k, {"dtype": dtype, "layout": layout})
    for k, layouts in ((208, LAYOUT_LETTERS.values()), (4304, ["mk_nk"]))
    for dtype in DTYPES.values()
    for layout in layouts
]

OPERATIONS = (
    Operation(
        problem=GemmProblem,
        kernels=(Tiled, StreamK, Skinny, HopperGemm, HopperStreamK, CkTileGemm),
        aliases=tuple(_GEMMS),
        presets=_GEMMS,
        example=GemmProblem(dtype=FP16, m=3840, n=4096, k=4096),
        example_name="CK's example GEMM",
        samples=tuple(
            GemmProblem.model_construct(m=144, n=80, k=k, **kind) for k, kind in _SAMPLES
        ),
    ),
    Operation(
        problem=GroupedGemmProblem,
        kernels=(
            Grouped,
            HopperGrouped,
        ),
        aliases=tuple(_GROUPED),
        presets=_GROUPED,
        example=GroupedGemmProblem(
            dtype=BF16, m=(312, 0, 96, 640, 208, 24, 480, 288), n=(2816,) * 8, k=(2048,) * 8
        ),
        example_name="eight experts with uneven loads",
        samples=tuple(
            GroupedGemmProblem.model_construct(
                m=(144, 0, 16), n=(80, 32, 48), k=(k + 48, k, k + 144), **kind
            )
            for k, kind in _SAMPLES
        ),
    ),
)
