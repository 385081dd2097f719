"""Selection chooses among the same candidates as a search."""

import random

import pytest

from ckprof.profiler.select.proposals import Limits, Proposer
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.ops.contraction.support import KINDS, random_problem
from tests.registry.ops.conv.support import MODELS, conv, random_line
from tests.registry.ops.gemm.support import LAYOUTS, gemm
from tests.registry.ops.moe.support import moe
from tests.registry.ops.scaled_gemm.support import SCALES, scaled

SIZES = (1, 24, 256, 4096, 132 * 256)
LAYERS = (
    "2 1 132 256 256 3 3 64 64 1 1 1 1 1 1 1 1",
    "2 1 132 64 64 1 1 64 64 2 2 1 1 0 0 0 0",
    "2 32 132 16 16 3 3 32 32 2 2 1 1 1 1 1 1",
)
targets = pytest.mark.parametrize(
    "target", [TARGETS[name] for name in ("sm_90a", "gfx942", "gfx950", "gfx1201")], ids=str
)


def problems(rng):
    def sizes():
        return rng.choices(SIZES, k=3)

    yield from (operation.example for operation in operations())
    for op in MODELS:
        for line in (*LAYERS, *(random_line(rng) for _ in range(4))):
            yield conv(line, rng.choice(("fp16", "bf16", "fp32")), op)
    for dtype in ("fp16", "bf16", "tf32", "fp32", "int8", "fp8") * 2:
        yield gemm(*sizes(), dtype, layout=rng.choice(LAYOUTS))
    yield gemm(SIZES[-1], SIZES[-1], 64, "fp8", c_dtype="fp8", layout="mk_nk", coarse_sums=True)
    yield gemm((0, 4096, 24), (256, 4096, 24), (24, 0, 4096))
    for scales in SCALES:
        yield scaled(rng.choice(SIZES), 4096, 4096, **scales, preshuffle=rng.random() < 0.3)
    yield scaled(4096, 4096, 4096, "fp16", b_dtype="int4")
    for combine in (False, True):
        yield moe(rng.choice(SIZES), 8, 2, 4096, 4096, combine=combine)
    for kind in KINDS:
        yield random_problem(rng, aligned=True, most=2**30, **kind)


def cases(target):
    for problem in problems(random.Random(target.name)):
        problem = problem.native(target)
        offered = catalog().instances(problem.op, target, problem.dtype.name)
        yield problem, [each for each in offered if each.is_of_kind(problem)]


@targets
def test_the_first_proposal_has_the_best_estimate_of_any_instance_at_any_split(target):
    for problem, offered in cases(target):
        estimates = [
            estimate_us(instance.plan(problem, target, split_k), target)
            for instance in offered
            for split_k in instance.split_choices(problem, target)
            if not instance.refusal(problem, target, split_k)
        ]
        proposed = Proposer(problem, target, Limits()).propose(offered)
        assert [each.estimate_us for each in proposed[:1]] == sorted(estimates)[:1]


@targets
def test_proposals_keep_within_the_limits(target):
    for problem, offered in cases(target):
        for each in Proposer(problem, target, Limits(0, deterministic=True)).propose(offered):
            assert each.program.workspace_bytes == 0
            assert all(launch.deterministic for launch in each.program.launches)
