"""The fp8 conversions that all back ends share, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from ckprof.registry.dtypes import FP8, FP8_FNUZ
from tests.emulator.test_numbers import assert_same_bits

pytestmark = pytest.mark.parametrize("dtype", [FP8, FP8_FNUZ], ids=str)

CONVERT = """
  for (int i = thread; i < config.source.size; i += Config::threads) {
    using T = typename Config::T;
    const float value = to_float(load_global<1>(config.source, i, true).get(0));
    store_global(config.result, i, Vector<T, 1>{{from_float<T>(value)}}, true);
  }
"""


def test_every_byte_widens_exactly(run, dtype):
    source, result = np.arange(256, dtype=np.uint8).view(dtype.numpy), np.zeros(256, np.float32)
    run(CONVERT, source=source, result=result, T=dtype.sum_type)
    assert_same_bits(result, source.astype(np.float32))


def test_rounding_is_to_nearest_even_and_saturates(run, dtype):
    # Every tie of fp8 is a bf16 value.
    bits = np.arange(2**16, dtype=np.uint32) << 16
    source = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
    result, largest = np.zeros(source.size, dtype.numpy), float(ml_dtypes.finfo(dtype.numpy).max)
    run(CONVERT, source=source, result=result, T=dtype)
    with np.errstate(invalid="ignore"):
        assert_same_bits(result, source.clip(-largest, largest).astype(dtype.numpy))
