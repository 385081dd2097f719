"""The split-K reducer against NumPy."""

import numpy as np
import pytest

from ckprof.registry.core.launch import Buffer
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.parts.reduce import FEW_SLICES, MANY_SLICES, sum_slices
from tests.registry.parts.support import run_launch


def summed(partials, vector, tuning, seed=0):
    rows, _, length = partials.shape
    output = np.full((rows, length), np.nan, np.float32)
    buffers = Buffer("partials", FP32, partials.size), Buffer("output", FP32, output.size)
    plan = sum_slices(*buffers, vector, tuning, length)
    run_launch(plan, seed=seed, partials=partials, output=output)
    return output


@pytest.mark.parametrize(("vector", "tuning"), [(4, MANY_SLICES), (1, FEW_SLICES)])
@pytest.mark.parametrize("slices", [1, 2, 3, 5, 9, 17, 67, 301])
def test_every_slice_of_every_row_counts_once(slices, vector, tuning):
    shape = 3, slices, 267 * vector
    partials = np.random.default_rng(slices).integers(1, 100, shape).astype(np.float32)
    np.testing.assert_array_equal(summed(partials, vector, tuning), partials.sum(axis=1))


def test_sums_repeat_bit_for_bit_in_any_order_of_the_waves():
    partials = np.random.default_rng(0).normal(size=(1, 301, 100)).astype(np.float32)
    first, second = (summed(partials, 4, MANY_SLICES, seed) for seed in (1, 2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, partials.sum(axis=1, dtype=float), atol=1e-4)
