"""How far an output may lie from the reference, for the data that checks generate."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import Any

import ml_dtypes
import numpy as np

from ckprof.profiler.checking.memory import POISON
from ckprof.registry.dtypes import ALL_DTYPES, E8M0, FP16, DType
from ckprof.registry.problem import COARSE_BITS, COARSE_TERMS, Array, Problem, Tensor

SMALLEST_MAGNITUDE = 1 / 16
"""Real-valued inputs have magnitudes from this to 1, so no term is negligible or subnormal."""
_MEAN_SQUARE = (1 + SMALLEST_MAGNITUDE + SMALLEST_MAGNITUDE**2) / 3
_EXACT_MEAN_SQUARE = (1**2 + 2**2) / 2
_LARGEST_FP16 = 65504
_limits: Any = ml_dtypes.finfo
# No sum lies further out than this many standard deviations.
_MOST_DEVIATIONS = 8


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|got - expected| <= absolute + relative * |expected|`.

    So does one that is the expected value in the output's type, which may wrap or saturate.
    """

    absolute: float
    relative: float
    own: float = 0
    """Adds this multiple of what an examiner allows the element."""


EXACT = Tolerance(0, 0)
"""Sums of small integers are exact in fp32, in any order."""


def input_scale(problem: Problem) -> float:
    """A power of two that multiplies every input that `is_scalable`, so that no sum overflows fp16.

    An infinity would hide any error in its sum. For fp16 inputs it is 1 up to ten million terms.
    """
    outputs = (tensor.element for tensor in problem.outputs.values())
    factors = sum(map(is_scalable, problem.factor_types))
    if FP16 not in (problem.dtype, *outputs) or problem.fused or not factors:
        return 1.0
    scale, typical = 1.0, max(_unscaled_output(problem, exact) for exact in (False, True))
    while _MOST_DEVIATIONS * typical * scale**factors > _LARGEST_FP16:
        scale /= 2
    return scale


def is_scalable(dtype: DType) -> bool:
    """The other types hold values of their whole range, unless the case is exact."""
    return not (dtype.is_integer or dtype.stored.holds)


def typical_output(problem: Problem, exact: bool = False) -> float:
    """The standard deviation of the longest sum."""
    factors = sum(map(is_scalable, problem.factor_types))
    return _unscaled_output(problem, exact) * input_scale(problem) ** factors


def _unscaled_output(problem: Problem, exact: bool) -> float:
    squares = (_EXACT_MEAN_SQUARE if exact else _mean_square(it) for it in problem.factor_types)
    return sqrt(problem.reduction_length * prod(squares))


def _mean_square(dtype: DType) -> float:
    if dtype == E8M0:  # It keeps the exponents of the usual magnitudes.
        return sum(8.0**-exponent for exponent in range(1, 5)) / (1 - SMALLEST_MAGNITUDE)
    if is_scalable(dtype) or dtype.bits > 8:
        return _MEAN_SQUARE
    codes = np.arange(2**dtype.bits, dtype=np.uint8)
    return float(np.mean(codes.view(dtype.numpy).astype(np.float64) ** 2))


def tolerance_for(problem: Problem, output: DType, exact: bool = False) -> Tolerance:
    """What summing, a fused epilogue and rounding once can explain, and no more."""
    if output.is_integer or (exact and not problem.fused):
        return EXACT
    ulp = 2 * problem.operand_type.sum_type.unit_roundoff
    # Matrix units truncate, so errors add up instead of cancelling: up to an ulp of the partial
    # sum for each term. The cap keeps the tolerance far below the signal at any length.
    share = min(2 * (problem.reduction_length + 8) * ulp, 1 / 8)
    relative = ulp + 2.0 ** -(_stored_mantissa_bits(output) + 1)
    if exact:
        share = 0
    elif problem.allows_coarse_sums:
        # Each term of a run is cut at the last bit of a partial sum. Those errors have the terms'
        # signs, so they scatter, and keep the same share of a sum of any number of runs.
        share += _MOST_DEVIATIONS * sqrt(COARSE_TERMS / 3) * 2.0 ** (1 - COARSE_BITS)
    elif problem.dtype.mantissa_bits < _stored_mantissa_bits(problem.dtype):
        # Truncating both operands shrinks every product by up to two of their ulps. That shrinks
        # the sum by the mean, and scatters it by less than a third of an ulp of a typical output.
        operand_ulp = 2 * problem.dtype.unit_roundoff
        share += 6 * operand_ulp
        relative += 2 * operand_ulp
    absolute = share * typical_output(problem)
    if problem.fused:
        typical = typical_output(problem, exact)
        size, slope = problem.fused.bound(_MOST_DEVIATIONS * typical, 2 if exact else 1)
        absolute = slope * absolute + 4 * ulp * size
    # Below the normal range, rounding errs by a fixed amount.
    return Tolerance(absolute + float(_limits(output.numpy).smallest_subnormal) / 2, relative)


def examined_tolerance(output: DType, slack: float = 1) -> Tolerance:
    """What an examiner allows, and rounding once."""
    smallest = float(_limits(output.numpy).smallest_subnormal)
    return Tolerance(smallest / 2, output.unit_roundoff, slack * (1 + output.unit_roundoff))


def rounded(values: Array, dtype: "np.dtype[Any]") -> Array:
    """As a kernel stores them: integers wrap around, and 8-bit floats saturate."""
    if dtype.kind == "i":
        return values.astype(np.int64).astype(dtype)
    if dtype.itemsize == 1:
        largest = float(_limits(dtype).max)
        values = values.clip(-largest, largest)
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def worst_element(
    got: Array, expected: Array, tolerance: Tolerance, own: "Array | None" = None
) -> tuple[int, str] | None:
    """The flat position and the values of the element furthest outside the tolerance, if any.

    `own` is what an examiner allows each element. Where that is NaN, `got` must still be poison.
    """
    if own is not None and (is_padding := np.isnan(own).ravel()).any():
        flat = got.flatten()
        is_written = (flat.view(np.uint8) != POISON).reshape(flat.size, -1).any(axis=1)
        if (written := np.flatnonzero(is_written & is_padding)).size:
            return int(
                written[0]
            ), f"is padding, but was written with {float(flat[written[0]]):.7g}"
        got, expected, own = (
            np.where(is_padding, np.zeros((), it.dtype), it.ravel()) for it in (got, expected, own)
        )
    with np.errstate(invalid="ignore"):
        stored = rounded(expected, got.dtype)
        expected = stored if tolerance == EXACT else expected
        got, expected, stored = (it.astype(np.float64).ravel() for it in (got, expected, stored))
        allowed = tolerance.absolute + tolerance.relative * np.abs(expected)
        allowed += 0 if own is None else tolerance.own * own.ravel()
        excess = np.nan_to_num(np.abs(got - expected) - allowed, nan=np.inf)
        excess[got == stored] = 0
    if not (excess > 0).any():
        return None
    worst = int(excess.argmax())
    margin = "exactly" if tolerance == EXACT else f"within {allowed[worst]:.2g}"
    return worst, f"is {got[worst]:.7g}, expected {expected[worst]:.7g} {margin}"


def element_name(name: str, tensor: Tensor, offset: int) -> str:
    """`dx[0, 1, 2, 3]`, for an element's offset."""
    index = [0] * len(tensor.shape)
    for axis in np.argsort(tensor.strides)[::-1]:
        if tensor.shape[axis] > 1:
            index[axis], offset = divmod(offset, tensor.strides[axis])
    return f"{name}{index}"


def _stored_mantissa_bits(dtype: DType) -> int:
    """More than `mantissa_bits` for a type such as tf32, which is stored as a wider one."""
    return max(each.mantissa_bits for each in ALL_DTYPES.values() if each.numpy == dtype.numpy)
