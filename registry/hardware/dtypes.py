"""Element types."""

from functools import cached_property
from math import lcm
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from pydantic import Field

from ckprof.registry.model import ByName, Named

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


class DType(Named):
    """A type of number. Kernels know it by the same name."""

    bits: int
    mantissa_bits: int
    numpy_name: str
    holds: "DType | None" = None
    """If this type is a byte of packed numbers (low bits first), the type of those numbers."""

    @cached_property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def is_integer(self) -> bool:
        return self.numpy_name.startswith("int")

    @property
    def is_complex(self) -> bool:
        return self.numpy_name.startswith("complex")

    @property
    def is_fp8(self) -> bool:
        """Whether this is E4M3 or E5M2, in OCP's flavour or in FNUZ."""
        return self in BYTE_FLOATS

    @property
    def whole_bytes(self) -> int:
        """The smallest count of these numbers that fills whole bytes."""
        return lcm(self.bits, 8) // self.bits

    @property
    def stored(self) -> "DType":
        """The element type of a tensor of these numbers: a packed byte for the narrow types."""
        return _PACKED.get(self, self)

    @property
    def real(self) -> "DType":
        """The type of either part of a complex number. A real type gives itself."""
        return (FP32 if self.bits == 64 else FP64) if self.is_complex else self

    @property
    def sum_type(self) -> "DType":
        """The accumulator type for products of this type."""
        return self if self.bits > 32 else INT32 if self.is_integer else FP32

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of rounding to nearest."""
        return 2.0 ** -(self.mantissa_bits + 1)

    @property
    def numpy(self) -> "np.dtype[Any]":
        import ml_dtypes
        import numpy as np

        return np.dtype(getattr(ml_dtypes, self.numpy_name, self.numpy_name))


FP16 = DType(name="fp16", bits=16, mantissa_bits=10, numpy_name="float16")
BF16 = DType(name="bf16", bits=16, mantissa_bits=7, numpy_name="bfloat16")
FP32 = DType(name="fp32", bits=32, mantissa_bits=23, numpy_name="float32")
# Stored as fp32; the matrix instruction reads ten bits of each mantissa.
TF32 = DType(name="tf32", bits=32, mantissa_bits=10, numpy_name="float32")
# As in CK, integer results wrap around and fp8 results saturate.
INT8 = DType(name="int8", bits=8, mantissa_bits=7, numpy_name="int8")
INT32 = DType(name="int32", bits=32, mantissa_bits=31, numpy_name="int32")
BOOL = DType(name="bool", bits=8, mantissa_bits=1, numpy_name="bool")
# E4M3 in OCP's flavour, and in gfx942's, in which the same byte is worth half as much.
FP8 = DType(name="fp8", bits=8, mantissa_bits=3, numpy_name="float8_e4m3fn")
FP8_FNUZ = DType(name="fp8_fnuz", bits=8, mantissa_bits=3, numpy_name="float8_e4m3fnuz")
# E5M2 likewise. Only OCP's has infinities.
BF8 = DType(name="bf8", bits=8, mantissa_bits=2, numpy_name="float8_e5m2")
BF8_FNUZ = DType(name="bf8_fnuz", bits=8, mantissa_bits=2, numpy_name="float8_e5m2fnuz")
# The elements of the MX formats, which have no NaN, and their scale, a power of two.
FP6 = DType(name="fp6", bits=6, mantissa_bits=3, numpy_name="float6_e2m3fn")
BF6 = DType(name="bf6", bits=6, mantissa_bits=2, numpy_name="float6_e3m2fn")
FP4 = DType(name="fp4", bits=4, mantissa_bits=1, numpy_name="float4_e2m1fn")
E8M0 = DType(name="e8m0", bits=8, mantissa_bits=0, numpy_name="float8_e8m0fnu")
INT4 = DType(name="int4", bits=4, mantissa_bits=3, numpy_name="int4")
FP64 = DType(name="fp64", bits=64, mantissa_bits=52, numpy_name="float64")
CFP32 = DType(name="cfp32", bits=64, mantissa_bits=23, numpy_name="complex64")
CFP64 = DType(name="cfp64", bits=128, mantissa_bits=52, numpy_name="complex128")

_PACKED = {
    dtype: DType(name=f"packed_{dtype}", bits=8, mantissa_bits=8, numpy_name="uint8", holds=dtype)
    for dtype in (FP6, BF6, FP4, INT4)
}
FNUZ = {FP8: FP8_FNUZ, BF8: BF8_FNUZ}

WIDE_FLOATS = (FP16, BF16, FP32, TF32)
BYTE_FLOATS = (FP8, FP8_FNUZ, BF8, BF8_FNUZ)
MX_FLOATS = (FP6, BF6, FP4)
DTYPES = {dtype.name: dtype for dtype in (*WIDE_FLOATS, INT8, *BYTE_FLOATS)}
"""The types that convolution and GEMM multiply."""
ALL_DTYPES = {dtype.name: dtype for dtype in (*DTYPES.values(), *MX_FLOATS, FP64, CFP32, CFP64)}
"""The types that any operation multiplies."""
OUTPUT_TYPES = {dtype.name: dtype for dtype in (*DTYPES.values(), INT32)}
DTypeField = Annotated[DType, ByName(DTYPES, "data type")]
ElementField = Annotated[DTypeField, Field(description="Element type of the tensors.")]
AnyTypeField = Annotated[DType, ByName(ALL_DTYPES, "data type")]
OutputTypeField = Annotated[DType, ByName(OUTPUT_TYPES, "data type")]
