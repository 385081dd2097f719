"""What random expressions do not reach: lanes, matrix instructions, and the start of a kernel."""

import csv

import ml_dtypes
import numpy as np
import pytest

from ckprof.registry.errors import DeviceError, UnsupportedError
from tests.profiler.runtime.interpreter.support import LANES, call, compiled, run

ALL = "row_mask:0xf bank_mask:0xf"


@pytest.mark.parametrize(
    ("control", "first_lanes"),
    [
        (f"quad_perm:[1,0,3,3] {ALL}", [1, 0, 3, 3, 5, 4, 7, 7]),
        (f"row_shr:3 {ALL}", [99, 99, 99, *range(13), 99, 99, 99, 16]),
        (f"row_shr:3 {ALL} bound_ctrl:1", [0, 0, 0, *range(13), 0, 0, 0, 16]),
        (f"row_shl:1 {ALL}", [*range(1, 16), 99, 17]),
        (f"row_ror:2 {ALL}", [14, 15, *range(14), 30]),
        (f"row_mirror {ALL}", [*range(15, -1, -1), 31]),
        (f"row_half_mirror {ALL}", [*range(7, -1, -1), 15]),
        (f"row_newbcast:5 {ALL}", [5] * 16 + [21]),
        (f"wave_shr:1 {ALL}", [99, *range(63)]),
        (f"wave_rol:1 {ALL}", [*range(1, 64), 0]),
        ("row_bcast:15 row_mask:0xa bank_mask:0xf", [99] * 16 + [15] * 16 + [99] * 16 + [47] * 16),
        ("row_bcast:31 row_mask:0xc bank_mask:0xf", [99] * 32 + [31] * 32),
        ("row_mirror row_mask:0xf bank_mask:0x2", [99] * 4 + [11, 10, 9, 8] + [99] * 12 + [27]),
    ],
)
def test_dpp_reads_other_lanes(control, first_lanes):
    out = run(f"v_mov_b32 v2, 99; v_mov_b32_dpp v2, v0 {control}")
    assert list(out[: len(first_lanes)]) == first_lanes


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("ds_bpermute_b32 v2, v1, v0 offset:8", (LANES + 2) % 64),
        ("ds_permute_b32 v2, v1, v0 offset:8", (LANES - 2) % 64),
        ("s_mov_b32 exec_hi, 0; ds_bpermute_b32 v0, v1, v0 offset:8; s_waitcnt 0;"
         "s_mov_b64 exec, -1; v_mov_b32 v2, v0", [*range(2, 32), 0, 0, *range(32, 64)]),
        ("ds_swizzle_b32 v2, v0 offset:swizzle(SWAP,16)", LANES ^ 16),
        ('ds_swizzle_b32 v2, v0 offset:swizzle(BITMASK_PERM,"p01ip")', LANES & 55 ^ 2 | 4),
        ("s_lshl_b64 exec, exec, 5; v_readfirstlane_b32 s10, v0; s_mov_b64 exec, -1;"
         "v_mov_b32 v2, s10", 5),
        ("v_mov_b32 v2, v0; s_mov_b64 exec, 0; v_readlane_b32 s10, v0, 40;"
         "v_writelane_b32 v2, s10, 0", [40, *range(1, 64)]),
        ("v_mbcnt_lo_u32_b32 v2, -1, 0; v_mbcnt_hi_u32_b32 v2, -1, v2", LANES),
        ("v_accvgpr_write_b32 a0, v0; v_accvgpr_mov_b32 a9, a0; v_accvgpr_read_b32 v2, a9", LANES),
        ("v_mov_b32 v2, -1; v_add_u32_sdwa v2, v0, v0 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE "
         "src0_sel:BYTE_0 src1_sel:BYTE_1", 0xFF00FFFF | LANES << 16),
        ("v_mov_b32 v3, 7; v_mov_b32 v2, v0; v_swap_b32 v2, v3; v_sub_u32 v2, v3, v2", LANES - 7),
    ],
)  # fmt: skip
def test_lanes_and_parts_of_registers(lines, expected):
    np.testing.assert_array_equal(run(f"{lines}; s_waitcnt 0"), expected)


@pytest.mark.parametrize(("mode", "expected"), [(3, 2), (0, 0)])
def test_fp32_subnormals_follow_the_mode(mode, expected):
    assert set(run("v_mov_b32 v2, 1; v_add_f32 v2, v2, v2", denormals=mode)) == {expected}
    change = f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {mode};"
    assert set(run(change + "v_mov_b32 v2, 1; v_add_f32 v2, v2, v2", denormals=3 - mode)) == {
        expected
    }


@pytest.mark.parametrize(
    ("name", "dtype"), [("fp8", ml_dtypes.float8_e4m3fnuz), ("bf8", ml_dtypes.float8_e5m2fnuz)]
)
def test_bytes_convert_as_ml_dtypes_does(name, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    values = np.geomspace(1e-6, 1.2 * largest, 64, dtype=np.float32) * (-1) ** np.arange(64)
    values = np.float32([*values[:-2], 1.03 * largest, 1.2 * largest])
    pack = f"""global_load_dword v3, v1, s[4:5]; s_waitcnt 0; v_mov_b32 v2, 0x1234
               v_cvt_pk_{name}_f32 v2, 0, v3 op_sel:[0,0,1];"""
    expected = values.astype(dtype)
    np.testing.assert_array_equal(run(pack, values), expected.view(np.uint8) * 2**24.0 + 0x1234)
    unpack = f"v_cvt_pk_f32_{name}_sdwa v[4:5], v2 src0_sel:WORD_1; v_mov_b32 v2, v5"
    np.testing.assert_array_equal(run(pack + unpack, values).view("f"), expected.astype("f"))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((f"{shape}_f16", np.float16) for shape in ("16x16x16", "32x32x8")),
        *((f"{shape}_bf16", ml_dtypes.bfloat16) for shape in ("16x16x16", "32x32x8")),
        *((f"{shape}_f32", np.float32) for shape in ("16x16x4", "32x32x2")),
        *((f"{shape}_fp8_fp8", ml_dtypes.float8_e4m3fnuz) for shape in ("16x16x32", "32x32x16")),
    ],
)
def test_mfma_follows_amds_lane_maps(shared_data, name, dtype):
    with (shared_data / "lane_maps" / f"cdna3_v_mfma_f32_{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    size, _, depth = map(int, name.split("_")[0].split("x"))
    rng = np.random.default_rng(0)
    shapes = {"A": (size, depth), "B": (depth, size), "C": (size, size)}
    matrices = {key: rng.integers(-8, 8, shape) for key, shape in shapes.items()}
    matrices["D"] = matrices["A"] @ matrices["B"] + matrices["C"]
    # Each lane has 64 bytes of each matrix.
    held = {key: np.zeros((64, 64), np.uint8).view(dtype if key in "AB" else "f") for key in "ABCD"}
    for row in rows:
        for key in row["matrix"] if row["matrix"] in "AB" else "CD":
            place = int(row["lane"]), int(row["item"])
            held[key][place] = matrices[key][int(row["row"]), int(row["col"])]
    data = np.hstack([held[key].view(np.uint8) for key in "ABC"])
    sums = f"a[0:{size * size // 64 - 1}]"
    a, b = ("v4", "v6") if dtype is np.float32 else ("v[4:5]", "v[6:7]")
    quads = [f"a[{4 * quad}:{4 * quad + 3}]" for quad in range(4)]
    lines = [
        "v_mul_u32_u24 v3, 192, v0",
        "global_load_dwordx2 v[4:5], v3, s[4:5]; global_load_dwordx2 v[6:7], v3, s[4:5] offset:64",
        *(
            f"global_load_dwordx4 {it}, v3, s[4:5] offset:{128 + 16 * i}"
            for i, it in enumerate(quads)
        ),
        f"s_waitcnt 0; v_mfma_f32_{name} {sums}, {a}, {b}, {sums}",
        *(f"global_store_dwordx4 v3, {it}, s[4:5] offset:{16 * i}" for i, it in enumerate(quads)),
    ]
    run(";".join(lines), data)
    np.testing.assert_array_equal(data[:, :64].view("f"), held["D"])


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("v_cubeid_f32 v2, v0, v0, v0", "v_cubeid_f32"),
        ("image_load v2, v0, s[0:7] dmask:0x1", "image_load"),
        ("v_mfma_f32_4x4x4_16b_f16 v[4:7], v[0:1], v[0:1], 0", "v_mfma_f32_4x4x4_16b_f16"),
        ("v_mfma_f32_16x16x4_f32 v[4:7], v0, v0, 0 blgp:1", "the modifier blgp of v_mfma"),
        ("v_add_f32_e64 v2, v0, v0 mul:2", "the modifier mul of v_add_f32"),
        ("buffer_load_dword v2, v0, s[4:7], 0 idxen", "the modifier idxen of buffer_load_dword"),
        ("s_mov_b64 s[10:11], src_shared_base", "the operand src_shared_base of s_mov_b64"),
        ("s_getreg_b32 s10, hwreg(HW_REG_XCC_ID, 0, 4)", "s_getreg_b32"),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3", "the mode 0x3 of s_setreg_imm32_b32"),
        ("ds_append v2", "ds_append"),
        ("ds_nop", "ds_nop"),
        ("buffer_load_format_x v2, v1, s[4:7], 0 offen", "buffer_load_format_x"),
    ],
)  # fmt: skip
def test_anything_else_is_refused_by_name_once_it_is_reached(line, named):
    with pytest.raises(UnsupportedError, match=f"the machine-code engine lacks {named}"):
        run(line)
    assert set(run(f"s_branch .Lpast; {line}; .Lpast: v_mov_b32 v2, 1")) == {1}


PLACES = """
  #define ID(axis) __builtin_amdgcn_workgroup_id_##axis() * \\
      __builtin_amdgcn_workgroup_size_##axis() + __builtin_amdgcn_workitem_id_##axis()
  KERNEL(int* out) {
    extern __attribute__((shared)) int cells[];
    const unsigned x = ID(x), y = ID(y), z = ID(z), own = __builtin_amdgcn_workitem_id_x();
    cells[own] = own;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    const unsigned row = z * __builtin_amdgcn_grid_size_y() + y;
    out[row * __builtin_amdgcn_grid_size_x() + x] = z << 24 | y << 16 | x << 8 | cells[own ^ 1];
  }"""


@pytest.mark.parametrize("flags", [(), ("-mllvm", "-amdgpu-kernarg-preload-count=4")])
def test_a_kernel_knows_its_place_on_three_axes(flags):
    kernel, out = compiled(PLACES, *flags), np.zeros((4 * 3, 3 * 5, 2 * 6), np.int32)
    shape = {"grid": (2, 3, 4), "block": (6, 5, 3)}
    call(kernel, out, **shape, dynamic_shared_bytes=24)
    z, y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, z << 24 | y << 16 | x << 8 | x % 6 ^ 1)
    with pytest.raises(DeviceError, match="shared access out of bounds"):
        call(kernel, out, **shape, dynamic_shared_bytes=20)
    with pytest.raises(DeviceError, match="invalid launch: the arguments have 0 bytes"):
        call(kernel, **shape)


def test_calls_constants_scratch_and_atomics():
    source = """
      #define DEVICE __attribute__((device))
      DEVICE __attribute__((constant)) int weights[] = {3, -1, 0, 70000};
      DEVICE __attribute__((noinline)) int digit(int i) {
        return "0;1\\n//\\"7"[i % 8] + weights[i % 4];
      }
      KERNEL(int* out, int* totals, float* sum) {
        const int lane = __builtin_amdgcn_workitem_id_x();
        int own[200];
        for (int i = 0; i < 200; ++i) own[i] = digit(i);
        out[lane] = own[out[lane]];
        __atomic_fetch_max(totals, out[lane], __ATOMIC_RELAXED);
        __atomic_fetch_nand(totals + 1, 1, __ATOMIC_RELAXED);
        out[lane + 64] = __atomic_fetch_add(totals + 2 + lane % 2, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(sum + lane % 2, 0.5f, __ATOMIC_RELAXED);
      }"""
    out, totals, total = np.arange(128, dtype=np.int32) * 3, np.zeros(4, np.int32), np.zeros(2, "f")
    call(compiled(source), out, totals, total)
    expected = [b'0;1\n//"7'[3 * i % 8] + [3, -1, 0, 70000][3 * i % 4] for i in range(64)]
    assert list(out[:64]) == expected
    assert sorted(out[64:]) == sorted([*range(32)] * 2)
    assert (list(totals), list(total)) == ([max(expected), -2, 32, 32], [16, 16])
