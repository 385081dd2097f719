"""The kernel for a few rows, beside NumPy."""

import random

import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.gemm.skinny import Skinny
from tests.judging import assert_all_pass, assert_exact
from tests.registry.ops.gemm.support import gemm

SHIPPED = [one for one in catalog().instances("gemm") if one.kernel == "skinny"]
SMALL = Skinny(dtype="bf16", atom="mma_16x8x16", block="8x32x64", waves=2)


def ragged(instance, **fields):
    """Whole tiles and steps, and tails along every axis."""
    m, n, k = instance.block
    return gemm(m + 3, n + 9, (instance.waves + 2) * k + 8, instance.dtype, **fields)


def one_for_each_instruction():
    shuffled = random.Random(0).sample(SHIPPED, len(SHIPPED))
    return list({one.atom: one for one in shuffled}.values())


@pytest.mark.parametrize("instance", one_for_each_instruction(), ids=lambda one: str(one.atom))
def test_instance_is_exact(instance):
    assert_exact(ragged(instance), instance, describe(f"emu:{catalog().archs(instance)[0]}"))


@pytest.mark.parametrize("split_k", [1, 3])
def test_a_batch_with_strides_and_a_bias(split_k):
    problem = ragged(SMALL, batch_count=(2,), fusion="add", stride_d0=0, stride_a=320, stride_b=288)
    assert_exact(problem, SMALL, describe("emu:sm_80"), split_k)


def test_lines_that_are_not_whole_vectors_are_left_to_other_kernels():
    assert "vector width" in SMALL.refusal(gemm(1, 64, 100, "bf16"), TARGETS["sm_80"])


@pytest.mark.gpu
def test_every_instance_on_a_gpu(gpu):
    found = [one for one in catalog().instances("gemm", gpu.target) if one.kernel == "skinny"]
    assert_all_pass(gpu, [(ragged(one), [one], 1 + index % 2) for index, one in enumerate(found)])
