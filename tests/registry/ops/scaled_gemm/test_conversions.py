"""Every conversion of a narrow type, on all bit patterns, against ml_dtypes."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from ckprof.profiler.measure.checking.case import addresses_of
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.core.launch import Buffer, Launch, Program
from ckprof.registry.hardware.dtypes import (
    BF16,
    BYTE_FLOATS,
    E8M0,
    FP16,
    FP32,
    INT4,
    INT8,
    MX_FLOATS,
)
from tests.kernels.emulator.test_numbers import assert_same_bits
from tests.registry.ops.scaled_gemm.support import packed

FLOATS = (*BYTE_FLOATS, *MX_FLOATS)
NARROW = (*FLOATS, E8M0, INT4, INT8)
UNPACKED = [
    *((dtype, wide) for dtype in (*FLOATS, INT4, INT8) for wide in (FP16, BF16)),
    *((INT4, wide) for wide in BYTE_FLOATS),
]
pytestmark = [
    pytest.mark.parametrize("spec", ["emu:sm_80", pytest.param(None, marks=pytest.mark.gpu)]),
    pytest.mark.filterwarnings("ignore:invalid value encountered"),
]


def launch_of(entry, source_type, result_type, size=0, count=0):
    config = {
        "source": Buffer("source", source_type, size),
        "result": Buffer("result", result_type, count),
    }
    return Launch(str(Path(__file__).with_name("conversions.hpp")), entry, config, 1, 64)


@cache
def opened(spec):
    """For a GPU, most of the kernels are compiled ahead, in parallel."""
    info = describe(spec)
    launches = [launch_of("in_runs", dtype.stored, wide) for dtype, wide in UNPACKED]
    launches += [
        launch_of("one_by_one", *pair) for it in NARROW for pair in ((it, FP32), (FP32, it))
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(build, compiler_for(info)), () if info.emulated else launches))
    return open_device(info)


def convert(spec, entry, source, source_type, result_type, count=None):
    device, count = opened(spec), count or source.size
    launch = launch_of(entry, source_type, result_type, source.size, count)
    loaded = Loaded(device, Executable.build(compiler_for(device.info), Program((launch,))))
    with Arena(device, 0) as arena:
        regions = {
            "source": arena.allocate(source.nbytes),
            "result": arena.allocate(count * result_type.numpy.itemsize),
        }
        arena.write(regions["source"], source)
        loaded.enqueue(addresses_of(regions))
        return arena.read(regions["result"], result_type.numpy)


def every_value(dtype):
    return np.arange(2**dtype.bits, dtype=np.uint8).view(dtype.numpy)


def every_pair(dtype):
    """Each value beside each other one, at every place in a run."""
    values = every_value(dtype)
    pairs = np.stack(np.meshgrid(values, values), axis=-1).ravel()
    return np.concatenate([np.roll(pairs, shift) for shift in range(32 if dtype.bits < 8 else 2)])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_every_value_widens_exactly(spec, dtype):
    values = every_value(dtype)
    assert_same_bits(convert(spec, "one_by_one", values, dtype, FP32), values.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rounding_is_to_nearest_even_and_saturates(spec, dtype):
    # Every tie is a bf16 value.
    bits = np.arange(2**16, dtype=np.uint32) << 16
    source = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
    source = source if dtype.is_fp8 else source[~np.isnan(source)]
    largest = float(ml_dtypes.finfo(dtype.numpy).max)
    expected = source.clip(-largest, largest).astype(dtype.numpy)
    assert_same_bits(convert(spec, "one_by_one", source, FP32, dtype), expected)


@pytest.mark.parametrize("dtype", [E8M0, INT4], ids=str)
def test_every_value_comes_back(spec, dtype):
    values = every_value(dtype)
    assert_same_bits(convert(spec, "one_by_one", values.astype(np.float32), FP32, dtype), values)


@pytest.mark.parametrize(("dtype", "wide"), UNPACKED, ids=str)
def test_the_main_loops_unpack_every_pair_exactly(spec, dtype, wide):
    values = every_pair(dtype)
    stored = np.ascontiguousarray(packed(values, dtype, 0))
    got = convert(spec, "in_runs", stored, dtype.stored, wide, values.size)
    assert_same_bits(got, values.astype(np.float32).astype(wide.numpy))


@pytest.mark.parametrize("wide", [FP16, BF16, *BYTE_FLOATS], ids=str)
def test_shuffled_words_unpack_in_the_order_of_k(spec, wide):
    values = every_pair(INT4)
    stored = packed(values.reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel(), INT4, 0)
    got = convert(spec, "in_shuffled_words", stored, INT4.stored, wide, values.size)
    assert_same_bits(got, values.astype(np.float32).astype(wide.numpy))
