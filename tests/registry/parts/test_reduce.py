"""The split-K reducer against NumPy."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.core.launch import Buffer
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.parts.reduce import FEW_SLICES, MANY_SLICES, sum_slices
from tests.judging import small_integers
from tests.registry.parts.support import run_launch


def summed(partials, vector, tuning, seed=0):
    rows, _, length = partials.shape
    output = np.full((rows, length), np.nan, np.float32)
    buffers = Buffer("partials", FP32, partials.size), Buffer("output", FP32, output.size)
    plan = sum_slices(*buffers, vector, tuning, length)
    run_launch(plan, seed=seed, partials=partials, output=output)
    return output


@pytest.mark.parametrize(("vector", "tuning"), [(4, MANY_SLICES), (1, FEW_SLICES)])
@pytest.mark.parametrize("slices", [1, 2, 3, 5, 9, 17, 67, 301])
def test_every_slice_of_every_row_counts_once(slices, vector, tuning):
    shape = 3, slices, 267 * vector
    partials = np.random.default_rng(slices).integers(1, 100, shape).astype(np.float32)
    np.testing.assert_array_equal(summed(partials, vector, tuning), partials.sum(axis=1))


def test_sums_repeat_bit_for_bit_in_any_order_of_the_waves():
    partials = np.random.default_rng(0).normal(size=(1, 301, 100)).astype(np.float32)
    first, second = (summed(partials, 4, MANY_SLICES, seed) for seed in (1, 2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, partials.sum(axis=1, dtype=float), atol=1e-4)


@pytest.mark.parametrize(
    ("line", "split_k"),
    [
        ("gemm --dtype int8 --m 21 --n 40 --k 2000", 37),
        ("gemm --dtype fp16 --m 21 --n 40 --k 2000 --partition one_tile --grid 23", 1),
        ("contraction --dtype cfp64 --einsum ak,bk->ab --extents a=21,b=9,k=600 --beta 2", 37),
    ],
)
def test_threads_share_the_slices_of_a_tile_before_its_epilogue(line, split_k):
    [problem], device = ckprof.parse(line), describe("emu:gfx942")
    offered = ckprof.instances(problem.op, "gfx942", dtype=problem.dtype.name)
    programs = (
        (instance, instance.program(problem, device.target, split_k))
        for instance in offered
        if not instance.refusal(problem, device.target, split_k)
    )
    instance = next(it for it, made in programs if made.launches[-1].config["sharers"].value > 1)
    inputs = small_integers(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)
    for name, expected in problem.reference(inputs).items():
        exact = expected.astype(np.int64) if problem.dtype.is_integer else expected
        np.testing.assert_array_equal(got[name], exact.astype(got[name].dtype))
