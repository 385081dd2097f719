"""The Hopper schedule where it can go wrong: blocks that take many tiles, of uneven length."""

import random

import pytest

import ckprof
from tests.judging import assert_all_pass
from tests.registry.ops.conv.support import FWD, MODELS, WEIGHT, conv, random_line, supporting
from tests.registry.ops.gemm.support import LAYOUTS, gemm

pytestmark = pytest.mark.gpu
WIDTHS = ((8, 8), (24, 40), (56, 56), (72, 136), (200, 64))


def test_random_convolutions(hopper):
    rng, jobs = random.Random(0), []
    for op in list(MODELS) * 20:
        problem = conv(random_line(rng, WIDTHS), rng.choice(("fp16", "bf16")), op)
        problem = problem.with_batch(rng.choice((1, 40, 700)))
        if op == FWD and rng.random() < 0.4:
            problem = problem.model_validate({**dict(problem), "fusion": "bias_clamp"})
        split_k = rng.choice((1, 3, 50)) if op == WEIGHT else 1
        found = supporting(problem, hopper.target, split_k, kernel="hopper")
        rng.shuffle(found)
        kinds = {one.fields.get("halo"): one for one in found}
        jobs.append((problem, list(kinds.values()), split_k))
    assert_all_pass(hopper, jobs)


def test_every_gemm_instance(hopper):
    rng, jobs = random.Random(0), []
    instances = [one for one in ckprof.instances("gemm", "sm_90a") if one.kernel == "hopper"]
    for layout in LAYOUTS:
        for dtype in ("fp16", "bf16"):
            found = [one for one in instances if (one.layout, one.dtype.name) == (layout, dtype)]
            narrow = [one for one in found if one.c_vector == 1]
            odd_n = 1001 if layout.endswith("nk") else 1000
            fused = gemm(520, 4104, 200, dtype, layout=layout, fusion="add_multiply", stride_d0=0)
            jobs += [
                (gemm(3592, 3080, 328, dtype, layout=layout), found, 1),
                (gemm(8, 24, 8, dtype, layout=layout), found, 1),
                (gemm(136, 72, 1048, dtype, layout=layout, batch_count=(37,)), found, 1),
                (gemm(392, odd_n, 72, dtype, layout=layout, stride_c=1003), narrow, 1),
                (fused, rng.sample(found, 1), 1),
                (fused, rng.sample(found, 2), rng.choice((2, 3, 7))),
            ]
    assert_all_pass(hopper, jobs)
