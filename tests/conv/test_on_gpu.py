"""A covering set on a real GPU: every instance on three shapes, every shape on some instances."""

import random

import pytest

from ckprof.profiler.profiling import Options, Profiler
from tests.conv.support import ck_shapes, conv, random_line, shapes_for, shipped, supporting

pytestmark = pytest.mark.gpu
TYPES = ("fp16", "bf16", "fp32")


def assert_all_pass(gpu, jobs):
    """`jobs` are (problem, instances, split-K)."""
    jobs = [(p, found, Options(split_k=split_k, time=False)) for p, found, split_k in jobs]
    failures = []
    with Profiler(gpu) as profiler:
        for job in jobs:
            profiler.compile_ahead(*job)
        for job in jobs:
            results = profiler.profile(*job).results
            assert len(results) == len(job[1]) > 0
            failures += [
                f"{job[0].describe()}: {result.instance.type_string}: {result.reason}"
                for result in results
                if result.status != "ok"
            ]
    assert not failures, "\n".join(failures)


def one_per_family(problem, gpu, rng, split_k):
    found = supporting(problem, gpu.target, split_k)
    rng.shuffle(found)
    return problem, list({instance.kernel: instance for instance in found}.values()), split_k


def test_every_instance_on_three_shapes(gpu):
    by_problem = {}
    for instance in shipped(gpu.target):
        problems = (conv(line, instance.dtype) for line in shapes_for(instance))
        supported = [p for p in problems if instance.refusal(p, gpu.target) is None]
        assert len(supported) >= 3, instance.type_string
        for problem in supported[:3]:
            by_problem.setdefault(problem, []).append(instance)
    assert_all_pass(gpu, [(problem, found, 1) for problem, found in by_problem.items()])


def test_shapes_of_cks_tests_in_every_type(gpu, shared_data):
    rng = random.Random(0)
    problems = [conv(line, dtype) for line in ck_shapes(shared_data) for dtype in TYPES]
    assert_all_pass(gpu, [one_per_family(p, gpu, rng, k) for p in problems for k in (1, 2)])


def test_random_shapes(gpu):
    rng = random.Random(1)
    problems = [conv(random_line(rng), rng.choice(TYPES)) for _ in range(40)]
    assert_all_pass(gpu, [one_per_family(p, gpu, rng, rng.choice((1, 1, 3))) for p in problems])


@pytest.mark.parametrize(
    "line",
    [
        "2 1 4097 2 2 8 8 512 512 8 8 1 1 0 0 0 0",
        "2 64 130 1 1 3 3 512 512 2 2 1 1 1 1 1 1",
        "2 1 1 8 8 2 2 16400 16400 2 2 1 1 0 0 0 0",
    ],
    ids=["many images", "many images, depthwise", "one image"],
)
def test_past_two_to_the_31_elements(gpu, line):
    problem = conv(line)
    assert problem.x.size > 2**31
    if gpu.memory_bytes < 8 * problem.x.span_bytes:
        pytest.skip("needs more device memory")
    assert_all_pass(gpu, [one_per_family(problem, gpu, random.Random(line), 1)])
