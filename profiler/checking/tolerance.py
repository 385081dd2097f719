"""How far an output may lie from the reference, for the data that checks generate."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ckprof.registry.dtypes import DTYPES, DType
from ckprof.registry.problem import Array, Problem, Tensor

SMALLEST_MAGNITUDE = 1 / 16
"""Real-valued inputs have magnitudes from this to 1, so no term is negligible or subnormal."""
_MEAN_SQUARE = (1 + SMALLEST_MAGNITUDE + SMALLEST_MAGNITUDE**2) / 3
_FP32_ULP = 2.0**-23


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|got - expected| <= absolute + relative * |expected|`."""

    absolute: float
    relative: float
    exact: bool = False
    """Whether the expected value is first rounded to the output's type."""


EXACT = Tolerance(0, 0, exact=True)
"""Sums of small integers are exact in fp32, in any order."""


def typical_output(problem: Problem) -> float:
    """The standard deviation of the longest sum."""
    return sqrt(problem.reduction_length) * _MEAN_SQUARE


def tolerance_for(problem: Problem, output: DType) -> Tolerance:
    """What summing in fp32 and rounding once can explain, and no more."""
    # Matrix units truncate, so errors add up instead of cancelling: up to an ulp of the partial
    # sum for each term. The cap keeps the tolerance far below the signal at any length.
    share = min(2 * (problem.reduction_length + 8) * _FP32_ULP, 1 / 8)
    relative = _FP32_ULP + 2.0 ** -(_stored_mantissa_bits(output) + 1)
    if problem.dtype.mantissa_bits < _stored_mantissa_bits(problem.dtype):
        # Truncating both operands shrinks every product by up to two of their ulps. That shrinks
        # the sum by the mean, and scatters it by less than a third of an ulp of a typical output.
        operand_ulp = 2 * problem.dtype.unit_roundoff
        share += 6 * operand_ulp
        relative += 2 * operand_ulp
    return Tolerance(share * typical_output(problem), relative)


def worst_element(got: Array, expected: Array, tolerance: Tolerance) -> tuple[int, str] | None:
    """The flat position and the values of the element furthest outside the tolerance, if any."""
    if tolerance.exact:
        expected = expected.astype(got.dtype)
    with np.errstate(invalid="ignore"):
        got, expected = got.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
        allowed = tolerance.absolute + tolerance.relative * np.abs(expected)
        excess = np.nan_to_num(np.abs(got - expected) - allowed, nan=np.inf)
    if not (excess > 0).any():
        return None
    worst = int(excess.argmax())
    margin = "exactly" if tolerance.exact else f"within {allowed[worst]:.2g}"
    return worst, f"is {got[worst]:.7g}, expected {expected[worst]:.7g} {margin}"


def element_name(name: str, tensor: Tensor, offset: int) -> str:
    """`dx[0, 1, 2, 3]`, for an offset into a tensor without gaps."""
    pairs = zip(tensor.shape, tensor.strides, strict=True)
    return f"{name}{[offset // stride % length for length, stride in pairs]}"


def _stored_mantissa_bits(dtype: DType) -> int:
    """More than `mantissa_bits` for a type such as tf32, which is stored as a wider one."""
    return max(each.mantissa_bits for each in DTYPES.values() if each.numpy == dtype.numpy)
