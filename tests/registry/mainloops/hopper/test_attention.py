"""Attention's Hopper kernels."""

import random

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.fmha.hopper.tensor_maps import mapped_rows
from tests.judging import assert_all_pass, sample
from tests.registry.ops.fmha.support import (
    backward,
    ck_append_cases,
    forward,
    hostile_backward_cases,
    hostile_forward_cases,
)

HOPPER = TARGETS["sm_90a"]
MAKERS = {"fmha_fwd": forward, "fmha_bwd": backward}
INSTANCES = [one for one in ckprof.instances(list(MAKERS), "sm_90a") if one.kernel == "hopper"]
MASKS = ("t", "b", "t:128,30", "b:4,35", "b:300,-1")


def problem_for(instance, **fields):
    heads = {"d": instance.head, "d_v": getattr(instance, "head_v", instance.head)}
    return MAKERS[instance.op](instance.dtype, **heads | fields)


@pytest.mark.parametrize("instance", sample(INSTANCES, 3), ids=lambda one: one.uid)
def test_instance_compiles_to_tma_and_wgmma_without_spills(instance):
    launches = instance.program(problem_for(instance, s=300), HOPPER).launches
    [launch] = [one for one in launches if one.entry.startswith("hopper")]
    binary = build(cross_compiler(HOPPER), launch)
    assembly = binary.assembly_path.read_text()
    assert (binary.resources.spills, binary.resources.scratch_bytes) == (0, 0)
    assert "wgmma.mma_async" in assembly
    assert "cp.async.bulk.tensor.5d" in assembly


@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
@pytest.mark.parametrize("mode", ["batch", "group"])
def test_a_map_ends_where_the_sequence_does(layout, mode):
    problem = forward(b=3, h=2, s=9, q_lengths=(5, 0, 9), layout=layout, mode=mode)
    q, mapped = problem.inputs["q"], mapped_rows(problem, "q")
    tensor_map = mapped.boxed(32, 16)
    reach = tensor_map.sizes[2]
    for index, (first, length, _, _) in enumerate(problem.sequences):
        batch = index if mode == "batch" else 0
        end = batch * mapped.batch_steps + (first + length) * mapped.row_steps
        for row in range(length + 2):
            at = (1, reach - length + row, end, reach)
            inside = all(i < size for i, size in zip(at, tensor_map.sizes[1:], strict=True))
            assert inside == (row < length)
            offset = sum(i * stride for i, stride in zip(at, tensor_map.strides, strict=True))
            expected = batch * q.strides[0] + q.strides[1] + (first + row) * q.strides[2]
            assert 2 * offset % 2**64 == 2 * expected


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"strides_q": (0, 0, 0)}, "rows of q to differ"),
        ({"strides_k": (0, 0, 68)}, "16 bytes"),
        ({"v_layout": "c"}, "along the head"),
        ({"d": 60}, "16 bytes"),
    ],
)
def test_what_it_lacks_is_refused(fields, reason):
    instance = next(one for one in INSTANCES if (one.op, one.head) == ("fmha_fwd", 64))
    assert reason in instance.refusal(problem_for(instance, s=64, **fields), HOPPER)


def ragged(rng, b, longest):
    return tuple(rng.choice((0, 1, longest, rng.randrange(longest))) for _ in range(b - 1))


@pytest.mark.gpu
@pytest.mark.parametrize("op", MAKERS)
def test_every_instance_on_many_uneven_jobs(hopper, op):
    rng, jobs = random.Random(0), []
    for instance in (one for one in INSTANCES if one.op == op):
        sharing, layout = rng.choice((1, 3, 4, 32)), rng.choice(("bhsd", "bshd"))
        fields = {"b": 9, "h": 2 * sharing, "h_k": 2, "s": 530, "s_k": 700, "layout": layout}
        if instance.dtype.name == "fp16":
            fields |= {
                "mode": rng.choice(("batch", "group")),
                "mask": rng.choice(MASKS),
                "q_lengths": (530, *ragged(rng, 9, 530)),
                "k_lengths": (*ragged(rng, 9, 700), 700),
                "d": instance.head - 8,
                "d_v": 40,
                **({"lse": True} if op == "fmha_fwd" else {}),
            }
        jobs.append((problem_for(instance, **fields), [instance], 1))
    assert_all_pass(hopper, jobs)


@pytest.mark.gpu
def test_hostile_cases(hopper):
    rng, jobs = random.Random(0), []
    cases = [*hostile_forward_cases(large=True).values(), *hostile_backward_cases().values()]
    for problem, _ in cases + ck_append_cases():
        if found := [one for one in INSTANCES if not one.refusal(problem, hopper.target)]:
            jobs.append((problem, [rng.choice(found)], 1))
    assert len(jobs) > len(cases) / 2
    assert_all_pass(hopper, jobs)
