"""Matrix instructions and ldmatrix, against AMD's tables and against NumPy."""

import csv

import ml_dtypes
import numpy as np
import pytest

from ckprof.registry.core.launch import Symbol
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import BF16, FP8, FP8_FNUZ, FP16, FP32, INT8, TF32
from ckprof.registry.hardware.targets import TARGETS

WAVE_ATOMS = [atom for atom in ATOMS.values() if atom.group_waves == 1 and not atom.is_scaled]
MATRIX_ATOMS = [atom.name for atom in WAVE_ATOMS if atom.uses_matrix_unit]
CASES = [(name, dtype) for name in MATRIX_ATOMS for dtype in ATOMS[name].dtypes]
TABLES = [
    ("mfma_16x16x16", FP16, "cdna3_v_mfma_f32_16x16x16_f16"),
    ("mfma_16x16x16", BF16, "cdna3_v_mfma_f32_16x16x16_bf16"),
    ("mfma_32x32x8", FP16, "cdna3_v_mfma_f32_32x32x8_f16"),
    ("mfma_32x32x8", BF16, "cdna3_v_mfma_f32_32x32x8_bf16"),
    ("mfma_16x16x4", FP32, "cdna3_v_mfma_f32_16x16x4_f32"),
    ("mfma_32x32x2", FP32, "cdna3_v_mfma_f32_32x32x2_f32"),
    ("wmma_16x16x16_gfx11", FP16, "rdna3_v_wmma_f32_16x16x16_f16"),
    ("wmma_16x16x16_gfx12", FP16, "rdna4_v_wmma_f32_16x16x16_f16"),
    ("mfma_16x16x32_f8", FP8_FNUZ, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"),
    ("mfma_32x32x16_f8", FP8_FNUZ, "cdna3_v_mfma_f32_32x32x16_fp8_fp8"),
    ("wmma_16x16x16_f8_gfx12", FP8, "rdna4_v_wmma_f32_16x16x16_fp8_fp8"),
    # These have no table of their own. CK gives them the layout of the fp8 form of their shape.
    ("mfma_16x16x32", FP16, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"),
    ("mfma_32x32x16", FP16, "cdna3_v_mfma_f32_32x32x16_fp8_fp8"),
    ("mfma_16x16x32_i8", INT8, "cdna3_v_mfma_f32_16x16x32_fp8_fp8"),
    ("mfma_32x32x16_i8", INT8, "cdna3_v_mfma_f32_32x32x16_fp8_fp8"),
    ("wmma_16x16x16_i8_gfx12", INT8, "rdna4_v_wmma_f32_16x16x16_fp8_fp8"),
]

MULTIPLY = """
  using T = Config::Element;
  const auto fetch = [&](auto vector, const auto& tensor) {
    for (int i = 0; i < vector.size; ++i) {
      vector.set(i, load_global<1>(tensor, lane * vector.size + i, true).get(0));
    }
    return vector;
  };
  auto c = fetch(Vector<SumOf<T>, Config::c_items>{}, config.c);
  multiply_add(typename Config::Instruction{}, fetch(Vector<T, Config::a_items>{}, config.a),
               fetch(Vector<T, Config::b_items>{}, config.b), c);
  for (int i = 0; i < c.size; ++i) {
    store_global(config.c, lane * c.size + i, Vector<SumOf<T>, 1>{{c.get(i)}}, true);
  }
"""


def arch_with(name):
    return next(target.name for target in TARGETS.values() if name in target.atoms)


def shapes_of(atom):
    """Lanes by items, for A, B and C."""
    sizes = (atom.m * atom.k * atom.a_repeat, atom.n * atom.k * atom.b_repeat, atom.m * atom.n)
    return [(atom.wave_size, size // atom.wave_size) for size in sizes]


def emulated_maps(run, name):
    """Rows and columns by lane and item, for A, B and C, as the emulator's formulas give them."""
    atom = ATOMS[name]
    positions = np.zeros((3, atom.wave_size, 16, 2), np.float32)
    body = f"""
      for (const auto& it : emulator::instructions) {{
        if (__builtin_strcmp(it.name, "{name}")) continue;
        const emulator::LaneMap maps[] = {{it.a, it.b, it.c}};
        for (int i = 0; i < 3 * 16; ++i) {{
          const auto [row, column] = maps[i / 16](lane, i % 16);
          const int at = ((i / 16 * Config::threads + lane) * 16 + i % 16) * 2;
          store_global(config.out, at, pack_floats<float>(row, column), true);
        }}
      }}
    """
    headers = ["arch/emulator/lane_maps.hpp"]
    run(body, arch_with(name), threads=atom.wave_size, headers=headers, out=positions)
    return [
        tuple(np.moveaxis(matrix[:, :items].astype(int), -1, 0))
        for matrix, (_, items) in zip(positions, shapes_of(atom), strict=True)
    ]


def tabulated_maps(path, atom):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    maps = [np.full((2, *shape), -1) for shape in shapes_of(atom)]
    assert len(rows) == sum(each[0].size for each in maps)
    for row in rows:
        which = {"A": 0, "B": 1, "C": 2, "D": 2}[row["matrix"]]
        maps[which][:, int(row["lane"]), int(row["item"])] = int(row["row"]), int(row["col"])
    return [tuple(each) for each in maps]


def multiply(run, name, dtype, a, b, c, arch=None, threads=None, prefix=""):
    """The operands are given, and the result returned, by lane and item."""
    a, b, c = a.astype(dtype.numpy), b.astype(dtype.numpy), c.astype(dtype.sum_type.numpy)
    counts = run(
        MULTIPLY, arch or arch_with(name), threads=threads or len(c), a=a, b=b, c=c,
        Instruction=Symbol(f"instruction::{prefix}{name}"), Element=dtype,
        a_items=a.shape[1], b_items=b.shape[1], c_items=c.shape[1],
    )  # fmt: skip
    # gfx90a issues other instructions beside it for subnormal operands.
    flop = 2 * ATOMS[name].m * ATOMS[name].n * ATOMS[name].k
    assert counts.matrix_flop == flop or (arch == "gfx90a" and counts.matrix_flop == 2 * flop)
    return c


def check_product(run, name, dtype, maps):
    atom, random = ATOMS[name], np.random.default_rng(0)
    shapes = ((atom.m, atom.k), (atom.k, atom.n), (atom.m, atom.n))
    a, b, c = (random.integers(-99, 99, shape) for shape in shapes)
    a, b = (operand.astype(dtype.numpy).astype(int) for operand in (a, b))
    result = multiply(run, name, dtype, a[maps[0]], b[maps[1]], c[maps[2]])
    # test_arithmetic.py has the last bits of an instruction that is not exact.
    result = result if atom.sums == "exact" else result.round()
    np.testing.assert_array_equal(result, (a @ b + c)[maps[2]])


@pytest.mark.parametrize(("name", "dtype", "table"), TABLES, ids=str)
def test_instruction_equals_amds_table(run, shared_data, name, dtype, table):
    maps = tabulated_maps(shared_data / "lane_maps" / f"{table}.csv", ATOMS[name])
    for emulated, tabulated in zip(emulated_maps(run, name), maps, strict=True):
        np.testing.assert_array_equal(emulated, tabulated)
    check_product(run, name, dtype, maps)


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_instruction_multiplies_and_accumulates(run, name, dtype):
    check_product(run, name, dtype, emulated_maps(run, name))


@pytest.mark.parametrize("name", [name for name in ATOMS if "_i8" in name])
def test_integer_sums_keep_more_bits_than_fp32(run, name):
    a, b, c = shapes_of(ATOMS[name])
    sums = multiply(run, name, INT8, np.full(a, -128), np.full(b, 127), np.full(c, 2**30 + 1))
    assert (sums == 2**30 + 1 - 128 * 127 * ATOMS[name].k).all()


def product_of_constants(run, name, dtype, left, right):
    a, b, c = shapes_of(ATOMS[name])
    [total] = np.unique(
        multiply(run, name, dtype, np.full(a, left), np.full(b, right), np.zeros(c))
    )
    return float(total) / ATOMS[name].k


@pytest.mark.parametrize("name", [name for name in MATRIX_ATOMS if name.endswith(("tf32", "xf32"))])
def test_tf32_truncates_to_ten_bits(run, name):
    almost_next = 1 + 2**-9 - 2**-23
    assert product_of_constants(run, name, TF32, almost_next, 1) == 1 + 2**-10
    assert product_of_constants(run, name, TF32, 1, -almost_next) == -1 - 2**-10


@pytest.mark.parametrize("name", ["mfma_16x16x4", "mfma_32x32x2"])
def test_fp32_keeps_every_bit(run, name):
    assert product_of_constants(run, name, FP32, 1 + 2**-20, 1) == 1 + 2**-20


@pytest.mark.parametrize("name", [name for name in ATOMS if name.endswith("bf16x3")])
def test_bf16x3_drops_only_low_times_low(run, name):
    assert product_of_constants(run, name, TF32, 1 + 2**-9, 1 + 2**-8) == 1 + 2**-9 + 2**-8


@pytest.mark.parametrize("operand", "AB")
def test_gfx11_needs_its_operands_twice(run, operand):
    name = "wmma_16x16x16_gfx11"
    operands = list(map(np.ones, shapes_of(ATOMS[name])))
    operands["AB".index(operand)][21, 15] = 2
    with pytest.raises(DeviceError, match=f"thread 21: .* the same {operand} as lane 5"):
        multiply(run, name, FP16, *operands)


@pytest.mark.parametrize(
    ("name", "arch"),
    [("mfma_16x16x32", "gfx942"), ("mfma_16x16x8_xf32", "gfx950"), ("mma_16x8x16", "gfx1201")],
)
def test_an_instruction_that_the_target_lacks_is_refused(run, name, arch):
    atom = ATOMS[name]
    with pytest.raises(DeviceError, match=f"unsupported instruction .* {arch} has no {name} "):
        multiply(run, name, atom.dtypes[0], *map(np.ones, shapes_of(atom)), arch=arch)


def test_half_a_wave_cannot_multiply(run):
    operands = map(np.ones, shapes_of(ATOMS["mfma_16x16x16"]))
    with pytest.raises(DeviceError, match=r"missing lanes .* needs 64 lanes, .* has 32"):
        multiply(run, "mfma_16x16x16", FP16, *operands, threads=32)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(run, count, transposed):
    body = """
      store_shared(lane * 16, load_global<8>(config.rows, lane * 8, true));
      block_sync();
      const int address = lane < 8 * Config::count ? lane * 5 % 32 * 16 : -1;
      const auto loaded = load_matrices<bf16, Config::count, Config::transposed>(address);
      store_global(config.out, lane * loaded.size, loaded, true);
    """
    rows = np.arange(256).reshape(32, 8).astype(ml_dtypes.bfloat16)
    out = np.zeros((32, count, 2), rows.dtype)
    run(body, threads=32, shared_bytes=512, rows=rows, out=out, count=count, transposed=transposed)
    matrices = rows[np.arange(8 * count) * 5 % 32].reshape(count, 8, 8)
    # The lanes hold a matrix's elements two by two, in reading order.
    expected = (matrices.mT if transposed else matrices).reshape(count, 32, 2).swapaxes(0, 1)
    np.testing.assert_array_equal(out, expected)
