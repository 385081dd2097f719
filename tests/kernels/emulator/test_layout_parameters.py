"""The tile library derives its layouts from an atom's parameters, and the emulator does not."""

import numpy as np
import pytest

from ckprof.registry.errors import CompileError, DeviceError
from ckprof.registry.hardware.atoms import ATOMS
from tests.kernels.emulator.test_instructions import WAVE_ATOMS, arch_with

PARAMETERS = (
    "k_per_lane", "a_accesses", "a_repeat", "b_accesses", "b_repeat", "c_per_lane", "c_accesses",
)  # fmt: skip

# The left operand's rows, then the right one's columns, each with k contiguous.
KERNEL = """
  using T = Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  for (int i = thread; i < config.operands.size; i += Config::threads) {
    store_shared(i * sizeof(T), load_global<1>(config.operands, i, true));
  }
  block_sync();
  const auto from = [](int first) {
    return [=](int outer, int k) { return ((first + outer) * Layout::depth + k) * sizeof(T); };
  };
  typename Layout::Left left[1] = {};
  typename Layout::Right right[1][1] = {};
  read_left<Layout, 1, true>(left, from(0));
  read_right<Layout, 1, true>(right, from(Layout::rows));
  typename Layout::Sums sums{};
  Layout::multiply(sums, left[0], right[0][0]);
  for (int i = 0; i < sums.size; ++i) {
    const int row = Layout::sum_row(lane, i / Layout::columns_per_lane);
    const int column = Layout::sum_column(lane, i % Layout::columns_per_lane);
    store_global(config.out, row * Layout::columns + column, Word{{float(sums.get(i))}}, true);
  }
"""


def multiplies_right(run, atom):
    (rows, columns), dtype = atom.tile, atom.dtypes[0]
    operands = np.random.default_rng(0).integers(-99, 99, (rows + columns, atom.k))
    operands = operands.astype(dtype.numpy).astype(int)
    out = np.full((rows, columns), np.nan, np.float32)
    run(
        KERNEL, arch_with(atom.name), threads=atom.wave_size, headers=["tile/fragments.hpp"],
        shared_bytes=operands.size * dtype.bytes, operands=operands.astype(dtype.numpy), out=out,
        Atom=atom, Element=dtype,
    )  # fmt: skip
    # An instruction that is not exact is still far closer than a wrong layout.
    return np.array_equal(out.round(), operands[:rows] @ operands[rows:].T)


@pytest.mark.parametrize("atom", WAVE_ATOMS, ids=str)
def test_the_declared_parameters_give_the_product(run, atom):
    assert multiplies_right(run, atom)


@pytest.mark.parametrize("parameter", ["a_accesses", "b_accesses", "c_accesses"])
@pytest.mark.parametrize("name", ["mfma_16x16x16", "mfma_32x32x8", "wmma_16x16x16_gfx12"])
def test_a_wrong_number_of_runs_gives_a_wrong_product(run, name, parameter):
    assert not multiplies_right(run, changed(ATOMS[name], parameter))


@pytest.mark.parametrize("parameter", PARAMETERS)
@pytest.mark.parametrize("name", ["mma_16x8x16", "mfma_32x32x8"])
def test_no_wrong_parameter_passes(run, name, parameter):
    try:
        passed = multiplies_right(run, changed(ATOMS[name], parameter))
    except (CompileError, DeviceError):
        passed = False
    assert not passed


def changed(atom, parameter):
    value = getattr(atom, parameter)
    return atom.model_copy(update={parameter: value // 2 if value > 1 else 2})
