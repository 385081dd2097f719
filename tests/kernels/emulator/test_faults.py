"""Each kind of fault is caught, and the nearest correct kernel is not."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.runtime.devices.emu import Emulator
from ckprof.registry.core.launch import Runtime
from ckprof.registry.errors import DeviceError

MULTIPLY = "Quad c{}; multiply_add(instruction::mma_16x8x8_tf32{}, c, Vector<float, 2>{}, c);"
COPY = "copy_async<4>(thread * 16, config.data, thread * 4, true); commit_copies();"
READ_OWN = "load_shared<float, 4>(thread * 16);"
READ_OTHER = "load_shared<float, 4>((thread ^ 1) * 16);"
WRITE_OWN = "store_shared(thread * 16, Quad{});"


def faults_on(arch, *cases):
    return [pytest.param(arch, body, message, id=message[:40]) for body, message in cases]


FAULTS = [
    *faults_on(
        "sm_80",
        (
            "load_global<1>(config.data, 256, thread == 5);",
            r"^global access out of bounds in block 0, thread 5: reads 4 bytes at address 0x\w+, "
            r"element 256 of 256 \(test.hpp:1\)$",
        ),
        ("store_global(config.data, -1, Word{}, true);", "out of bounds .* writes .* element -1 "),
        ("atomic_add(config.data, int64{1} << 62, 1.0f);", "out of bounds .* updates"),
        ("load_global<4>(Global<float>{config.data.data, 6}, 4, true);", "element 4 of 6"),
        ("load_global<1>(Global<float>{config.data.data, 999}, 256, true);", "in no allocation"),
        ("load_global<1>(Global<float>{nullptr, 1}, 0, true);", "address 0x0, .* no allocation"),
        ("load_global<4>(config.data, 2, true);", "misaligned global access"),
        ("copy_async<4>(thread * 16, config.data, 256, true);", "global access out of bounds"),
        ("store_shared(1024, Word{});", "shared access out of bounds .* at address 1024;"),
        ("load_shared<float, 1>(-4);", "shared access out of bounds .* at address -4;"),
        ("load_shared<float, 4>(8);", "misaligned shared access .* 16 bytes at address 8"),
        ("load_matrices<fp16, 1, false>(lane * 8);", "misaligned shared access .* thread (1|33):"),
        ("uniform(thread / 16);", "value not uniform"),
        ("if (!lane) uniform(0); block_sync();", "missing lanes .* waits at uniform"),
        ("uniform(1 / (thread - thread_index()));", "division by zero"),
        ("Quad four; four.set(thread, 0);", "register index out of bounds"),
        ("if (lane < 31) block_sync();", "divergent barrier .* is at the kernel's end"),
        ("if (lane < 9) block_sync();\nelse block_sync();", "thread (9|41) is at another"),
        ("if (thread < 32) block_sync();\nelse block_sync();", "is at another block_sync"),
        (f"if (lane != 3) {{ {MULTIPLY} }}", "missing lanes .* is at the kernel's end"),
        (f"if (lane != 3) {{ {MULTIPLY} }} block_sync();", "multiply_add, .* is at block_sync"),
        ("if (lane) load_matrices<fp16, 1, false>(0);", "missing lanes .* load_matrices"),
        (WRITE_OWN + READ_OTHER, "missing barrier"),
        ("store_shared(0, Word{});", r"missing barrier .* writes .* which thread \d+ wrote"),
        (READ_OWN + READ_OTHER + "if (!thread) store_shared(14, Vector<fp16, 1>{});", "barrier"),
        (WRITE_OWN + "load_matrices<fp16, 4, false>(thread * 16);", "missing barrier .* reads"),
        ("load_matrices<fp16, 4, true>(thread * 16);" + WRITE_OWN, "other threads read"),
        ("increment_shared(0); load_shared<float, 1>(0);", "missing barrier"),
        ("if (!thread) store_shared(0, Word{}); else increment_shared(0);", "missing barrier"),
        (COPY + READ_OWN, "copy in flight .* reads"),
        (COPY + WRITE_OWN, "copy in flight .* writes"),
        (COPY + COPY, "copy in flight"),
        (COPY + "block_sync();" + READ_OTHER, "copy in flight"),
        (COPY + "wait_copies<1, 1>();" + READ_OWN, "copy in flight"),
        (COPY + "block_sync(); wait_copies<0, 1>();" + READ_OTHER, "in flight|missing barrier"),
        (READ_OTHER + COPY, "in flight|missing barrier"),
        (
            "copy_async<4>(thread * 16, config.data, 0, true); wait_copies<0, 1>();" + READ_OWN,
            "copy in flight",
        ),
    ),
    *faults_on(
        "gfx942",
        (COPY, "unsupported instruction .* gfx942 has no 16-byte copy_async"),
        ("load_matrices<fp16, 4, false>(0);", "gfx942 has no ldmatrix"),
        ("uniform(thread / 32);", "value not uniform"),
    ),
    *faults_on(
        "gfx950",
        ("copy_async<2>(thread * 8, config.data, 0, true);", "gfx950 has no 8-byte copy_async"),
        ("copy_async<1>(thread * 4, config.data, int64{0}, true);", "with a 64-bit offset"),
        (
            "copy_async<1>(thread * 8, config.data, 0, true);",
            "scattered copy in block 0, thread 1: .* address 8, .* at 4",
        ),
        (f"if (thread < 63) {{ {COPY} }}", "missing lanes .* copy_async"),
        (COPY + "commit_copies(); wait_copies<1, 1>();", "short copy group .* has 0"),
    ),
]

CORRECT = [
    ("sm_80", "load_global<4>(config.data, 999, false); load_global<4>(config.data, 252, true);"),
    ("sm_80", "store_global(config.data, -1, Word{}, false);"),
    ("sm_80", "for (int i = 0; i < 3; ++i) uniform(thread / 32 + i);"),
    ("gfx942", "if (thread < 2) for (int i = 0; i < 300000; ++i) uniform(i);"),
    ("gfx1201", "if (lane > 3) uniform(7); uniform(8);"),
    ("sm_80", "if (thread >= 32) return; block_sync();"),
    ("gfx1201", "if (thread < 32) block_sync();\nelse block_sync();"),
    ("sm_80", WRITE_OWN + READ_OWN + WRITE_OWN),
    ("sm_80", "store_shared(thread * 2, Vector<fp16, 1>{});"),
    ("sm_80", COPY + "wait_copies<0, 1>();" + READ_OWN + "block_sync();" + READ_OTHER),
    ("sm_80", COPY + "commit_copies(); wait_copies<1, 1>();" + READ_OWN),
    ("gfx950", COPY + "commit_copies(); wait_copies<1, 0>();" + READ_OWN),
]


@pytest.mark.parametrize(("arch", "body", "message"), FAULTS)
def test_fault_is_caught_in_any_order(run, arch, body, message):
    for seed in range(4):
        with pytest.raises(DeviceError, match=message):
            run(body, arch, shared_bytes=1024, seed=seed, data=np.zeros(256, np.float32))


@pytest.mark.parametrize(("arch", "body"), CORRECT)
def test_correct_kernel_passes(run, arch, body):
    data = np.ones(256, np.float32)
    run(body, arch, shared_bytes=1024, blocks=2, data=data)
    assert (data == 1).all()


ROTATE = """
  auto value = load_global<1>(config.data, thread, true);
  for (int step = 0; step < 3; ++step) {
    store_shared(thread * 4, value);
    if (config.deleted != 1) block_sync();
    value = load_shared<float, 1>((thread + config.distance) % Config::threads * 4);
    if (config.deleted != 2) block_sync();
  }
  store_global(config.data, thread, value, true);
"""


@pytest.mark.parametrize("distance", [1, 64])
@pytest.mark.parametrize("arch", ["sm_80", "gfx942"])
def test_deleting_either_barrier_fails_and_spoils_nothing(run, arch, distance):
    device = Emulator(describe(f"emu:{arch}"))

    def rotated(deleted):
        data = np.arange(128, dtype=np.float32)
        members = {"deleted": Runtime(deleted), "distance": Runtime(distance), "data": data}
        run(ROTATE, device, threads=128, shared_bytes=512, **members)
        return data

    for deleted in (1, 2) * 3:
        with pytest.raises(DeviceError, match=r"^missing barrier in block 0, thread \d+: .*ddress"):
            rotated(deleted)
        np.testing.assert_array_equal(rotated(0), np.roll(np.arange(128), -3 * distance))


def test_a_copy_stays_in_flight_through_millions_of_barriers(run):
    body = f"{COPY} for (int i = 0; i < 2200000; ++i) block_sync(); {READ_OWN}"
    with pytest.raises(DeviceError, match="copy in flight"):
        run(body, threads=1, shared_bytes=16, data=np.zeros(4, np.float32))


def test_only_a_64_bit_offset_passes_2_gib(run):
    device = Emulator(describe("emu:gfx942"))
    address = Runtime(device.allocate(2**31 + 4), "uint64")
    body = """
      const Global<float> huge = {reinterpret_cast<float*>(config.address), (1 << 29) + 1};
      store_global(huge, config.offset, Word{{7}}, true);
    """
    run(body, device, address=address, offset=Runtime(2**29 - 1))
    run(body, device, address=address, offset=Runtime(2**29, "int64"))
    written = np.zeros(2, np.float32)
    device.download(written, address.value + 2**31 - 4)
    assert list(written) == [7, 7]
    with pytest.raises(DeviceError, match="offset overflow"):
        run(body, device, address=address, offset=Runtime(2**29))


def test_freed_memory_is_out_of_bounds(run):
    device = Emulator(describe("emu:sm_80"))
    address = Runtime(device.allocate(4), "uint64")
    body = "load_global<1>(Global<float>{reinterpret_cast<float*>(config.address), 1}, 0, true);"
    run(body, device, address=address)
    device.free(address.value)
    with pytest.raises(DeviceError, match="in no allocation"):
        run(body, device, address=address)


@pytest.mark.parametrize(
    ("arch", "shape", "message"),
    [
        ("sm_80", {"threads": 1025}, "1025 threads per block; sm_80 allows 1 to 1024"),
        ("gfx942", {"shared_bytes": 65537}, "65537 bytes of shared memory"),
        ("sm_80", {"blocks": 0}, "0 blocks"),
        ("sm_80", {"blocks": 2**31}, "2147483648 blocks"),
        ("gfx942", {"blocks": 2**24, "threads": 256}, "16777216 blocks"),
    ],
)
def test_the_targets_limits_hold(run, arch, shape, message):
    with pytest.raises(DeviceError, match=f"invalid launch: {message}"):
        run("", arch, **shape)
