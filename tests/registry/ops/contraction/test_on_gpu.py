"""A covering set on a real GPU."""

import random

import pytest

from ckprof.registry.catalog import catalog
from tests.judging import assert_all_pass
from tests.registry.ops.contraction.support import (
    KINDS,
    assert_agrees,
    contraction,
    general,
    hiptensor_problems,
    random_problem,
    shape_for,
    supporting,
)

pytestmark = pytest.mark.gpu


def test_every_type_layout_and_width(gpu):
    found = list(catalog().instances("contraction", gpu.target))
    random.Random(0).shuffle(found)
    keys = ("dtype", "compute_type", "layout", "offset_bits", "permutes")
    chosen = {tuple(map(one.fields.get, keys)): one for one in found}.values()
    assert_all_pass(gpu, [(shape_for(one), [one], 1) for one in chosen])


def test_random_expressions(gpu):
    rng, jobs = random.Random(0), []
    for index in range(24):
        fields = KINDS[index % 2] if index < 12 else rng.choice(KINDS)
        scalars = rng.choice(({}, {"alpha": 0.7, "beta": 1.3}))
        problem = random_problem(rng, aligned=index % 3 > 0, most=2**24, **fields, **scalars)
        split_k = rng.choice((1, 1, 3))
        found = supporting(problem, gpu.target, split_k)
        rng.shuffle(found)
        jobs.append((problem, list({one.kernel: one for one in found}.values()), split_k))
    assert_all_pass(gpu, jobs)


def test_hiptensors_largest_problems_at_full_size(gpu, shared_data):
    for problem in sorted(hiptensor_problems(shared_data), key=lambda one: -one.flop)[:8]:
        assert_agrees(problem, general(problem, gpu.target), gpu)


def test_past_two_to_the_31(gpu):
    if gpu.memory_bytes < 2**35:
        pytest.skip("needs more device memory")
    problem = contraction("kam,nk->amn", "a=2 m=9 n=40 k=7", strides_a=(9, 2**31, 1))
    assert_all_pass(gpu, [(problem, [general(problem, gpu.target)], 1)])
