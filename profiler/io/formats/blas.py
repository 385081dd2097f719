"""Turns a column-major BLAS call into a problem. rocBLAS, hipBLASLt and TunableOp all use this.

They compute D = activation(alpha op(A) op(B) + beta C + bias), where D is m by n and column-major.
The same memory holds the row-major n by m matrix op(B)^T op(A)^T. So our M is their n, our N is
their m, our `a` is their B, and our `b` is their A.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.profiler.io.formats.products import product_of
from ckprof.registry.core.fusion import FUSIONS
from ckprof.registry.ops.gemm.problem import PACKED, Products

Scale: TypeAlias = Literal["none", "tensor", "vector", "mx"]

SWAPPED = {"m": "n", "n": "m", "stride_a": "stride_b", "stride_b": "stride_a"}
"""The fields that change places."""

_A_SCALES = {"vector": "row", "mx": "1x32"}
_B_SCALES = {"vector": "column", "mx": "32x1"}
_THEIR_NAMES = {
    "m": "n", "n": "m", "stride_a": "ldb", "stride_b": "lda", "stride_c": "ldd", "stride_d0": "ldc",
    "batch_stride_a": "stride_b", "batch_stride_b": "stride_a", "batch_stride_c": "stride_d",
}  # fmt: skip


def layout_of(*, transposes_a: bool, transposes_b: bool) -> str:
    """Return our layout for BLAS's transA and transB."""
    return f"{'km' if transposes_b else 'mk'}_{'nk' if transposes_a else 'kn'}"


class Matrix(NamedTuple):
    dtype: str
    leading: int = PACKED
    batch_stride: int = PACKED
    is_transposed: bool = False
    scale: Scale = "none"


_BIAS = Matrix("", leading=0, batch_stride=0)


@dataclass(frozen=True)
class BlasGemm:
    """A call in the terms of BLAS."""

    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    batch_count: int = 1
    alpha: float = 1
    beta: float = 0
    has_bias: bool = False
    """The bias has one value for each of the m rows of D."""
    activation: str = ""
    """One of our fusions, such as `relu`."""
    is_a_swizzled: bool = False

    def problem(self) -> Products:
        if self.d.dtype == "int8":
            raise NotBuiltError("a GEMM whose int8 results saturate")
        kinds = {self.a.scale, self.b.scale} - {"none"}
        if "mx" in kinds and len(kinds) > 1:
            raise NotBuiltError("a GEMM with both MX scales and fp32 scales")
        fields: dict[str, Any] = {
            "m": self.n,
            "n": self.m,
            "k": self.k,
            "layout": layout_of(
                transposes_a=self.a.is_transposed, transposes_b=self.b.is_transposed
            ),
            "dtype": self.b.dtype,
            "b_dtype": self.a.dtype,
            "c_dtype": self.d.dtype,
            "a_scale": _A_SCALES.get(self.b.scale, self.b.scale),
            "b_scale": _B_SCALES.get(self.a.scale, self.a.scale),
            "scale_dtype": "e8m0" if "mx" in kinds else "fp32",
            "preshuffle": self.is_a_swizzled,
        }
        addends = [self.c] * (self.beta != 0) + [_BIAS] * self.has_bias
        fields |= self._epilogue(len(addends))
        matrices = (self.b, self.a, self.d, *addends)
        for name, matrix in zip(("a", "b", "c", "d0", "d1"), matrices, strict=False):
            fields[f"stride_{name}"] = matrix.leading
            if self.batch_count != 1:
                fields["batch_count"] = (self.batch_count,)
                fields[f"batch_stride_{name}"] = (matrix.batch_stride,)
        return product_of(fields, lambda name: _THEIR_NAMES.get(name, name))

    def _epilogue(self, addends: int) -> dict[str, Any]:
        if self.beta and self.c.dtype != self.d.dtype:
            raise NotBuiltError("a GEMM whose C and D differ in type")
        if not self.activation and addends == 1 and (self.beta or self.alpha != 1):
            return {"fusion": "bilinear", "alpha": self.alpha, "beta": self.beta or 1.0}
        if not (self.activation or addends) and self.alpha != 1:
            return {"fusion": "scale", "alpha": self.alpha}
        name = "_".join(filter(None, (*["add"] * addends, self.activation))) or "none"
        if name not in FUSIONS or self.alpha != 1 or self.beta not in (0, 1):
            parts = ["alpha"] * (self.alpha != 1) + ["beta"] * (self.beta != 0)
            parts += filter(None, ("a bias" * self.has_bias, self.activation))
            raise NotBuiltError(f"an epilogue with {' and '.join(parts)}")
        return {"fusion": name}

    def bias_notes(self, bias_type: str) -> tuple[str, ...]:
        """Our bias always has the result's type. It is one vector, so the work hardly differs."""
        if not self.has_bias or bias_type == self.d.dtype.replace("tf32", "fp32"):
            return ()
        return (f"a bias in {bias_type} is read in the result's type, {self.d.dtype}",)
