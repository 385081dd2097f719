"""The Hopper schedule in 8-bit types, with scales, and for a mixture of experts."""

import random

import pytest
from pydantic import ValidationError

import ckprof
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.conv.hopper.data import HopperFwd
from ckprof.registry.ops.gemm.hopper import HopperGemm
from ckprof.registry.ops.scaled_gemm.hopper import HopperScaledGemm
from tests.judging import assert_all_pass, sample
from tests.registry.ops.gemm.support import gemm
from tests.registry.ops.moe.support import assert_right, moe, shape_for
from tests.registry.ops.scaled_gemm.support import BLOCKS, assert_exact, scaled

HOPPER = TARGETS["sm_90a"]
BYTES = {
    "dtype": "fp8",
    "atom": "wgmma_64xNx32",
    "block": "128x192x128",
    "waves": "8x1",
    "stages": 5,
}
PLAIN = HopperGemm(**BYTES, layout="mk_nk")
SCALED = HopperScaledGemm(**BYTES, layout="mk_nk", b_dtype="fp8")
ROWS_AND_COLUMNS = {"a_scale": "row", "b_scale": "column"}


def shipped(op):
    found = [one for one in ckprof.instances(op, "sm_90a") if one.kernel == "hopper"]
    return [one for one in found if op != "gemm" or one.main_loop.element.bits == 8]


def problem_for(instance):
    """With tails along every axis, and more steps than stages."""
    if instance.op == "moe_gemm":
        return shape_for(instance, routing_weights=True)
    if instance.op == "gemm":
        return gemm(392, 400, 4112, instance.dtype)
    return scaled(392, 400, 6288, instance.dtype, b_dtype=instance.b_dtype, **BLOCKS)


@pytest.mark.parametrize(
    "instance",
    [one for op in ("gemm", "scaled_gemm", "moe_gemm") for one in sample(shipped(op), 3)],
    ids=lambda one: one.uid,
)
def test_instance_compiles_to_its_types_wgmma_without_spills(instance):
    launches = instance.program(problem_for(instance), HOPPER).launches
    [launch] = [one for one in launches if one.header.startswith("hopper/")]
    binary = build(cross_compiler(HOPPER), launch)
    words = {"fp16": "f16", "bf16": "bf16", "fp8": "e4m3", "bf8": "e5m2", "int8": "s8"}
    types = (instance.dtype, getattr(instance, "b_dtype", instance.dtype))
    assert (binary.resources.spills, binary.resources.scratch_bytes) == (0, 0)
    assert "32.{}.{} ".format(*(words[it.name] for it in types)) in binary.assembly_path.read_text()
    assert launch.shared_bytes <= HOPPER.shared_bytes


@pytest.mark.parametrize(
    ("instance", "problem", "reason"),
    [
        (PLAIN, gemm(8, 8, 4080, "fp8"), "K of 4096"),
        (SCALED, scaled(8, 8, 4096, **BLOCKS), "K of 6144"),
        (SCALED, scaled(8, 8, 4096, **ROWS_AND_COLUMNS), "K of 8192"),
        (SCALED, scaled(8, 8, 8192, a_scale="1x64"), "several scales"),
        (SCALED, scaled(8, 8, 8192, b_scale="128x1"), "too narrow"),
        (SCALED, scaled(8, 8, 8192, preshuffle=True), "preshuffle"),
    ],
)
def test_what_it_cannot_do_is_left_to_other_kernels(instance, problem, reason):
    assert reason in instance.refusal(problem, HOPPER)
    assert any(not one.refusal(problem, HOPPER) for one in ckprof.instances(problem.op, "sm_90a"))


@pytest.mark.parametrize(
    ("model", "change", "rule"),
    [
        (HopperGemm, {"layout": "mk_kn"}, "cannot transpose"),
        (HopperGemm, {"layout": "mk_nk", "block": "192x192x128", "waves": "12x1"}, "128 sums"),
        (HopperScaledGemm, {"layout": "mk_nk", "b_dtype": "int8"}, "fp8 or bf8"),
        (HopperFwd, {}, "takes fp16, bf16 and tf32"),
    ],
)
def test_an_impossible_instance_is_told_its_rule(model, change, rule):
    with pytest.raises(ValidationError, match=rule):
        model(**BYTES | change)


def test_a_short_reduction_needs_the_user_s_consent():
    assert "--coarse-sums true" in PLAIN.refusal(gemm(256, 256, 1024, "fp8"), HOPPER)
    assert not PLAIN.refusal(gemm(256, 256, 1024, "fp8", coarse_sums=True), HOPPER)
    with pytest.raises(ValidationError, match="needs an 8-bit float"):
        gemm(256, 256, 1024, "fp16", coarse_sums=True)


@pytest.mark.gpu
def test_coarse_sums_pass_at_any_length(hopper):
    coarse = {"c_dtype": "fp32", "coarse_sums": True}
    jobs = [
        job
        for k in (16, 128, 2048)
        for job in (
            (gemm(4104, 4104, k, "fp8", **coarse), [PLAIN], 1),
            (scaled(4104, 4104, k, **coarse, **BLOCKS), [SCALED], 1),
            (scaled(4104, 4104, k, **coarse, **ROWS_AND_COLUMNS), [SCALED], 1),
        )
    ]
    assert_all_pass(hopper, jobs)


@pytest.mark.gpu
def test_every_instance(hopper):
    rng = random.Random(0)
    found = [*shipped("gemm"), *shipped("scaled_gemm")]
    assert_all_pass(hopper, [(problem_for(one), [one], rng.choice((1, 1, 3))) for one in found])


@pytest.mark.gpu
def test_the_shortest_reductions_pass_on_many_elements(hopper):
    """Every block takes many tiles, and the rarest errors show."""
    short = {"block": "128x192x64", "stages": 10}
    jobs = []
    for change in ({}, short):
        plain, scaling = (type(one)(**dict(one) | change) for one in (PLAIN, SCALED))
        k = 32 * plain.block.k
        jobs += [
            (gemm(8200, 8200, k, "fp8", c_dtype="fp32"), [plain], 1),
            (scaled(8200, 8200, 3 * k // 2, c_dtype="fp32", **BLOCKS), [scaling], 1),
            (scaled(8200, 8200, 2 * k, c_dtype="fp32", **ROWS_AND_COLUMNS), [scaling], 1),
        ]
    assert_all_pass(hopper, jobs)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("fields", "split_k"),
    [
        ({"a_scale": "tensor", "b_scale": "256x64", "scale_dtype": "bf16"}, 5),
        ({"a_scale": "24x384", "b_scale": "column", "fusion": "add_relu"}, 1),
        ({**BLOCKS, "batch_count": (3,), "scale_dtype": "e8m0"}, 70),
    ],
)
def test_scales_follow_batches_and_slices(hopper, fields, split_k):
    assert_exact(scaled(136, 200, 8208, c_dtype="fp32", **fields), SCALED, hopper, split_k)


@pytest.mark.gpu
def test_experts_with_several_raster_groups(hopper):
    instance = next(one for one in shipped("moe_gemm") if one.dtype.name == "bf16")
    problem = moe(5000, 3, 2, 392, 72, layout=instance.layout, routing_weights=True)
    assert_right(problem, instance, hopper)
