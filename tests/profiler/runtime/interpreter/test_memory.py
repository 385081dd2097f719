"""Waits, barriers and ranges, in assembly that is written by hand."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.emu_runtime import KernelError
from ckprof.registry.errors import UnsupportedError
from tests.profiler.runtime.interpreter.support import LANES, run, run_counted

TWO_LOADS = "global_load_dword v3, v1, s[4:5]; global_load_dword v4, v1, s[4:5] offset:4;"
TWO_READS = "ds_write_b32 v1, v0; ds_read_b32 v3, v1; ds_read_b32 v4, v1;"
COPY = "s_mov_b32 m0, 256; buffer_load_dword v1, s[4:7], 0 offen offset:4 lds;"
# v3 is the address of the same lane in the other wave.
WRITE = "v_xor_b32 v3, 256, v1; ds_write_b32 v1, v0;"
READ = "ds_read_b32 v2, v3; s_waitcnt lgkmcnt(0);"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (TWO_LOADS + "s_waitcnt vmcnt(1); v_mov_b32 v2, v3", 1000 + LANES),
        (TWO_LOADS + "s_waitcnt 0xf71; v_mov_b32 v2, v3", 1000 + LANES),
        (TWO_READS + "s_waitcnt lgkmcnt(1); v_mov_b32 v2, v3", LANES),
        (TWO_LOADS.replace("v4", "v3") + "s_waitcnt vmcnt(0); v_mov_b32 v2, v3", 1001 + LANES),
        (COPY + "s_waitcnt vmcnt(0); ds_read_b32 v2, v1 offset:260; s_waitcnt 0", 1001 + LANES),
        ("s_load_dword s10, s[4:5], 0x8; s_waitcnt lgkmcnt(0); v_mov_b32 v2, s10", 1002),
    ],
)
def test_a_wait_covers_the_older_loads(lines, expected):
    np.testing.assert_array_equal(run(lines), expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (TWO_LOADS + "s_waitcnt vmcnt(1); v_mov_b32 v2, v4", "reads v4 .* load in line 8"),
        (TWO_LOADS + "s_waitcnt lgkmcnt(0); v_mov_b32 v2, v3", "reads v3"),
        (TWO_LOADS + "s_barrier; ds_write_b32 v1, v3", "reads v3"),
        (TWO_LOADS + "v_mov_b32 v3, 0", "overwrites v3"),
        (TWO_LOADS + "ds_read_b32 v3, v1", "overwrites v3"),
        (TWO_READS + "s_waitcnt lgkmcnt(1); v_mov_b32 v2, v4", "reads v4"),
        ("ds_bpermute_b32 v2, v1, v0", "reads v2"),
        ("ds_read_b64 a[2:3], v1; v_mfma_f32_16x16x4_f32 a[0:3], v0, v0, a[0:3]", "reads a2"),
        (COPY + "s_waitcnt lgkmcnt(0); s_barrier; ds_read_b32 v2, v1 offset:260", "address 260"),
        # Scalar loads return in any order, so the LDS read may have been overtaken, or not.
        ("s_load_dword s10, s[4:5], 0; ds_read_b32 v3, v1; s_waitcnt lgkmcnt(1);"
         "s_abs_i32 s9, s10", "reads s10"),
        ("ds_read_b32 v2, v1; s_load_dword s10, s[4:5], 0; s_waitcnt lgkmcnt(1)", "reads v2"),
    ],
)  # fmt: skip
def test_a_result_is_not_there_before_its_wait(lines, message):
    with pytest.raises(KernelError, match=f"missing wait in block 0, thread 0: .*{message}"):
        run(lines)


def test_a_fault_shows_the_instruction():
    with pytest.raises(KernelError, match=r"\(assembly:9\)\n  at v_add_u32_e32 v2, v3, v4$"):
        run(TWO_LOADS + "v_add_u32_e32 v2, v3, v4 // A comment.")


@pytest.mark.parametrize("seed", range(4))
def test_waves_exchange_through_a_wait_and_a_barrier(seed):
    out = run(WRITE + "s_waitcnt lgkmcnt(0); s_barrier;" + READ, threads=128, seed=seed)
    np.testing.assert_array_equal(out, np.arange(128) ^ 64)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "lines",
    [
        WRITE + "s_waitcnt lgkmcnt(0);" + READ,
        WRITE + "s_barrier; s_waitcnt lgkmcnt(0);" + READ,
        "v_xor_b32 v3, 256, v1;" + READ + "ds_write_b32 v1, v0",
        "v_and_b32 v3, 255, v1; ds_write_b32 v3, v0",
        "v_and_b32 v3, 255, v1; ds_add_u32 v3, v0;" + READ,
    ],
)
def test_a_race_is_found_in_any_order_of_the_waves(lines, seed):
    with pytest.raises(KernelError, match="missing barrier"):
        run(lines, threads=128, seed=seed)


def test_waves_may_write_the_same_value_and_add_atomically():
    lines = "v_and_b32 v3, 255, v1; ds_write_b32 v3, v3; s_waitcnt 0; s_barrier;"
    out = run(lines + "ds_add_u32 v3, v3; s_waitcnt 0; s_barrier;" + READ, threads=128)
    np.testing.assert_array_equal(out, np.arange(128) % 64 * 12)


def test_a_barrier_does_not_wait_for_a_wave_that_has_ended():
    lines = (
        "v_cmp_gt_u32 vcc, 64, v0; s_cbranch_vccnz .Lon; s_endpgm; .Lon: s_barrier; v_mov_b32 v2, 7"
    )
    assert list(run(lines, threads=128)) == [7] * 64 + [0] * 64


@pytest.mark.parametrize(
    ("offsets", "records", "expected"),
    [
        ("0 offen", 40, [1001 + lane for lane in range(9)]),
        ("0 offen", 42, [1001 + lane for lane in range(9)]),
        ("0 offen offset:8", 40, [1003 + lane for lane in range(7)]),
        ("8 offen", 40, [1003 + lane for lane in range(7)]),
        ("0 offen", 0, []),
    ],
)
def test_a_buffer_gives_zeros_for_each_dword_past_its_range(offsets, records, expected):
    lines = f"buffer_load_dwordx4 v[4:7], v1, s[4:7], {offsets}; s_waitcnt 0; v_mov_b32 v2, v5"
    assert list(run(lines, records=records)) == expected + [0] * (64 - len(expected))


def test_past_a_buffers_range_stores_are_dropped_and_lds_gets_zeros():
    data = np.full(64, 5, np.uint32)
    run("buffer_store_dword v0, v1, s[4:7], 0 offen", data, records=12)
    run("buffer_atomic_add v0, v1, s[4:7], 0 offen", data, records=16)
    assert list(data) == [0, 2, 4, 8] + [5] * 60
    out = run(COPY + "s_waitcnt 0; ds_read_b32 v2, v1 offset:260; s_waitcnt 0", records=12)
    assert list(out) == [1001, 1002] + [0] * 62


@pytest.mark.parametrize(
    ("load", "expected"),
    [("ubyte", 0x81), ("sbyte", 0xFFFFFF81), ("sshort", 0xFFFF8281), ("short_d16_hi", 0x82810000)],
)
def test_narrow_loads_extend_as_their_names_say(load, expected):
    data = np.full(64, 0x84838281, np.uint32)
    assert set(run(f"global_load_{load} v2, v1, s[4:5]; s_waitcnt 0", data)) == {expected}


def test_inactive_lanes_neither_access_memory_nor_change():
    lines = (
        "v_mov_b32 v2, 9; v_cmpx_gt_u32 vcc, 2, v0; global_load_dword v2, v1, s[4:5]; s_waitcnt 0"
    )
    assert list(run(lines, np.array([3, 4], np.uint32))) == [3, 4] + [9] * 62


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("global_load_dword v2, v1, s[4:5] offset:772", "global access out of bounds .* thread 63"),
        ("global_store_dword v1, v0, s[4:5] offset:-4", "global access out of bounds .* writes"),
        ("s_load_dword s10, s[4:5], 0x400", "global access out of bounds"),
        ("ds_read_b64 v[2:3], v1 offset:7936", "shared access out of bounds .* thread 63"),
        ("ds_write_b32 v9, v0", "shared access out of bounds"),
        ("scratch_store_dword off, v0, off offset:16", "scratch access out of bounds"),
        ("s_trap 2", "trap"),
    ],
)
def test_an_access_out_of_bounds_is_a_fault(lines, message):
    with pytest.raises(KernelError, match=message):
        run(lines)
    np.testing.assert_array_equal(run("v_mov_b32 v2, v0"), LANES)


def test_a_swizzled_buffer_is_refused():
    with pytest.raises(UnsupportedError, match="swizzled"):
        run("s_bitset1_b32 s5, 31; buffer_load_dword v2, v1, s[4:7], 0 offen")


@pytest.mark.parametrize(
    ("access", "stride_bytes", "cycles", "conflicts"),
    [
        ("ds_read_b32 v4, v3", 4, 2, 0),
        ("ds_read_b32 v4, v3", 0, 2, 0),
        ("ds_read_b32 v4, v3", 8, 4, 2),
        ("ds_write_b32 v3, v0", 128, 64, 62),
        ("ds_read_b64 v[4:5], v3", 8, 4, 0),
        ("ds_read_b128 v[4:7], v3", 16, 8, 0),
        ("ds_write2_b64 v3, v[0:1], v[0:1] offset1:1", 16, 16, 8),
    ],
)
def test_bank_conflicts_are_counted(access, stride_bytes, cycles, conflicts):
    _, counts = run_counted(f"v_mul_u32_u24 v3, {stride_bytes}, v0; {access}")
    assert (counts.shared_cycles, counts.bank_conflicts) == (cycles, conflicts)
