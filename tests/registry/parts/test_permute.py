"""The permutation kernels against NumPy's `transpose`."""

from itertools import permutations
from math import prod

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.source import blank_argument, source_of
from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.problem import packed_strides
from ckprof.registry.hardware.dtypes import CFP64, FP16, FP32, FP64, INT8
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.parts.modes import Mode
from ckprof.registry.parts.permute import Permutation, permute_launch
from tests.judging import sample
from tests.registry.parts.support import run_launch


def plan_of(permutation, dtype, size, huge=None):
    buffers = (Buffer(name, dtype, size) for name in ("source", "target"))
    return permute_launch(permutation, *buffers, huge)


def transposition(dtype, shape, batch_axis):
    huge = [2**31 - 1 if axis == batch_axis else extent for axis, extent in enumerate(shape)]
    transposing = Permutation.transposing
    return plan_of(transposing(*shape), dtype, prod(shape), transposing(*huge))


def assert_transposes(plan, dtype, shape, order):
    source = np.random.default_rng(0).integers(1, 127, shape).astype(dtype.numpy)
    target = np.zeros([shape[axis] for axis in order], dtype.numpy)
    run_launch(plan, source=source, target=target)
    np.testing.assert_array_equal(target, source.transpose(order))


@pytest.mark.parametrize(
    ("dtype", "shape", "batch_axis"),
    [
        (FP16, (2, 3, 1104, 1), 0),
        (FP16, (3, 49, 136, 1), 0),
        (INT8, (1, 20, 300, 3), 2),
        (FP32, (1, 5, 41, 20), 2),
        (FP32, (1, 5, 1, 20), 2),
    ],
)
def test_packed_matrices_are_transposed(dtype, shape, batch_axis):
    assert_transposes(transposition(dtype, shape, batch_axis), dtype, shape, (0, 2, 1, 3))


_ORDERS = [
    (dtype, order) for dtype in (FP16, FP64, CFP64) for order in permutations(range(5))
][::7]  # fmt: skip


@pytest.mark.parametrize(("dtype", "order"), sample(_ORDERS, 5))
def test_modes_reach_any_order(dtype, order):
    shape = 8, 3, 10, 5, 12
    strides = packed_strides(shape), packed_strides(tuple(shape[axis] for axis in order))
    modes = [
        Mode(extent, {"source": strides[0][axis], "target": strides[1][order.index(axis)]})
        for axis, extent in enumerate(shape)
    ]
    assert_transposes(plan_of(Permutation.of(modes), dtype, prod(shape)), dtype, shape, order)


@pytest.mark.parametrize("run", [1, 3, 64])
def test_one_binary_serves_every_batch_also_past_32_bit_indices(run):
    launches = [transposition(FP16, (1, 4, n, run), 2).emit() for n in (1, 8, 2**31 // run + 1)]
    assert len({source_of(launch, TARGETS["sm_90a"]) for launch in launches}) == 1
    assert len({blank_argument(launch)[0] for launch in launches}) == 3
