"""The arithmetic of AMD's matrix instructions, where it is not that of IEEE 754."""

from fractions import Fraction
from math import copysign, frexp

import numpy as np
import pytest

from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import BF16, FP16, TF32
from tests.kernels.emulator.test_instructions import emulated_maps, multiply

WMMA = "wmma_16x16x16_gfx11"
FP16_MFMA = ["mfma_16x16x16", "mfma_32x32x8"]


def product(run, name, dtype, a, b, c, **options):
    """a @ b + c by one instruction, as whole matrices."""
    maps = emulated_maps(run, name)
    result = np.zeros(c.shape, np.float32)
    result[maps[2]] = multiply(run, name, dtype, a[maps[0]], b[maps[1]], c[maps[2]], **options)
    return result


def filled(name, left, right):
    atom = ATOMS[name]
    m, n, k = atom.m, atom.n, atom.k
    return np.full((m, k), float(left)), np.full((k, n), float(right)), np.zeros((m, n))


def exponent(value, least=-1000):
    return max(frexp(value)[1] - 1, least) if value else -1000


def dot2(total, pairs, least_exponent):
    """One step of gfx11's WMMA in exact arithmetic, as AMD's rocjitsu describes it."""
    terms = [total, *(x * y for x, y in pairs)]
    if not any(terms):
        return 0.0
    aligned = max(exponent(x, least_exponent) + exponent(y, least_exponent) for x, y in pairs)
    unit = Fraction(2) ** max(aligned - 24, max(map(exponent, terms)) - 26)
    sign = copysign(1, total)
    counts = [Fraction(abs(term)) // unit for term in terms]
    units = sum(n if copysign(1, it) == sign else ~n for n, it in zip(counts, terms, strict=True))
    return float(np.float32(sign * float(units * unit))) + 0.0


@pytest.mark.parametrize("dtype", [FP16, BF16], ids=str)
@pytest.mark.parametrize("spread", [0, 3, 20])
def test_gfx11_adds_as_amd_describes_it(run, dtype, spread):
    random = np.random.default_rng(spread)
    values = random.normal(size=(3, 16, 16)) if spread else random.integers(-2, 3, (3, 16, 16))
    values = values * np.exp2(-random.integers(0, spread + 1, values.shape))
    a, b, c = values.astype(dtype.numpy).astype(float)
    expected = c.copy()
    for row, column, k in np.ndindex(16, 16, 8):
        pairs = [(a[row, i], b[i, column]) for i in (2 * k, 2 * k + 1)]
        expected[row, column] = dot2(expected[row, column], pairs, -14 if dtype == FP16 else -126)
    assert (expected != a @ b + c).any()
    np.testing.assert_array_equal(product(run, WMMA, dtype, a, b, c), expected)


def test_gfx11_keeps_infinity_and_nan(run):
    a, b, c = filled(WMMA, 1, -1)
    a[0, 3], a[1, 0], a[2, :2], c[3] = np.inf, np.nan, (np.inf, -np.inf), np.inf
    got = product(run, WMMA, FP16, a, b, c)
    np.testing.assert_array_equal(got[:5, 0].round(), [-np.inf, np.nan, np.nan, np.inf, -16])


@pytest.mark.parametrize("name", FP16_MFMA)
@pytest.mark.parametrize(("dtype", "tiny"), [(FP16, 2.0**-15), (BF16, 2.0**-127)], ids=str)
def test_only_gfx90a_flushes_subnormal_operands(run, name, dtype, tiny):
    def first(arch, left, right):
        prefix = "flushing_" * (dtype == FP16)
        return product(run, name, dtype, *filled(name, left, right), arch=arch, prefix=prefix)[0, 0]

    assert first("gfx90a", tiny, 4) == first("gfx90a", 4, tiny) == 0
    assert first("gfx90a", 2 * tiny, 2) == first("gfx942", tiny, 4) == 4 * tiny * ATOMS[name].k


@pytest.mark.parametrize("name", FP16_MFMA)
@pytest.mark.parametrize("tiny", [2.0**-24, -(2.0**-24), 2.0**-14 - 2.0**-24])
@pytest.mark.parametrize("side", [0, 1])
def test_one_subnormal_in_any_place_survives_on_gfx90a(run, name, tiny, side):
    random = np.random.default_rng(side)
    for k in range(ATOMS[name].k):
        a, b, c = filled(name, 0, 0)
        sparse, dense = (b.T, a.T) if side else (a, b)
        dense[...] = random.integers(1, 9, dense.shape)
        sparse[random.integers(len(sparse)), k] = tiny
        np.testing.assert_array_equal(product(run, name, FP16, a, b, c, arch="gfx90a"), a @ b)


@pytest.mark.parametrize("name", FP16_MFMA)
def test_infinity_times_a_subnormal_is_infinite_on_gfx90a(run, name):
    assert (product(run, name, FP16, *filled(name, np.inf, 2**-24), arch="gfx90a") == np.inf).all()


@pytest.mark.parametrize("name", [name for name in ATOMS if name.endswith("bf16x3")])
def test_tf32_on_gfx950_keeps_infinities_and_the_largest_numbers(run, name):
    largest = float(np.finfo(np.float32).max)
    # The low parts of the first three are zero, positive and negative.
    values = np.array([1, 1 + 2**-10, 1 - 2**-10, -300.25, 0, np.inf, -np.inf, np.nan, 2**-9])
    a, b, c = filled(name, 0, 0)
    a[:9, 5], b[5, :9] = values, values
    a[9, 5], b[5, 9] = largest, -largest
    with np.errstate(all="ignore"):
        expected = np.outer(a[:10, 5], b[5, :10]).astype(np.float32)
    got = product(run, name, TF32, a, b, c)[:10, :10]
    # Products of the largest number with one of about 1 or more are at the edge of overflow.
    got[9, :4] = got[:4, 9] = expected[9, :4] = expected[:4, 9] = got[9, 9] = expected[9, 9] = 0
    np.testing.assert_allclose(got, expected, rtol=2**-15)
