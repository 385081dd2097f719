"""The emulator as a device: memory, the order of threads, and whole kernels."""

import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of, symbol_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.devices.emu_runtime import emulate, load_kernel
from ckprof.registry.errors import CompileError, DeviceError, OutOfMemoryError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem


@pytest.fixture
def device():
    return open_device(describe("emu:gfx942"))


def test_memory_round_trip(device):
    first, second = device.allocate(100), device.allocate(100)
    assert first % 256 == second % 256 == device.allocate(0) % 256 == 0
    device.upload(first, np.arange(100, dtype=np.uint8))
    device.fill(second, 255, 100)
    device.copy(second + 10, first + 50, 5)
    result = np.zeros(7, np.uint8)
    device.download(result, second + 9)
    assert list(result) == [255, 50, 51, 52, 53, 54, 255]


def test_the_host_cannot_overrun_device_memory(device):
    address = device.allocate(100)
    with pytest.raises(DeviceError, match="in no allocation"):
        device.fill(address + 1, 0, 100)
    with pytest.raises(DeviceError, match="in no allocation"):
        device.download(np.zeros(101, np.uint8), address)
    with pytest.raises(DeviceError, match="contiguous"):
        device.upload(address, np.zeros(100, np.uint8)[::-1])
    device.free(address)
    with pytest.raises(DeviceError, match="no allocation starts"):
        device.free(address)


def test_allocations_are_lazy_and_limited(device):
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    size = device.info.memory_bytes * 2 // 3
    before = resident_bytes()
    address = device.allocate(size)
    device.fill(address + size - 1, 1, 1)
    assert resident_bytes() - before < size / 10
    with pytest.raises(OutOfMemoryError, match="emu:gfx942 cannot allocate"):
        device.allocate(size)
    device.free(address)
    device.allocate(size)


def test_every_thread_runs_once_in_an_order_that_the_seed_decides(run):
    body = """
      const int turn = to_float(load_global<1>(config.clock, 0, true).get(0));
      const float me = block_index() * Config::threads + thread;
      store_global(config.order, turn, Word{{me + block_count()}}, true);
      atomic_add(config.clock, 0, 1.0f);
    """

    def order_under(seed):
        order = np.zeros(12 * 100, np.float32)
        run(body, blocks=12, threads=100, seed=seed, clock=np.zeros(1, np.float32), order=order)
        return order.astype(int) - 12

    orders = [order_under(seed) for seed in range(8)]
    assert all(sorted(order) == list(range(1200)) for order in orders)
    assert (order_under(0) == orders[0]).all()
    firsts = np.array([order[0] for order in orders])
    for part in (firsts // 100, firsts % 100 // 32, firsts % 100 % 32):
        assert len(set(part)) > 1


def test_integer_atomics(run):
    body = """
      atomic_add(config.out, 0, uint32{3});
      atomic_max(config.out, 1, multiply_high(uint32(thread) << 22, 0xffffffff));
    """
    out = np.zeros(2, np.float32)
    run(body, threads=1024, out=out)
    assert list(out.view(np.uint32)) == [3 * 1024, (1023 << 22) - 1]


def test_each_block_starts_with_nan_in_shared_memory(run):
    body = """
      const int at = (block_index() * Config::threads + thread) * 4;
      store_global(config.out, at, load_shared<float, 4>(thread * 16), true);
      store_shared(thread * 16, Quad{});
    """
    out = np.zeros(3 * 256, np.float32)
    run(body, blocks=3, shared_bytes=1024, out=out)
    assert np.isnan(out).all()
    assert np.isnan(out.view(np.float16)).all()


@pytest.mark.parametrize("arch", ["sm_80", "gfx950"])
def test_a_pipeline_of_copies_delivers_data_and_zeros(run, arch):
    body = """
      const auto fetch = [&](int step) {
        const int at = (step * 64 + thread) * 4;
        copy_async<4>((step % 3 * 64 + thread) * 16, config.data, at, at < config.data.size);
        commit_copies();
      };
      fetch(0);
      fetch(1);
      for (int step = 0; step < 5; ++step) {
        wait_copies<1, 1>();
        block_sync();
        fetch(step + 2);
        const auto mirrored = load_shared<float, 4>((step % 3 * 64 + 63 - thread) * 16);
        store_global(config.out, (step * 64 + 63 - thread) * 4, mirrored, true);
      }
    """
    data, out = np.arange(1100, dtype=np.float32), np.ones(1280, np.float32)
    run(body, arch, shared_bytes=3072, data=data, out=out)
    np.testing.assert_array_equal(out, np.pad(data, (0, 180)))


def test_an_access_of_no_hardware_width_does_not_compile(run):
    with pytest.raises(CompileError, match="width"):
        run("load_shared<float, 3>(0);")


def reference_error(arch):
    """Runs the reference kernel on NumPy's own memory."""
    problem = ConvBwdDataProblem(
        dtype="fp16", g=2, n=2, k=3, c=5, filter=(3, 2), input=(9, 8), strides=(2, 3)
    )
    tensors, random = problem.tensors, np.random.default_rng(0)
    flat = {name: random.integers(-9, 9, it.span).astype(it.dtype) for name, it in tensors.items()}
    flat["dx"] = np.full(problem.x.span, np.nan, np.float32)
    views = {
        name: as_strided(flat[name], it.shape, np.multiply(it.strides, flat[name].itemsize))
        for name, it in tensors.items()
    }
    info = describe(f"emu:{arch}")
    [launch] = problem.reference_program().launches
    kernel = load_kernel(build(compiler_for(info), launch).path, symbol_of(launch))
    argument = argument_of(launch, {name: array.ctypes.data for name, array in flat.items()})
    emulate(kernel, argument, info.target, blocks=launch.blocks, threads=launch.threads)
    return np.abs(views["dx"] - problem.reference(views)["dx"]).max()


def test_every_target_runs_the_reference_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reference_error, TARGETS)) == [0] * len(TARGETS)
