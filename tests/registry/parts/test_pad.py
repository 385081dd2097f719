"""Odd sizes on the kernels that need aligned ones, by way of zero-padded copies."""

import random

import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from tests.judging import assert_all_pass, assert_exact, sample
from tests.registry.ops.conv.support import FWD, MODELS, WEIGHT, conv, supporting
from tests.registry.ops.gemm.support import LAYOUTS, gemm

DEVICES = ("emu:sm_90a", "emu:gfx942", "emu:gfx1201")


def padding(problem, instances, target):
    def pads(instance):
        launches = instance.plan(problem, target).launches
        return any(launch.entry == "pad" for launch in launches)

    return [one for one in instances if not one.refusal(problem, target) and pads(one)]


@pytest.mark.parametrize("seed", sample(range(9), 1))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gemm(layout, seed):
    rng = random.Random(f"{layout} {seed}")
    device = describe(rng.choice(DEVICES))
    m, n, k = (rng.choice((67, 130, 36, 515)) for _ in "mnk")
    batches = rng.choice(({}, {"batch_count": (3,)}, {"batch_count": (2,), "batch_stride_b": (0,)}))
    problem = gemm(m, n, k, "bf16", layout=layout, stride_a=max(m, k) + rng.randrange(3), **batches)
    found = padding(problem, ckprof.instances("gemm", device.target.name), device.target)
    assert_exact(problem, rng.choice(found), device, rng.choice((1, 2)))


@pytest.mark.parametrize("seed", sample(range(9), 1))
@pytest.mark.parametrize("op", MODELS)
def test_convolution(op, seed):
    rng = random.Random(f"{op} {seed}")
    device, fields = describe(rng.choice(DEVICES)), {"layout": rng.choice(("NHWGC", "NGCHW"))}
    k, c = rng.choice(((45, 24), (32, 19), (18, 76), (73, 21)))
    fields |= {"fusion": "bias"} if op == FWD else {}
    problem = conv(f"2 {rng.randint(1, 2)} 3 {k} {c} 3 2 7 9 1 2 1 1 1 0 1 1", op=op, **fields)
    found = padding(problem, supporting(problem, device.target), device.target)
    split_k = rng.choice((1, 2)) if op == WEIGHT else 1
    assert_all_pass(device, [(problem, [rng.choice(found)], split_k)])


@pytest.mark.gpu
def test_a_vocabulary_in_every_operand_position(gpu):
    found = ckprof.instances("gemm", gpu.target.name)
    problems = (
        gemm(520, 768, 50257, "bf16", layout="mk_kn"),
        gemm(50257, 768, 520, "bf16", layout="km_kn"),
        gemm(520, 30522, 768, "bf16", layout="mk_kn"),
    )
    assert_all_pass(gpu, [(each, padding(each, found, gpu.target), 1) for each in problems], top=3)
