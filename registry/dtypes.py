"""Element types."""

from typing import TYPE_CHECKING, Annotated, Any

from ckprof.registry.model import ByName, Named

if TYPE_CHECKING:
    import numpy as np


class DType(Named):
    """A floating-point type. Kernels know it by the same name."""

    bits: int
    mantissa_bits: int
    numpy_name: str

    @property
    def bytes(self) -> int:
        return self.bits // 8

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

DTYPES = {dtype.name: dtype for dtype in (FP16, BF16, FP32, TF32)}
DTypeField = Annotated[DType, ByName(DTYPES, "data type")]
