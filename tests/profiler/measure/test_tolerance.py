"""The tolerance admits what correct hardware does, and nothing that a broken kernel does."""

import numpy as np
import pytest

from ckprof.profiler.measure.checking.tolerance import (
    EXACT,
    SMALLEST_MAGNITUDE,
    input_scale,
    tolerance_for,
    worst_element,
)
from ckprof.registry.hardware.dtypes import BF16, FP8, FP16, FP32, TF32, WIDE_FLOATS
from tests.profiler.measure.flawed import pointwise
from tests.registry.ops.gemm.support import gemm

LENGTHS = (1, 2, 9, 256, 4608, 65536)
every_type = pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)


def operands(dtype, length):
    random = np.random.default_rng(length)
    shape = (2, length, max(2**17 // length, 16))
    values = random.uniform(SMALLEST_MAGNITUDE, 1, shape) * random.choice((-1, 1), shape)
    return values.astype(dtype.numpy).astype(np.float64)


def truncated(values, mantissa_bits):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(np.ldexp(fraction, mantissa_bits + 1)), exponent - mantissa_bits - 1)


def matrix_unit_sum(a, b, mantissa_bits):
    """Operands are cut to the instruction's width, and the sum is cut after every four terms."""
    products = truncated(a, mantissa_bits) * truncated(b, mantissa_bits)
    total = 0
    for part in np.add.reduceat(products, range(0, len(products), 4)):
        total = truncated(total + part, 23)
    return total


def passes(got, a, b, dtype):
    tolerance = tolerance_for(pointwise(dtype=dtype, k=len(a)), dtype)
    return worst_element(got.astype(dtype.numpy), (a * b).sum(0), tolerance) is None


@every_type
@pytest.mark.parametrize("length", LENGTHS)
def test_correct_sums_pass(dtype, length):
    a, b = operands(dtype, length)
    assert passes(matrix_unit_sum(a, b, dtype.mantissa_bits), a, b, dtype)
    assert passes(np.cumsum((a * b).astype(np.float32), 0)[-1], a, b, dtype)


@every_type
@pytest.mark.parametrize("length", LENGTHS)
def test_zeros_one_nan_one_infinity_and_a_dropped_tile_fail(dtype, length):
    a, b = operands(dtype, length)
    right = (a * b).sum(0)
    assert not passes(np.zeros_like(right), a, b, dtype)
    assert not passes(np.r_[right[:-1], np.nan], a, b, dtype)
    assert not passes(np.r_[right[:-1], np.inf], a, b, dtype)
    assert not passes((a * b)[:-16].sum(0), a, b, dtype)


@pytest.mark.parametrize("length", LENGTHS[:4])
def test_tf32_does_not_pass_for_fp32(length):
    a, b = operands(FP32, length)
    assert not passes(matrix_unit_sum(a, b, TF32.mantissa_bits), a, b, FP32)


def test_two_halves_rounded_before_they_are_added_fail():
    a, b = operands(BF16, 512)
    halves = (a * b).reshape(2, 256, -1).sum(1).astype(BF16.numpy).astype(np.float64)
    assert not passes(halves.sum(0), a, b, BF16)


def test_the_exact_pass_allows_the_final_rounding_and_nothing_else():
    expected = np.array([3.0, 257.0])
    assert worst_element(np.array([3, 256], BF16.numpy), expected, EXACT) is None
    found = worst_element(np.array([3, 258], BF16.numpy), expected, EXACT)
    assert found == (1, "is 258, expected 256 exactly")


@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
@pytest.mark.parametrize("length", [2**20, 2**24, 2**30])
def test_the_exact_pass_sees_a_dropped_tile_in_a_weight_gradients_sums(dtype, length):
    """Sums of this many products of 1 or 2 with either sign, drawn by how often each occurs."""
    random, products = np.random.default_rng(length), np.array([1, 2, 2, 4, -1, -2, -2, -4])
    scale = input_scale(pointwise(dtype=dtype, k=length))
    rest, tile = (
        random.multinomial(terms, [1 / 8] * 8, 576) @ products * scale**2
        for terms in (length - 32, 32)
    )
    right = (rest + tile).astype(np.float32).astype(dtype.numpy)
    assert np.isfinite(right.astype(np.float64)).all()
    assert worst_element(right, rest + tile, EXACT) is None
    assert worst_element(rest.astype(dtype.numpy), rest + tile, EXACT)


@pytest.mark.parametrize("length", [128, 1024, 16384])
def test_coarse_sums_pass_only_where_they_are_allowed_and_a_dropped_step_never(length):
    a, b = operands(FP8, length)
    coarse = 0
    for run in np.split(a * b, length // 128):
        total = 0
        for part in np.add.reduceat(run, range(0, 128, 4)):
            total = truncated(total + part, 13)
        coarse += total
    strict, allowing = (
        tolerance_for(gemm(1, 1, length, "fp8", coarse_sums=allowed), FP32)
        for allowed in (False, True)
    )
    expected = (a * b).sum(0)
    assert worst_element(coarse, expected, allowing) is None
    assert worst_element(coarse, expected, strict) or length > 1024
    assert worst_element((a * b)[32:].sum(0), expected, allowing)
