"""The shipped instances: what they cover, and seeded samples of them, emulated."""

import random

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_exact, sample
from tests.registry.ops.conv.support import (
    DATA,
    FWD,
    MODELS,
    OTHER_LAYOUTS,
    WEIGHT,
    conv,
    problems_for,
    random_line,
    shipped,
    supporting,
)

INSTANCES = catalog().instances(op=list(MODELS))


def is_of_main_job(instance):
    """The Hopper schedule has tests of its own."""
    kind = instance.op, instance.layout, instance.dtype.bits
    return kind == (DATA, "NHWGC", 16) and instance.kernel != "hopper"


RUN = [
    *sample(list(filter(is_of_main_job, INSTANCES)), 30),
    *sample([one for one in INSTANCES if not is_of_main_job(one)], 25),
]


@pytest.mark.parametrize("instance", RUN, ids=lambda one: one.uid)
def test_instance_is_exact(instance):
    rng = random.Random(instance.uid)
    device = describe(f"emu:{rng.choice(catalog().archs(instance))}")
    problem = rng.choice(problems_for(instance, device.target))
    split_k = rng.choice((1, 3))
    assert_exact(
        problem,
        instance,
        device,
        1 if instance.refusal(problem, device.target, split_k) else split_k,
    )


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_target_has_thirty_instances_per_16_bit_type(target, dtype):
    assert len(shipped(target, dtype=dtype)) >= 30


def types_of(op, target):
    has_tf32 = any(TF32 in ATOMS[name].dtypes for name in target.atoms)
    return [name for name in MODELS[op].dtypes if name != "tf32" or has_tf32]


@pytest.mark.parametrize("op", [FWD, WEIGHT])
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_target_has_eight_tiles_per_type(target, op):
    for dtype in types_of(op, target):
        found = shipped(target, op, dtype=dtype, kernel="implicit_gemm")
        assert len({instance.block for instance in found}) >= 8, dtype


@pytest.mark.parametrize("op", MODELS)
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_legal_problem_has_an_instance(target, op):
    rng = random.Random(target.name)
    extremes = (
        "2 1 4097 2 2 8 8 512 512 8 8 1 1 0 0 0 0",
        "2 1 1 3 5 3 3 30000 30000 1 1 1 1 1 1 1 1",
        "1 65537 2 1 1 3 5 1 1 0 0",
        "2 1 1 40001 40003 1 1 2 2 1 1 1 1 0 0 0 0",
        "2 3 2 1 1 31 31 300 300 224 7 9 1 100 0 0 50",
    )
    kinds = [{"dtype": name} for name in types_of(op, target)]
    kinds += [{"dtype": "bf16", "fp32_weights": True}] * (op == WEIGHT)
    for line in (*extremes, random_line(rng)):
        for kind in kinds:
            for layout in ("NHWGC", rng.choice(OTHER_LAYOUTS)):
                problem = conv(line, op=op, layout=layout, **kind)
                assert supporting(problem, target, kernel="implicit_gemm"), problem


@pytest.mark.parametrize("target", sample(list(TARGETS.values()), 5), ids=str)
def test_every_line_of_miopens_model_lists_has_an_instance(target, shared_data):
    lists = sorted((shared_data / "miopen").glob("*_BS*.txt"))
    assert len(lists) == 4
    for path in lists:
        text = path.read_text()
        problems = ckprof.parse(text)
        assert len(problems) >= text.count("MIOpenDriver")
        for problem in problems:
            found = catalog().instances(problem.op, target, problem.dtype.name, problem.layout)
            portable = (one for one in found if one.kernel == "implicit_gemm")
            assert any(not one.refusal(problem, target) for one in portable), problem


def sources(instance, problem, target, split_k=1):
    launches = instance.program(problem, target, split_k).launches
    return {source_of(launch, target) for launch in launches}


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_another_batch_compiles_nothing_new(arch):
    target = TARGETS[arch]
    for instance in sample(catalog().instances(list(MODELS), arch, "fp16"), 100):
        problem = problems_for(instance, target)[0]
        # A weight gradient whose batch runs in parts needs its second stage, as a split one does.
        split_k = 2 if instance.op == WEIGHT and not instance.refusal(problem, target, 2) else 1
        expected = sources(instance, problem, target, split_k)
        for batch in (1, 128, 100_001):
            assert sources(instance, problem.with_batch(batch), target, split_k) == expected


@pytest.mark.parametrize("op", MODELS)
@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_an_instance_bakes_in_only_what_it_says(arch, op):
    target = TARGETS[arch]
    layer, other_sizes, other_filter = (
        conv(line, op=op)
        for line in (
            "2 2 3 16 8 3 3 9 11 2 1 1 1 1 1 1 1",
            "2 5 1 40 80 3 3 20 7 2 1 1 1 1 1 1 1",
            "3 1 2 8 24 2 1 4 5 6 7 1 2 3 2 1 1 1 0 1 0 0 0",
        )
    )
    seen = set()
    for instance in supporting(layer, target, kernel="implicit_gemm", merged_groups=1):
        first, *others = (sources(instance, p, target) for p in (layer, other_sizes, other_filter))
        shared = {"nothing": [True, True], "filter": [True, False], "layer": [False, False]}
        assert [first == other for other in others] == shared[instance.bake]
        seen.add(instance.bake)
    assert seen >= {"nothing", "layer"}
