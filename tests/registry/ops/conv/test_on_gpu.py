"""A covering set on a real GPU: every instance on three shapes, every shape on some instances.

Without CKPROF_TEST_ALL, the first of these takes a seeded sample of each family.
"""

import random

import pytest

import ckprof
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operation_named
from tests.judging import assert_all_pass, sample
from tests.registry.ops.conv.support import (
    DATA,
    FWD,
    MODELS,
    OTHER_LAYOUTS,
    WEIGHT,
    ck_shapes,
    conv,
    problems_for,
    random_line,
    supporting,
)

pytestmark = pytest.mark.gpu
TYPES = ("fp16", "bf16", "fp32")
FAMILIES = [(op, model.kernel) for op in MODELS for model in operation_named(op).kernels]


def one_per_family(problem, gpu, rng, split_k):
    found = supporting(problem, gpu.target, 1 if split_k == "sweep" else split_k)
    rng.shuffle(found)
    chosen = list({instance.kernel: instance for instance in found}.values())
    return problem, chosen, split_k


def fits(problem, gpu):
    """With two cases, their references in fp32, and the outputs."""
    outputs = sum(tensor.size for tensor in problem.outputs.values())
    return 2 * problem.bytes + 8 * outputs < 0.9 * gpu.memory_bytes


@pytest.mark.parametrize(("op", "kernel"), FAMILIES)
def test_every_instance_on_three_shapes(gpu, op, kernel):
    by_job = {}
    family = [one for one in catalog().instances(op, gpu.target) if one.kernel == kernel]
    for instance in sample(family, 8):
        supported = problems_for(instance, gpu.target)
        assert len(supported) >= 3, instance.type_string
        for problem, split_k in zip(supported, (1, 1, 3), strict=False):
            splits = not instance.refusal(problem, gpu.target, split_k)
            by_job.setdefault((problem, split_k if splits else 1), []).append(instance)
    jobs = [(p, found, split_k) for (p, split_k), found in by_job.items()]
    assert_all_pass(gpu, jobs)


def test_shapes_of_cks_tests(gpu, shared_data):
    rng = random.Random(0)
    problems = [
        conv(line, dtype, op)
        for op in MODELS
        for index, line in enumerate(ck_shapes(shared_data, op))
        for dtype in (TYPES if op == DATA else [TYPES[index % 3]])
    ]
    jobs = [one_per_family(p, gpu, rng, rng.choice((1, 2))) for p in problems if fits(p, gpu)]
    assert_all_pass(gpu, jobs)
    if len(jobs) < len(problems):
        pytest.skip(f"{len(problems) - len(jobs)} shapes need more device memory; the rest passed")


def test_random_shapes_layouts_and_epilogues(gpu):
    rng = random.Random(1)
    kinds = [{"op": op, "layout": layout} for op in MODELS for layout in ("NHWGC", *OTHER_LAYOUTS)]
    kinds += [
        {"op": FWD, "fusion": name, "floor": -1, "ceiling": 3} for name in ("clamp", "bias_clamp")
    ]
    problems = [conv(random_line(rng), rng.choice(TYPES), **kind) for kind in kinds]
    problems += [
        conv("2 2 0 8 8 3 3 9 9 1 1 1 1 1 1 1 1", "fp16", WEIGHT),
        conv("2 2 8 64 48 3 3 28 28 1 1 1 1 1 1 1 1", "int8", FWD, layout="NGCHW"),
        conv("2 2 8 64 48 3 3 28 28 1 1 1 1 1 1 1 1", "int8", FWD, int32_output=True),
        conv("2 2 8 64 48 3 3 28 28 1 1 1 1 1 1 1 1", "bf16", FWD, fusion="bias_clamp"),
        conv("2 2 8 64 48 3 3 28 28 1 1 1 1 1 1 1 1", "bf16", WEIGHT, fp32_weights=True),
    ]
    assert_all_pass(gpu, [one_per_family(p, gpu, rng, "sweep") for p in problems])


def test_the_whole_shufflenet_list(gpu, shared_data):
    problems = ckprof.parse((shared_data / "miopen/Shufflenet_v2_FP16_BS128.txt").read_text())
    assert len(problems) == 47
    assert_all_pass(gpu, [(p, supporting(p, gpu.target), "sweep") for p in problems], top=1)


@pytest.mark.parametrize(
    "line",
    [
        "2 1 32 64 64 3 3 28 28 1 1 1 1 1 1 1 1",
        "2 32 32 8 8 3 3 28 28 1 1 1 1 1 1 1 1",
        "2 96 32 1 1 3 3 28 28 1 1 1 1 1 1 1 1",
    ],
)
def test_a_weight_gradient_is_the_same_after_1_and_after_50_repeats(gpu, line):
    torch = pytest.importorskip("torch")
    problem = conv(line, op=WEIGHT)
    torch.manual_seed(0)
    tensors = {
        name: torch.randn(it.span, dtype=torch.half, device="cuda").as_strided(it.shape, it.strides)
        for name, it in problem.tensors.items()
    }
    for instance in one_per_family(problem, gpu, random.Random(line), 1)[1]:
        plan = Plan(problem, instance, gpu, instance.split_choices(problem, gpu.target)[0])
        gradients = []
        for repeats in (1, 49):
            torch.cuda.synchronize()
            for _ in range(repeats):
                plan(**tensors)
            torch.cuda.synchronize()
            gradients.append(tensors["dw"].clone())
        assert gradients[0].abs().max() > 100
        assert torch.equal(*gradients), instance.type_string
        tensors["dw"].zero_()


@pytest.mark.parametrize(
    ("op", "line"),
    [
        (DATA, "2 1 4097 2 2 8 8 512 512 8 8 1 1 0 0 0 0"),
        (DATA, "2 64 130 1 1 3 3 512 512 2 2 1 1 1 1 1 1"),
        (DATA, "2 1 1 8 8 2 2 16400 16400 2 2 1 1 0 0 0 0"),
        (WEIGHT, "2 1 4097 2 2 8 8 512 512 8 8 1 1 0 0 0 0"),
        (WEIGHT, "2 1 1 8 8 2 2 16400 16400 2 2 1 1 0 0 0 0"),
    ],
    ids=["many images", "many images, depthwise", "one image", "long sums", "long sums, one image"],
)
def test_past_two_to_the_31_elements(gpu, op, line):
    problem = conv(line, op=op)
    assert problem.x.size > 2**31
    if not fits(problem, gpu):
        pytest.skip("needs more device memory")
    split_k = "sweep" if op == WEIGHT else 1
    assert_all_pass(gpu, [one_per_family(problem, gpu, random.Random(line), split_k)])
