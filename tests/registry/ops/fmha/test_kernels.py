"""The portable kernels on the emulator."""

import random
from itertools import product

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.ops.fmha.tiled import views
from tests.judging import assert_all_pass, sample
from tests.registry.ops.fmha.support import (
    backward,
    ck_append_cases,
    ck_backward_cases,
    ck_forward_cases,
    forward,
    hostile_backward_cases,
    hostile_forward_cases,
    serving_cases,
)
from tests.registry.ops.fmha.tiled import MAKERS, job, ragged_problem, shipped, supporting

DEVICES = {
    arch: describe(f"emu:{arch}") for arch in ("sm_89", "gfx942", "gfx950", "gfx1100", "gfx1201")
}
NVIDIA = DEVICES["sm_89"]


def one_for_each_instruction():
    """Instances with small tiles, and the first of the devices that has each."""
    chosen = {}
    for (arch, device), op in product(DEVICES.items(), MAKERS):
        found = shipped(op, device.target, padding="pssk")
        # The interleaved loop has no dropout, and has tests of its own.
        found = [one for one in found if not one.is_interleaved]
        for one in sorted(found, key=lambda it: it.block.m * it.block.n):
            chosen.setdefault((op, one.atom), (one, arch))
    return chosen.values()


def random_inputs(problem):
    rng = np.random.default_rng(0)
    drawn = {
        name: rng.uniform(-1, 1, it.shape).astype(it.dtype) for name, it in problem.inputs.items()
    }
    return drawn | problem.default_inputs()


def run(problem, inputs, split_k=1, **fields):
    instance = supporting(problem, NVIDIA.target, split_k, **fields)[0]
    return Plan(problem, instance, NVIDIA, split_k)(**inputs)


@pytest.mark.parametrize("arch", sample(list(DEVICES), 3))
def test_every_instruction_places_masks_bias_and_dropout(arch):
    fields = {"d": 32, "s": 37, "s_k": 75, "mask": "b:30,2", "bias": "alibi", "p_drop": 0.25}
    found = [one for one, home in one_for_each_instruction() if home == arch]
    assert_all_pass(DEVICES[arch], [(ragged_problem(one, **fields), [one], 1) for one in found])


def test_instances_at_their_largest_head():
    offered = {
        one: device
        for device, op in product(DEVICES.values(), MAKERS)
        for one in shipped(op, device.target)
    }
    chosen = sample(list(offered), 2)
    for device in DEVICES.values():
        if jobs := [(ragged_problem(one), [one], 1) for one in chosen if offered[one] is device]:
            assert_all_pass(device, jobs)


def test_shapes_of_cks_tests():
    device, rng = DEVICES["gfx942"], random.Random(0)
    kinds = (ck_forward_cases((32, 64)), ck_append_cases(), ck_backward_cases((32,)))
    cases = [case for kind in kinds for case in sample(kind, 1)]
    assert_all_pass(device, [job(*case, device.target, rng) for case in cases])


def test_hostile_problems():
    cases = [*hostile_forward_cases().values(), *hostile_backward_cases().values()]
    jobs = [
        (problem, supporting(problem, NVIDIA.target, split_k)[:1], split_k)
        for problem, split_k in cases
        if problem.area < 50_000
    ]
    assert_all_pass(NVIDIA, jobs)


_SMALL = {"b": 2, "h": 4, "h_k": 2, "s": 19, "s_k": 40}
_LENGTHS = {"q_lengths": (19, 3), "k_lengths": (140, 33), "s_k": 140}
_OWN_BIAS = {"bias": "added", "bias_per": "batch_and_head"}
_OWN_SLOPES = {"bias": "alibi", "bias_per": "batch_and_head"}


def test_options():
    device, rng = DEVICES["gfx1100"], random.Random(0)
    cases = [
        (forward(**_SMALL | _LENGTHS | _OWN_SLOPES, page_block_size=128, v_layout="c", d=48), 2),
        (forward("bf16", **_SMALL, cache_batch_idx=True, v_layout="c", layout="bshd", d=192), 1),
        (forward(**_SMALL | _OWN_BIAS, mode="group", d=256, o_layout="bshd"), 1),
        (forward("fp8", **_SMALL, descale=True, logits_soft_cap=3, d=96, d_v=24), 1),
        (forward("fp32", **_SMALL, bias="added", bias_per="head", d=7, d_v=5), 3),
        (backward(**_SMALL | _LENGTHS | _OWN_BIAS, dbias=True, mask="t", d=21), 3),
        (backward("bf16", **_SMALL, deterministic=True, d=192, d_v=48, o_layout="bshd"), 1),
    ]
    assert_all_pass(device, [job(*case, device.target, rng) for case in cases])


def test_sinks_strides_and_masks():
    for arch in sample(list(DEVICES), 1):
        device, rng = DEVICES[arch], random.Random(0)
        cases = [(p.native(device.target), split_k) for p, split_k in serving_cases().values()]
        assert_all_pass(device, [job(*case, device.target, rng) for case in cases])


def test_a_sink_logit_of_minus_infinity_changes_nothing():
    plain = forward(s=6, s_k=4, mask="b", lse=True)
    inputs = random_inputs(plain)
    logits = {"sink_logits": np.array([-np.inf], np.float32)}
    found = run(plain.changed(sink_logit=True), inputs | logits)
    for name, expected in run(plain, inputs).items():
        np.testing.assert_array_equal(found[name], expected)


def test_instances_without_padding():
    device, jobs = DEVICES["gfx942"], []
    for op in MAKERS:
        found = shipped(op, device.target, padding="npad", max_head=128)
        one = min(found, key=lambda it: max(it.block))
        jobs.append((ragged_problem(one), [one], 1))
    assert_all_pass(device, jobs)


def test_offsets_of_64_bits(monkeypatch):
    monkeypatch.setattr(views, "_OFFSET_LIMIT_BYTES", 0)
    device, rng = DEVICES["gfx942"], random.Random(0)
    jobs = [job(make(**_SMALL), 1, device.target, rng) for make in MAKERS.values()]
    for problem, [instance], _ in jobs:
        launches = instance.program(problem, device.target).launches
        assert any("Offset = int64" in source_of(it, device.target) for it in launches)
    assert_all_pass(device, jobs)


def test_seeds_differ_in_their_upper_half():
    problems = [forward(s=40, p_drop=0.3, drop_seed=seed) for seed in (1, 2**32 + 1)]
    low, high = (run(problem, random_inputs(problem))["o"] for problem in problems)
    assert (low != high).any(axis=-1).all()


def test_pages_out_of_range_read_as_zeros():
    problem = forward(b=3, s=2, s_k=256, page_block_size=128)
    inputs = random_inputs(problem)
    table = np.array([[0, 1], [-1, 2**31 - 1], [6, 2**24]], np.int32)
    o = run(problem, inputs | {"block_table": table})["o"]
    assert o[0].any()
    assert not o[1:].any()


def test_the_deterministic_variant_has_no_atomics():
    problem = backward(**_SMALL, deterministic=True)
    for device in DEVICES.values():
        found = supporting(problem, device.target, 2)
        assert {one.dq for one in found} == {"separate"}
        assert all(it.deterministic for it in found[0].program(problem, device.target, 2).launches)
    free = problem.changed(deterministic=False)
    atomic = supporting(free, NVIDIA.target, dq="atomic")[0].program(free, NVIDIA.target)
    assert not all(it.deterministic for it in atomic.launches)


@pytest.mark.parametrize("make", MAKERS.values())
def test_lengths_and_seeds_are_not_compiled_in(make):
    common = {"h": 4, "h_k": 2, "p_drop": 0.1, "bias": "added"}
    first = make(**common, s=100, s_k=77, mask="t:5,0")
    second = make(**common, b=3, s=1, s_k=4096, mask="b", drop_seed=9, scale=0.5)
    instance = supporting(first, NVIDIA.target)[0]
    one, other = (
        [source_of(it, NVIDIA.target) for it in instance.program(p, NVIDIA.target, 2).launches]
        for p in (first, second)
    )
    assert one == other
