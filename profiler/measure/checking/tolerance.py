"""How far an output may lie from the reference, for the data that checks generate."""

from dataclasses import dataclass, replace
from math import prod, sqrt
from typing import Any

import ml_dtypes
import numpy as np

from ckprof.profiler.measure.checking.memory import POISON
from ckprof.registry.core.problem import COARSE_BITS, COARSE_TERMS, Array, Problem, Tensor
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import ALL_DTYPES, E8M0, FP16, FP32, DType
from ckprof.registry.hardware.targets import Target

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
    """Adds this multiple of what a bounded reference allows the element."""
    drift: float = 0
    """An element also passes if it is the rounding of a sum this close to the expected one."""
    any_non_finite: bool = False
    """Whether Inf, -Inf and NaN pass for one another."""


EXACT = Tolerance(0, 0)
"""Sums of small integers are exact in fp32, in any order."""


def input_scale(problem: Problem) -> float:
    """A power of two that multiplies every input that `is_scalable`, so that no sum overflows fp16.

    An infinity would hide any error in its sum. For fp16 inputs it is 1 up to ten million terms,
    unless a gate multiplies two sums.
    """
    outputs = (tensor.element for tensor in problem.outputs.values())
    factors = sum(map(is_scalable, problem.factor_types))
    fused = problem.fused
    has_operands = fused.fusion.tensors or fused.fusion.scalars
    if FP16 not in (problem.dtype, *outputs) or has_operands or not factors:
        return 1.0
    scale, typical = 1.0, max(_unscaled_output(problem, exact) for exact in (False, True))
    while fused.bound(_MOST_DEVIATIONS * typical * scale**factors, 0).size > _LARGEST_FP16:
        scale /= 2
    return scale


def is_scalable(dtype: DType) -> bool:
    """Integer and packed types are not scaled. They hold values of their whole range."""
    return not (dtype.is_integer or dtype.stored.holds)


def typical_output(problem: Problem, exact: bool = False) -> float:
    """The standard deviation of the longest sum."""
    factors = sum(map(is_scalable, problem.factor_types))
    return _unscaled_output(problem, exact) * input_scale(problem) ** factors


def _unscaled_output(problem: Problem, exact: bool) -> float:
    squares = (_EXACT_MEAN_SQUARE if exact else _mean_square(it) for it in problem.factor_types)
    return sqrt(problem.reduction_length * prod(squares))


def _mean_square(dtype: DType) -> float:
    if dtype == E8M0:  # E8M0 keeps only the exponents of the usual magnitudes.
        return sum(8.0**-exponent for exponent in range(1, 5)) / (1 - SMALLEST_MAGNITUDE)
    if is_scalable(dtype) or dtype.bits > 8:
        return _MEAN_SQUARE
    codes = np.arange(2**dtype.bits, dtype=np.uint8)
    return float(np.mean(codes.view(dtype.numpy).astype(np.float64) ** 2))


def drift_on(target: Target, problem: Problem) -> float:
    """How far the target's own arithmetic can take a sum of small integers from its exact value.

    Only gfx11's dot2 arithmetic does that. WMMA has it, and so have the vector instructions that
    a compiler may make of any two products of 16-bit floats. Narrower floats are widened to those.
    """
    operand = problem.operand_type
    has_dot2 = any(ATOMS[name].sums == "dot2" for name in target.atoms)
    if not has_dot2 or operand.is_integer or operand.bits > 16:
        return 0
    smallest_term = input_scale(problem) ** sum(map(is_scalable, problem.factor_types))
    largest_term = smallest_term * 2 ** len(problem.factor_types)
    # While the accumulator is under four of the largest terms, a step loses up to three units of
    # 2^-24 of such a term, and four more in its rounding. A larger accumulator has a finer unit
    # than its last place, so it only rounds what was lost before.
    per_term = 2.0**-21 * largest_term
    last_place = 2 * FP32.unit_roundoff * _MOST_DEVIATIONS * typical_output(problem, exact=True)
    # The losses have either sign and grow rare in a long sum, which stays far inside the cap.
    return min(problem.reduction_length * per_term + last_place, smallest_term / 8)


def tolerance_for(
    problem: Problem, output: DType, exact: bool = False, drift: float = 0
) -> Tolerance:
    """The error that summing, a fused epilogue and one rounding can explain, and no more.

    `drift` is what the target's arithmetic adds to an exact case.
    """
    if output.is_integer:
        return EXACT
    if exact and not problem.fused:
        return replace(EXACT, drift=drift)
    # Integer sums become fp32 on their way to a floating-point output.
    operand = problem.operand_type
    ulp = 2 * (FP32 if operand.is_integer else operand.sum_type).unit_roundoff
    # Matrix units truncate, so errors add up instead of cancelling: up to an ulp of the partial
    # sum for each term. The cap keeps the tolerance far below the signal at any length.
    share = min(2 * (problem.reduction_length + 8) * ulp, 1 / 8)
    relative = ulp + 2.0 ** -(_stored_mantissa_bits(output) + 1)
    if problem.allows_coarse_sums:
        # Each term of a run is cut at the last bit of a partial sum. Those errors have the terms'
        # signs, so they scatter, and keep the same share of a sum of any number of runs.
        share += _MOST_DEVIATIONS * sqrt(COARSE_TERMS / 3) * 2.0 ** (1 - COARSE_BITS)
    elif not exact and problem.dtype.mantissa_bits < _stored_mantissa_bits(problem.dtype):
        # Truncating both operands shrinks every product by up to two of their ulps. That shrinks
        # the sum by the mean, and scatters it by less than a third of an ulp of a typical output.
        operand_ulp = 2 * problem.dtype.unit_roundoff
        share += 6 * operand_ulp
        relative += 2 * operand_ulp
    absolute = drift if exact else share * typical_output(problem)
    if problem.fused:
        typical = typical_output(problem, exact)
        size, slope = problem.fused.bound(_MOST_DEVIATIONS * typical, 2 if exact else 1)
        absolute = slope * absolute + 4 * ulp * size
    # Below the normal range, rounding errs by a fixed amount.
    return Tolerance(absolute + float(_limits(output.numpy).smallest_subnormal) / 2, relative)


def bounded_tolerance(output: DType, slack: float = 1) -> Tolerance:
    """The error that a bounded reference allows, plus one rounding."""
    if output.is_integer:
        return EXACT
    smallest = float(_limits(output.numpy).smallest_subnormal)
    return Tolerance(smallest / 2, output.unit_roundoff, slack * (1 + output.unit_roundoff))


def rounded(values: Array, dtype: "np.dtype[Any]") -> Array:
    """Round values as a kernel stores them: integers wrap around, and 8-bit floats saturate."""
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

    `own` is the error that each element is allowed. Where that is NaN, `got` must still be poison.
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
        lowest, highest = (
            rounded(expected + shift if shift else expected, got.dtype).astype(np.float64).ravel()
            for shift in (-tolerance.drift, tolerance.drift)
        )
        expected = lowest if tolerance == EXACT else expected
        got, expected = (it.astype(np.float64).ravel() for it in (got, expected))
        allowed = tolerance.absolute + tolerance.relative * np.abs(expected)
        allowed += 0 if own is None else tolerance.own * own.ravel()
        excess = np.nan_to_num(np.abs(got - expected) - allowed, nan=np.inf)
        excess[(lowest <= got) & (got <= highest)] = 0
        if tolerance.any_non_finite:
            excess[~np.isfinite(got) & ~np.isfinite(expected)] = 0
    if not (excess > 0).any():
        return None
    worst = int(excess.argmax())
    margin = "exactly" if tolerance == EXACT else f"within {allowed[worst]:.2g}"
    if tolerance.drift:
        margin = f"within {tolerance.drift:.2g} before rounding"
    found = f"is {got[worst]:.7g}, expected {expected[worst]:.7g}"
    return worst, f"{found} {margin}" if np.isfinite(expected[worst]) else found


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
