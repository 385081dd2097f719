"""The kernel for a few rows, on the emulator and on a GPU."""

import random

import pytest
from pydantic import ValidationError

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.scaled_gemm.skinny import Skinny
from tests.judging import assert_all_pass, sample
from tests.registry.ops.scaled_gemm.support import assert_exact, scaled

SHIPPED = [one for one in catalog().instances("scaled_gemm") if one.kernel == "skinny"]
TILE = {"dtype": "bf16", "b_dtype": "int4", "atom": "mma_16x8x16", "block": "16x32x128", "waves": 2}
OPTIONS = {
    "groups of 256": {"b_scale": "256x1", "scale_dtype": "fp32"},
    "rows and columns": {"a_scale": "row", "b_scale": "column", "preshuffle": True},
    "blocks of both": {"a_scale": "3x128", "b_scale": "128x10"},
    "batch": {"b_scale": "128x1", "batch_count": (2, 2), "preshuffle": True},
    "fusion": {"fusion": "add_relu", "c_dtype": "fp32", "stride_a": 704, "stride_b": 736},
}


def shape_for(instance, **fields):
    """Whole tiles and steps, and tails along every axis."""
    m, n, k = instance.block
    depth = (instance.waves + 2) * k + 32
    return scaled(m + 3, n + 9, depth, instance.dtype, b_dtype=instance.b_dtype, **fields)


def covering():
    found = random.Random(0).sample(SHIPPED, len(SHIPPED))
    return list(dict.fromkeys([*{one.atom: one for one in found}.values(), *sample(SHIPPED, 1)]))


@pytest.mark.parametrize("instance", covering(), ids=lambda instance: instance.uid)
def test_instance_is_exact(instance):
    rng = random.Random(instance.uid)
    problem = shape_for(instance, b_scale="128x1", preshuffle=rng.random() < 0.5)
    assert_exact(problem, instance, describe(f"emu:{rng.choice(catalog().archs(instance))}"))


@pytest.mark.parametrize("name", OPTIONS)
def test_scales_batches_and_fusions_in_slices(name):
    instance = Skinny(**TILE)
    assert_exact(shape_for(instance, **OPTIONS[name]), instance, describe("emu:sm_80"), split_k=2)


@pytest.mark.parametrize(("b_dtype", "preshuffle"), [("int8", False), ("fp8", True), ("fp4", True)])
def test_other_weights(b_dtype, preshuffle):
    instance = Skinny(**TILE | {"b_dtype": b_dtype})
    problem = shape_for(instance, b_scale="128x1", preshuffle=preshuffle)
    assert_exact(problem, instance, describe("emu:sm_80"))


@pytest.mark.parametrize(("k", "split_k"), [(0, 1), (32, 7)])
def test_waves_and_slices_without_a_step(k, split_k):
    problem = scaled(1, 1, k, "bf16", b_dtype="int4", b_scale="256x1", scale_dtype="fp32")
    assert_exact(problem, Skinny(**TILE), describe("emu:sm_80"), split_k)


def test_scales_that_change_within_a_step_are_left_to_other_kernels():
    problem = shape_for(Skinny(**TILE), b_scale="64x1")
    assert "scale blocks of 128" in Skinny(**TILE).refusal(problem, describe("emu:sm_80").target)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"block": "16x32x64"}, "panels of B"),
        ({"b_dtype": "fp6"}, "4 or 8"),
        ({"atom": "mfma_32x32x8"}, "16 columns"),
        ({"atom": "mfma_16x16x16", "waves": 32}, "fewer waves"),
    ],
)
def test_an_impossible_instance_is_told_its_rule(change, rule):
    with pytest.raises(ValidationError, match=rule):
        Skinny(**TILE | change)


@pytest.mark.gpu
def test_every_instance_on_a_gpu(gpu):
    rng, jobs = random.Random(0), []
    for instance in catalog().instances("scaled_gemm", gpu.target):
        if instance.kernel == "skinny":
            problem = shape_for(instance, b_scale="128x1", preshuffle=rng.random() < 0.5)
            jobs.append((problem, [instance], rng.choice((1, 1, 3))))
    assert_all_pass(gpu, jobs)
