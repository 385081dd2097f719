"""Every shipped instance, run on the emulator."""

import random

import pytest

from ckprof.profiler.compilers.source import source_of
from ckprof.profiler.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.dtypes import DTYPES
from ckprof.registry.targets import TARGETS
from tests.conv.support import assert_exact, conv, random_line, shapes_for, shipped, supporting

INSTANCES = catalog().instances(op=ConvBwdDataProblem.op)


def supported_shapes(instance, target):
    problems = (conv(line, instance.dtype) for line in shapes_for(instance))
    return [problem for problem in problems if instance.refusal(problem, target) is None]


@pytest.mark.parametrize("instance", INSTANCES, ids=lambda instance: instance.uid)
def test_instance_is_exact(instance):
    rng = random.Random(instance.uid)
    device = describe(f"emu:{rng.choice(catalog().archs(instance))}")
    problem = rng.choice(supported_shapes(instance, device.target))
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_target_has_thirty_instances_per_16_bit_type(target, dtype):
    assert len(shipped(target, dtype=dtype)) >= 30


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_legal_problem_has_an_instance(target):
    rng = random.Random(target.name)
    extremes = (
        "2 1 4097 2 2 8 8 512 512 8 8 1 1 0 0 0 0",
        "2 1 1 3 5 3 3 30000 30000 1 1 1 1 1 1 1 1",
        "1 65537 2 1 1 3 5 1 1 0 0",
        "2 1 1 40001 40003 1 1 2 2 1 1 1 1 0 0 0 0",
        "2 3 2 1 1 31 31 300 300 224 7 9 1 100 0 0 50",
    )
    types = [name for name in DTYPES if name != "tf32" or shipped(target, dtype=name)]
    for line in (*extremes, *(random_line(rng) for _ in range(5))):
        for dtype in types:
            assert supporting(conv(line, dtype), target, kernel="implicit_gemm"), (line, dtype)


def sources(instance, problem, target, split_k=1):
    launches = instance.program(problem, target, split_k).launches
    return {source_of(launch, target) for launch in launches}


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_another_batch_compiles_nothing_new(arch):
    target = TARGETS[arch]
    for instance in shipped(target, dtype="fp16"):
        problem = supported_shapes(instance, target)[0]
        expected = sources(instance, problem, target)
        for batch in (1, 128, 100_001):
            assert sources(instance, problem.with_batch(batch), target) == expected


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_an_instance_bakes_in_only_what_it_says(arch):
    target = TARGETS[arch]
    layer, other_sizes, other_filter = map(
        conv,
        (
            "2 2 3 16 8 3 3 9 11 2 1 1 1 1 1 1 1",
            "2 5 1 40 80 3 3 20 7 2 1 1 1 1 1 1 1",
            "3 1 2 8 24 2 1 4 5 6 7 1 2 3 2 1 1 1 0 1 0 0 0",
        ),
    )
    seen = set()
    for instance in supporting(layer, target, kernel="implicit_gemm", merged_groups=1):
        first, *others = (sources(instance, p, target) for p in (layer, other_sizes, other_filter))
        shared = {"nothing": [True, True], "filter": [True, False], "layer": [False, False]}
        assert [first == other for other in others] == shared[instance.bake]
        seen.add(instance.bake)
    assert seen >= {"nothing", "layer"}
