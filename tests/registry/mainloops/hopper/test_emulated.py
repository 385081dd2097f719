"""The Hopper kernels on an emulated card with two SMs, where each block takes many work tiles."""

import random

import pytest

import ckprof
from tests.judging import assert_all_pass, assert_exact, sample, small_hopper
from tests.registry.ops.conv.support import (
    DATA,
    FWD,
    MODELS,
    WEIGHT,
    conv,
    problems_for,
    random_line,
    supporting,
)
from tests.registry.ops.fmha.support import backward, forward
from tests.registry.ops.gemm.support import gemm
from tests.registry.ops.moe.support import assert_right, shape_for
from tests.registry.ops.scaled_gemm import support as scaled_gemm

DEVICE = small_hopper()
WIDTHS = ((8, 8), (24, 40), (56, 56), (72, 136))


def instances(op, count):
    found = [one for one in ckprof.instances(op, "sm_90a") if one.kernel == "hopper"]
    return pytest.mark.parametrize("instance", sample(found, count), ids=lambda one: one.uid)


@instances("gemm", 4)
def test_gemm(instance):
    sums = {"coarse_sums": True} if instance.dtype.name in ("fp8", "bf8") else {}
    problem = gemm(400, 272, 656, instance.dtype, layout=instance.layout, **sums)
    assert_exact(problem, instance, DEVICE, random.Random(instance.uid).choice((1, 1, 3)))


def test_a_short_fp8_reduction_runs_on_bf16_copies():
    problem = gemm(136, 72, 100, "fp8", c_dtype="fp32")
    found = [
        one for one in ckprof.instances("gemm", "sm_90a", dtype="fp8") if one.kernel == "hopper"
    ]
    instance = next(one for one in found if not one.refusal(problem, DEVICE.target))
    assert_all_pass(DEVICE, [(problem, [instance], 1)])


@instances("scaled_gemm", 1)
def test_block_scales(instance):
    fields = {"b_dtype": instance.b_dtype, "c_dtype": "fp32", "coarse_sums": True}
    problem = scaled_gemm.scaled(264, 400, 1424, instance.dtype, **fields, **scaled_gemm.BLOCKS)
    scaled_gemm.assert_exact(problem, instance, DEVICE)


@instances("moe_gemm", 1)
def test_experts(instance):
    assert_right(shape_for(instance, routing_weights=True), instance, DEVICE)


@pytest.mark.parametrize("seed", sample(range(12), 1))
@pytest.mark.parametrize("op", MODELS)
def test_convolution(op, seed):
    rng, found = random.Random(f"{op} {seed}"), []
    split_k = rng.choice((1, 3)) if op == WEIGHT else 1
    while not found:
        problem = conv(random_line(rng, WIDTHS), rng.choice(("fp16", "bf16")), op).with_batch(5)
        found = supporting(problem, DEVICE.target, split_k, kernel="hopper")
    rng.shuffle(found)
    for instance in {one.fields.get("halo"): one for one in found}.values():
        assert_exact(problem, instance, DEVICE, split_k)


def is_tf32_or_planar(instance):
    is_planar = instance.kernel == "hopper_pointwise" or instance.fields.get("planar_result")
    return "wgmma" in instance.type_string and (instance.dtype.name == "tf32" or is_planar)


PLANAR = list(filter(is_tf32_or_planar, ckprof.instances(list(MODELS), "sm_90a")))


@pytest.mark.parametrize("instance", sample(PLANAR, 3), ids=lambda one: one.uid)
def test_tf32_and_channels_first_convolution(instance):
    rng = random.Random(instance.uid)
    problem = rng.choice(problems_for(instance, DEVICE.target))
    if instance.op == FWD and rng.random() < 0.5:
        problem = problem.changed(fusion="bias_relu")
    split_k = rng.choice((1, 3)) if instance.op == WEIGHT else 1
    assert_exact(problem.with_batch(min(problem.n, 4)), instance, DEVICE, split_k)


@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("op", [FWD, DATA])
def test_infinities_stay_in_their_group_of_a_planar_result(op, gathers):
    """The profiler's check plants them."""
    problem = conv("2 2 2 24 24 3 3 6 10 1 1 1 1 1 1 1 1", op=op, layout="NGCHW")
    found = supporting(problem, DEVICE.target, planar_result=True, planar_source=gathers)
    assert_all_pass(DEVICE, [(problem, found[:1], 1)])


@pytest.mark.parametrize("seed", sample(range(16), 1))
def test_a_gathered_source_over_many_work_tiles(seed):
    rng, found = random.Random(seed), []
    while not found:
        op, dtype = rng.choice((FWD, DATA)), rng.choice(("fp16", "bf16", "tf32"))
        problem = conv(random_line(rng, WIDTHS), dtype, op, layout="NGCHW").with_batch(5)
        found = supporting(problem, DEVICE.target, planar_source=True)
    assert_exact(problem, rng.choice(found), DEVICE, 1)


@instances(["fmha_fwd", "fmha_bwd"], 3)
def test_attention(instance):
    rng = random.Random(instance.uid)
    problem = (forward if instance.op == "fmha_fwd" else backward)(
        instance.dtype, b=2, h=2, h_k=1, s=270, s_k=300, d=instance.head - 8, d_v=40,
        mask=rng.choice(("0", "b", "t:128,30")), q_lengths=(270, 3), k_lengths=(131, 300),
    )  # fmt: skip
    assert_all_pass(DEVICE, [(problem, [instance], 1)])
