"""The 16-bit conversions, against NumPy and ml_dtypes."""

import numpy as np
import pytest

from ckprof.registry.hardware.dtypes import BF16, FP16

pytestmark = [
    pytest.mark.parametrize("dtype", [FP16, BF16], ids=str),
    pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered"),
]


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype.numpy)


def assert_same_bits(actual, expected):
    """A NaN must stay one, but its payload may change."""
    is_nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), is_nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits)[~is_nan], expected.view(bits)[~is_nan])


def test_every_value_widens_exactly(run, dtype):
    body = """
      for (int i = thread; i < config.narrow.size; i += Config::threads) {
        const auto value = load_global<1>(config.narrow, i, true).get(0);
        store_global(config.wide, i, Word{{to_float(value)}}, true);
      }
    """
    narrow, wide = every_value(dtype), np.zeros(2**16, np.float32)
    run(body, narrow=narrow, wide=wide)
    assert_same_bits(wide, narrow.astype(np.float32))


def test_rounding_is_to_nearest_even(run, dtype):
    body = """
      for (int i = 2 * thread; i < config.wide.size; i += 2 * Config::threads) {
        const auto pair = load_global<2>(config.wide, i, true);
        const auto packed = pack_floats<typename Config::T>(pair.get(0), pair.get(1));
        store_global(config.narrow, i, packed, true);
      }
    """
    exact = every_value(dtype).astype(np.float32)
    # Half a step up from each value; from the largest, that is where infinity begins.
    steps = np.diff(exact.astype(np.float64))
    ties = np.concatenate([exact[:-1] + steps / 2, exact[1:] + steps / 2]).astype(np.float32)
    bits = np.concatenate([exact, ties]).view(np.uint32)
    anything = np.random.default_rng(0).integers(2**32, size=2**16, dtype=np.uint32)
    wide = np.concatenate([bits - 1, bits, bits + 1, anything]).view(np.float32)
    narrow = np.zeros(wide.size, dtype.numpy)
    run(body, wide=wide, narrow=narrow, T=dtype)
    assert_same_bits(narrow, wide.astype(dtype.numpy))
