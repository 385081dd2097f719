"""The cost model's first choice is found with few programs built, and is still its first choice."""

import random

import pytest

from ckprof.profiler.candidates import shortlist
from ckprof.profiler.options import Options
from ckprof.profiler.proposals import Limits, Proposer
from ckprof.registry.catalog import catalog
from ckprof.registry.cost import bounds_us
from ckprof.registry.instance import Instance
from ckprof.registry.operation import operations
from ckprof.registry.targets import TARGETS
from tests.contraction.support import KINDS, random_problem
from tests.conv.support import MODELS, conv, random_line
from tests.gemm.support import LAYOUTS, gemm
from tests.moe.support import moe
from tests.scaled_gemm.support import SCALES, scaled

# Whole tiles that fill the card evenly are where the bound is closest to the estimate.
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
def test_no_estimate_is_below_its_bound(target):
    closest = 0
    for problem, offered in cases(target):
        for found in shortlist(problem, offered, target, Options(prune=False))[0]:
            [bound_us] = bounds_us([found.instance], problem, target)
            share = bound_us / found.estimate_us
            assert share <= 1, (problem.describe(), found.instance.type_string, found.split_k)
            closest = max(closest, share)
    assert closest > 0.95


@targets
@pytest.mark.parametrize("limits", [Limits(), Limits(0, deterministic=True)])
def test_the_favourite_is_as_good_as_the_first_of_all_proposals(target, limits):
    for problem, offered in cases(target):
        every = Proposer(problem, target, limits).propose(offered)
        favourite = Proposer(problem, target, limits).favourite(offered)
        assert len(favourite) == len(every[:1])
        assert not every or favourite[0].estimate_us <= every[0].estimate_us, problem.describe()


def test_what_cannot_win_is_not_built(monkeypatch):
    built, program, target = set(), Instance.program, TARGETS["sm_90a"]

    def noted(self, *arguments):
        built.add(self.kernel)
        return program(self, *arguments)

    monkeypatch.setattr(Instance, "program", noted)
    problem = gemm(8192, 8192, 8192)
    offered = catalog().instances("gemm", target, "fp16", problem.layout)
    assert {each.kernel for each in offered} > {"hopper"}
    Proposer(problem, target, Limits()).favourite(offered)
    assert built == {"hopper"}
