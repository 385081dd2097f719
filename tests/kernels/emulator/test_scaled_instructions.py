"""gfx950's scaled instructions, against the first k of each register in CK's tables."""

import numpy as np
import pytest

from ckprof.registry.core.launch import Symbol
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.dtypes import BF6, BF8, E8M0, FP4, FP6, FP8
from tests.registry.ops.scaled_gemm.support import packed

# For each set of `size` lanes, the k of its items 0 and 16.
BYTES = {16: [(0, 64), (16, 80), (32, 96), (48, 112)], 32: [(0, 32), (16, 48)]}
NARROW = {16: [(0, 16), (32, 48), (64, 80), (96, 112)], 32: [(0, 16), (32, 48)]}

MULTIPLY = """
  ScaledOperand operands[2];
  for (int i = 0; i < 18; ++i) {
    const uint32 word = load_global<1>(config.words, (i / 9 * 64 + lane) * 9 + i % 9, true).get(0);
    (i % 9 < 8 ? operands[i / 9].words[i % 9] : operands[i / 9].scale) = word;
  }
  Vector<float, Config::results> sums{};
  multiply_add_scaled<typename Config::A, typename Config::B>(
      typename Config::Instruction{}, operands[0], operands[1], sums);
  for (int i = 0; i < sums.size; ++i) {
    store_global(config.sums, lane * sums.size + i, Word{{sums.get(i)}}, true);
  }
"""


def multiplies_right(run, size, a_type, b_type, arch="gfx950"):
    random, depth = np.random.default_rng(0), 2048 // size
    numbers = random.integers(-4, 5, (2, size, depth))
    scales = random.choice((0.5, 1, 4), (2, size, depth // 32))
    registers = np.zeros((2, 64, 36), np.uint8)
    for side, dtype in enumerate((a_type, b_type)):
        for lane in range(64):
            group, line = divmod(lane, size)
            firsts = (BYTES if dtype.bits == 8 else NARROW)[size][group]
            own = np.concatenate([numbers[side, line, k : k + 16] for k in firsts])
            registers[side, lane, : 4 * dtype.bits] = packed(own, dtype, 0).view(np.uint8)
            registers[side, lane, 32] = scales[side, line, group].astype(E8M0.numpy).view(np.uint8)
    sums = np.zeros((64, size * size // 64), np.float32)
    run(
        MULTIPLY, arch, words=registers.view(np.int32), sums=sums, results=sums.shape[1],
        A=a_type, B=b_type, Instruction=Symbol(f"instruction::mfma_{size}x{size}x{depth}_scaled"),
    )  # fmt: skip
    a, b = numbers * scales.repeat(32, axis=-1)
    lane, item = np.indices(sums.shape)
    rows = item // 4 * 8 + lane // size * 4 + item % 4
    return np.array_equal(sums, (a @ b.T)[rows, lane % size])


@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize(("a_type", "b_type"), [(FP8, FP4), (FP6, BF8), (FP4, BF6)], ids=str)
def test_each_block_gets_its_own_scale(run, size, a_type, b_type):
    assert multiplies_right(run, size, a_type, b_type)


def test_other_targets_refuse_them(run):
    with pytest.raises(DeviceError, match="gfx942 has no mfma_16x16x128_scaled"):
        multiplies_right(run, 16, FP8, FP4, "gfx942")
