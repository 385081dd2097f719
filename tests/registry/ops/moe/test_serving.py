"""Gates and scales on the emulator, in the portable kernel and on the Hopper schedule."""

import random

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_all_pass, sample, small_hopper
from tests.registry.ops.moe.support import SCALES, assert_right, moe, routed, shape_for, supporting

GATED = {"activation": "silu", "gated": True}
SECOND = {"combine": True, "routing_weights": True}
GFX942 = describe("emu:gfx942")


def device_for(arch):
    return small_hopper() if arch == "sm_90a" else describe(f"emu:{arch}")


def smallest(problem, device, split_k=1, kernel="tiled"):
    found = (one for one in supporting(problem, device.target, split_k) if one.kernel == kernel)
    return min(found, key=lambda one: (one.block.m, -one.block.n))


@pytest.mark.parametrize(
    "instance", sample(list(catalog().instances("moe_gemm")), 2), ids=lambda one: one.uid
)
def test_instance_is_right_with_each_option_that_it_takes(instance):
    rng = random.Random(instance.uid)
    device = device_for(rng.choice(catalog().archs(instance)))
    kinds = ("block", rng.choice(("tensor", "token"))) if instance.dtype.bits == 8 else ("none",)
    common = {"routing_weights": rng.random() < 0.5, "coarse_sums": instance.dtype.is_fp8}
    for scales in kinds:
        first = {"activation": rng.choice(("silu", "gelu")), **SCALES[scales], **common}
        problems = [shape_for(instance, **first, gated=gated) for gated in (True, False)]
        taken = [one for one in problems if not instance.refusal(one, device.target)]
        assert taken or scales == "block"
        for problem in taken[:1]:
            assert_right(problem, instance, device)


@pytest.mark.parametrize(
    ("arch", "dtype", "scales", "fields"),
    [
        ("gfx942", "fp8_fnuz", "block", {**GATED, "n": 384}),
        ("gfx942", "int8", "token", {**GATED, "activation": "gelu", "routing_weights": True}),
        ("gfx90a", "fp8", "tensor", {**SECOND, "c_dtype": "fp16"}),
        # The up projection starts in the middle of a block of scales, and of a wave's columns.
        ("gfx1100", "int8", "block", {**GATED, "n": 2 * 101, "layout": "mk_kn"}),
        ("sm_80", "int8", "block", SECOND),
        ("sm_80", "bf16", "none", {**GATED, "layout": "mk_kn"}),
    ],
)
def test_the_portable_kernel(arch, dtype, scales, fields):
    problem = moe(**{"n": 176, "k": 272, "dtype": dtype, **SCALES[scales], **fields})
    device = device_for(arch)
    assert_right(problem, smallest(problem, device), device)


@pytest.mark.parametrize(
    ("dtype", "scales", "fields", "split_k"),
    [
        ("fp8", "block", {**GATED, "coarse_sums": True}, 1),
        ("int8", "block", SECOND, 1),
        ("int8", "token", {**GATED, "n": 176}, 2),
        ("bf16", "none", {**GATED, "n": 176, "layout": "mk_kn"}, 1),
    ],
)
def test_the_hopper_schedule(dtype, scales, fields, split_k):
    problem = moe(**{"n": 384, "k": 272, "dtype": dtype, **SCALES[scales], **fields})
    device = small_hopper()
    assert_right(problem, smallest(problem, device, split_k, "hopper"), device, split_k)


@pytest.mark.parametrize("split_k", [2, 9])
def test_the_gate_sees_whole_sums_and_scales_follow_the_slices(split_k):
    problem = moe(9, n=48, k=656, dtype="int8", **GATED, a_scale="1x256", b_scale="256x8")
    assert_right(problem, smallest(problem, GFX942), GFX942, split_k)


def test_a_route_without_an_expert_gives_zeros_whatever_its_scales():
    problem = moe(n=176, k=272, dtype="int8", **SCALES["token"], activation="gelu", gated=True)
    problem = problem.changed(routing_weights=True)
    inputs = routed(problem, np.resize((1, 3, -1, 5), (37, 2)))
    inputs["a_scale"][1::2] = inputs["b_scale"][::2] = np.nan
    assert_right(problem, smallest(problem, GFX942), GFX942, inputs=inputs)


@pytest.mark.parametrize(
    ("arch", "kernel", "fields"),
    [
        ("gfx942", "tiled", {"dtype": "fp8_fnuz", "a_dtype": "fp16", "a_scale": "row", "k": 1101}),
        ("sm_90a", "hopper", {"dtype": "fp8", **SCALES["block"], **SECOND, "coarse_sums": True}),
        ("sm_90a", "hopper", {"dtype": "fp8", "a_scale": "row", "coarse_sums": True}),
    ],
)
def test_a_is_quantised_on_the_device(arch, kernel, fields):
    problem, device = moe(**{"n": 136, "k": 272, "a_dtype": "bf16", **fields}), device_for(arch)
    assert "a_scale" not in problem.inputs
    assert_right(problem, smallest(problem, device, 1, kernel), device)


def test_the_profilers_check():
    problem = moe(n=384, k=272, dtype="fp8_fnuz", a_dtype="bf16", **GATED, **SCALES["block"])
    assert_all_pass(GFX942, [(problem, [smallest(problem, GFX942)], 1)])


def test_sums_of_int8_that_could_overflow_are_refused():
    problem, target = moe(k=2**17, dtype="int8"), GFX942.target
    assert not supporting(problem, target)
    assert supporting(problem, target, split_k=2)
    assert supporting(problem.changed(**SCALES["block"]), target)


@pytest.mark.parametrize(
    "fields", [{}, {"dtype": "fp8", "a_dtype": "bf16", **SCALES["block"]}], ids=["bf16", "fp8"]
)
@pytest.mark.parametrize(
    "sizes",
    [{"n": 28672, "k": 4096, **GATED}, {"n": 4096, "k": 14336, **SECOND}],
    ids=["up", "down"],
)
def test_a_layer_that_streams_its_weights_gets_the_hopper_schedule(sizes, fields):
    problem, target = moe(512, 8, 2, **sizes, **fields), TARGETS["sm_90a"]
    best = min(
        supporting(problem, target), key=lambda one: estimate_us(one.plan(problem, target), target)
    )
    assert (best.kernel, best.block.k * best.dtype.bytes) == ("hopper", 128)
