"""Hopper's wgmma, on operands laid out by the PTX manual's canonical layouts."""

import numpy as np
import pytest

from ckprof.registry.core.launch import Runtime
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.dtypes import BF16, FP16

ROWS, COLUMNS, DEPTH = 64, 128, 16
B_ADDRESS = 8192
STEPS = ("publish", "barrier", "begin", "wait", "second_barrier")

KERNEL = """
  const auto fill = [&] {
    for (int i = thread * 8; i < config.image.size; i += Config::threads * 8) {
      store_shared(i * 2, load_global<8>(config.image, i, true));
    }
  };
  fill();
  if (config.publish) publish_to_group_unit();
  if (config.barrier) block_sync();
  Quad sums[16];
  for (Quad& four : sums) four = {{1, 1, 1, 1}};
  if (config.begin) begin_group_products();
  group_multiply_add<typename Config::Element, true, Config::k_contiguous>(
      {0, config.line_bytes, 0},
      {Config::b_address, config.line_bytes, 16 * config.line_bytes}, sums);
  commit_group_products();
  if (config.wait) wait_group_products<0>(); else wait_group_products<1>();
  if (config.second_barrier) block_sync();
  fill();
  block_sync();
  wait_group_products<0>();
  for (int i = 0; i < 16; ++i) store_global(config.out, (thread * 16 + i) * 4, sums[i], true);
"""


def stored(matrix, line_bytes):
    """Panels of lines, in which each 128 bytes permute their 16-byte chunks by their number."""
    length = line_bytes // 2
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % length)))
    chunks = padded.reshape(len(matrix), -1, length).swapaxes(0, 1).reshape(-1, 8, 8)
    return np.concatenate(
        [row[np.arange(8) ^ number % (line_bytes // 16)] for number, row in enumerate(chunks)]
    ).ravel()


def multiply(run, dtype=FP16, line_bytes=128, k_contiguous=True, arch="sm_90a", **changes):
    random = np.random.default_rng(0)
    a, b = random.integers(-99, 99, (ROWS, DEPTH)), random.integers(-99, 99, (DEPTH, COLUMNS))
    left, right = stored(a, line_bytes), stored(b.T if k_contiguous else b, line_bytes)
    image = np.concatenate([np.pad(left, (0, B_ADDRESS // 2 - left.size)), right])
    # Wave, row in a block's half, pair of columns, block, half, column in the pair.
    out = np.zeros((4, 8, 4, COLUMNS // 8, 2, 2), np.float32)
    members = {"threads": 128, **dict.fromkeys(STEPS, Runtime(1)), **changes}
    counts = run(
        KERNEL, arch, shared_bytes=image.size * 2, image=image.astype(dtype.numpy), out=out,
        Element=dtype, k_contiguous=k_contiguous, b_address=B_ADDRESS,
        line_bytes=Runtime(line_bytes), **members,
    )  # fmt: skip
    np.testing.assert_array_equal(out.transpose(0, 4, 1, 3, 2, 5).reshape(ROWS, -1), a @ b + 1)
    assert counts.matrix_flop == 2 * ROWS * COLUMNS * DEPTH


@pytest.mark.parametrize("line_bytes", [32, 64, 128])
@pytest.mark.parametrize(("dtype", "k_contiguous"), [(FP16, True), (BF16, False)], ids=str)
def test_product(run, dtype, line_bytes, k_contiguous):
    multiply(run, dtype, line_bytes, k_contiguous)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("publish", "missing fence .* publish_to_group_unit"),
        ("barrier", "missing barrier"),
        ("begin", "missing fence .* begin_group_products"),
        ("wait", "product in flight"),
        ("second_barrier", "missing barrier"),
    ],
)
def test_no_step_can_be_left_out(run, step, message):
    with pytest.raises(DeviceError, match=message):
        multiply(run, **{step: Runtime(0)})


def test_it_needs_hopper_and_four_waves(run):
    with pytest.raises(DeviceError, match="sm_80 has no wgmma"):
        multiply(run, arch="sm_80")
    with pytest.raises(DeviceError, match="a whole group of 4 waves"):
        multiply(run, threads=96)
