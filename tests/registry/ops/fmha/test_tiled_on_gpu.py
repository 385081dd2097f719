"""A covering set of the portable kernels on a real GPU."""

import random

import pytest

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
from tests.registry.ops.fmha.tiled import MAKERS, job, ragged_problem, shipped

pytestmark = pytest.mark.gpu


def assert_cases_pass(gpu, cases):
    rng = random.Random(0)
    assert_all_pass(gpu, [job(*case, gpu.target, rng) for case in cases])


@pytest.mark.parametrize("op", MAKERS)
def test_instances_at_their_largest_head(gpu, op):
    found = sample(shipped(op, gpu.target), 12)
    assert_all_pass(gpu, [(ragged_problem(one), [one], 1) for one in found])


@pytest.mark.parametrize("cases", [ck_forward_cases, ck_append_cases, ck_backward_cases])
def test_shapes_of_cks_tests(gpu, cases):
    assert_cases_pass(gpu, sample(cases(), 12))


@pytest.mark.parametrize("cases", [hostile_forward_cases, hostile_backward_cases])
def test_hostile_problems(gpu, cases):
    assert_cases_pass(gpu, cases(large=True).values())


def test_sinks_strides_and_masks(gpu):
    assert_cases_pass(gpu, [(p.native(gpu.target), k) for p, k in serving_cases().values()])


def test_tensors_past_two_to_the_31(gpu):
    if gpu.memory_bytes < 2**36:
        pytest.skip("needs more device memory")
    sizes = {"b": 2**14 + 1, "h": 4, "s": 1, "s_k": 256, "d": 128, "mask": "b:3,0"}
    assert_cases_pass(gpu, [(forward(**sizes), 1), (backward(**sizes | {"h": 2}), 1)])
