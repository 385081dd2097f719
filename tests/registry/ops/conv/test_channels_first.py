"""The kernels that read and write NCHW in place."""

import random

import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_all_pass, assert_exact, sample
from tests.registry.ops.conv.support import (
    DIRECT_KINDS,
    FWD,
    MODELS,
    PLANAR_SHAPES,
    WEIGHT,
    conv,
    random_problem,
    shipped,
    supporting,
)

DEVICES = ("emu:sm_80", "emu:gfx942", "emu:gfx1201")


def in_place(problem, target, **fields):
    return supporting(problem, target, channels_first=True, **fields)


@pytest.mark.parametrize("seed", sample(range(12), 1))
@pytest.mark.parametrize("kind", DIRECT_KINDS)
@pytest.mark.parametrize("op", MODELS)
def test_random_direct_layers_need_no_transposition(op, kind, seed):
    rng, (fields, *widths) = random.Random(f"{op} {kind} {seed}"), DIRECT_KINDS[kind]
    device, found = describe(rng.choice(DEVICES)), []
    while not found:
        problem = random_problem(rng, op, widths, rng.choice(("fp16", "bf16", "fp32", "tf32")))
        # Half of the rows are long enough for several tiles, and hold whole runs of pixels.
        width = rng.choice((problem.input[-1], problem.input[-1] // 4 * 4 + 116))
        problem = problem.changed(layout="NGCHW", input=(*problem.input[:-1], width))
        found = in_place(problem, device.target, **fields)
    instance = rng.choice(found)
    launches = instance.program(problem, device.target).launches
    assert not any(launch.entry.startswith("permute") for launch in launches)
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("seed", sample(range(10), 1))
@pytest.mark.parametrize("op", MODELS)
def test_pointwise_layers(op, seed):
    rng, found = random.Random(f"{op} {seed}"), []
    device, fused = describe(rng.choice(DEVICES)), {"fusion": "bias_relu"} if op == FWD else {}
    split_k = rng.choice((1, 4)) if op == WEIGHT else 1
    while not found:
        dtype = rng.choice(("fp16", "bf16", "fp32", "tf32"))
        problem = conv(rng.choice(PLANAR_SHAPES), dtype, op, layout="NGCHW", **fused)
        found = supporting(problem, device.target, split_k, kernel="pointwise")
    assert_exact(problem, rng.choice(found), device, split_k)


@pytest.mark.parametrize("op", MODELS)
def test_infinities_stay_in_their_group(op):
    """The profiler's check plants them."""
    device, fused = describe("emu:sm_80"), {"fusion": "bias_clamp"} if op == FWD else {}
    problem = conv("2 6 2 4 4 3 3 9 12 1 1 1 1 1 1 1 1", op=op, layout="NGCHW", **fused)
    assert_all_pass(device, [(problem, in_place(problem, device.target, kernel="direct")[:1], 1)])


@pytest.mark.parametrize("change", [{"pipeline": "async", "stages": 2}, {"layout": "NHWGC"}])
def test_an_instance_that_cannot_transpose_is_told_why(change):
    instance = shipped(TARGETS["sm_80"], FWD, "NGCHW", channels_first=True)[0]
    with pytest.raises(ValueError, match="transposes in registers"):
        type(instance)(**dict(instance) | change)
