"""A covering set on a real GPU."""

import random

import pytest

from ckprof.registry.catalog import catalog
from tests.judging import assert_all_pass
from tests.registry.ops.moe.support import SCALES, moe, shape_for, supporting

pytestmark = pytest.mark.gpu


def test_every_tile_type_and_option(gpu):
    """The check's second pass has an empty expert and ids that are out of range."""
    rng, jobs = random.Random(0), []
    found = list(catalog().instances("moe_gemm", gpu.target))
    rng.shuffle(found)
    by_tile = {(one.kernel, one.block, one.layout, one.dtype.bits): one for one in found}
    for instance in by_tile.values():
        options = {name: rng.random() < 0.5 for name in ("routing_weights", "combine")}
        job = shape_for(instance, **options), rng.choice((1, 1, 2))
        problem, split_k = (
            (shape_for(instance), 1) if instance.refusal(job[0], gpu.target, job[1]) else job
        )
        jobs.append((problem, [instance], split_k))
    assert_all_pass(gpu, jobs)


def test_gates_and_scales_on_every_tile(gpu):
    rng, jobs = random.Random(0), []
    found = list(catalog().instances("moe_gemm", gpu.target))
    rng.shuffle(found)
    for instance in {(one.kernel, one.block, one.dtype): one for one in found}.values():
        for scales in ("token", "block") if instance.dtype.bits == 8 else ("none",):
            fields = {"activation": rng.choice(("silu", "gelu")), "gated": True, **SCALES[scales]}
            if instance.dtype.is_fp8 and rng.random() < 0.5:
                fields["a_dtype"] = "bf16"
            problem, split_k = shape_for(instance, **fields), rng.choice((1, 1, 2))
            if not instance.refusal(problem, gpu.target, split_k):
                jobs.append((problem, [instance], split_k))
    assert len(jobs) > 10
    assert_all_pass(gpu, jobs)


def test_many_tokens_many_experts_and_few_tokens(gpu):
    problems = (
        moe(40_000, 8, 2, 64, 64, routing_weights=True, combine=True),
        moe(3000, 1024, 8, 64, 128, "fp16"),
        moe(1, 256, 8, 512, 1024, layout="mk_kn"),
    )
    assert_all_pass(gpu, [(one, supporting(one, gpu.target), 1) for one in problems], top=2)


def test_past_two_to_the_31(gpu):
    if gpu.memory_bytes < 2**36:
        pytest.skip("needs more device memory")
    problems = (moe(2**17 + 1, 4, 2, 2**13, 8), moe(2**17 + 1, 4, 1, 8, 2**14))
    assert_all_pass(gpu, [(one, supporting(one, gpu.target), 1) for one in problems], top=1)
