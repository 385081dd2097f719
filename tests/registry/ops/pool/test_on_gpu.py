"""A covering set on a real GPU."""

import random
from itertools import cycle

import pytest

from ckprof.registry.catalog import catalog
from tests.judging import assert_all_pass
from tests.registry.ops.pool.support import OPTIONS, assert_right, pool, problem_for, supporting

pytestmark = pytest.mark.gpu


def test_every_instance_on_random_geometry_with_nan_and_infinity(gpu):
    rng, found = random.Random(0), catalog().instances("pool_fwd", gpu.target)
    jobs = [
        (problem_for(one, rng, **options), [one], 1) for one, options in zip(found, cycle(OPTIONS))
    ]
    assert_all_pass(gpu, jobs)
    for problem, [instance], _ in jobs:
        assert_right(problem, instance, gpu)


def test_every_option_on_problems_that_are_checked_on_the_device(gpu):
    geometry = {"left_pads": (1, 0), "right_pads": (0, 1), "dilations": (1, 2), "ceil_mode": True}
    problems = [
        pool((57, 60), (3, 2), (2, 3), n=8, c=48, dtype=dtype, **geometry, **options)
        for dtype, options in zip(
            ("fp16", "bf16", "fp32", "int8", "int8", "fp8"), OPTIONS, strict=True
        )
    ]
    problems.append(pool((40, 48, 56), (40, 48, 56), c=16, reduce_op="average"))
    assert_all_pass(gpu, [(one, supporting(one, gpu.target), 1) for one in problems], top=2)


def test_past_two_to_the_31(gpu):
    if gpu.memory_bytes < 2**35:
        pytest.skip("needs more device memory")
    problem = pool((512, 512), (2, 2), (4, 4), n=1025)
    assert_all_pass(gpu, [(problem, supporting(problem, gpu.target), 1)], top=2)
