"""Tensor contraction. Complex GEMM is one of its expressions."""

from typing import Any

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import FP16
from ckprof.registry.ops.contraction.hopper import HopperContraction
from ckprof.registry.ops.contraction.problem import NARROWER, TYPES, ContractionProblem
from ckprof.registry.ops.contraction.tiled import TiledContraction

_PRESETS: dict[str, dict[str, Any]] = {
    "contraction_scale": {},
    "contraction_bilinear": {"beta": 1.0},
    "cgemm": {},
}
# There is one for each layout. In the last, A and B are contiguous along different modes of K.
_EXPRESSIONS = ("akbl,ckdl", "akbl,kcld", "kalb,ckdl", "kalb,kcld", "akbl,ldkc")

OPERATIONS = (
    Operation(
        problem=ContractionProblem,
        kernels=(TiledContraction, HopperContraction),
        aliases=tuple(_PRESETS),
        presets=_PRESETS,
        example=ContractionProblem.model_construct(
            dtype=FP16, einsum="aebd,ec->abcd", extents="a=72 b=72 c=72 d=72 e=72"
        ),
        example_name="one step of an orbital transform",
        samples=tuple(
            ContractionProblem.model_construct(
                dtype=dtype,
                compute_type=compute_type,
                einsum=f"{operands}->abcd",
                extents="a=3 b=24 c=8 d=8 k=3 l=16",
            )
            for dtype in TYPES.values()
            for compute_type in ("native", *NARROWER.get(dtype.name, ()))
            for operands in _EXPRESSIONS
        ),
    ),
)
