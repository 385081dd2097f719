"""The direct and depthwise families in all three directions, on the emulator."""

import random

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.conv import batches
from ckprof.registry.ops.conv.axis import Axis
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.ops.conv.patches import with_joined_pixels
from tests.judging import assert_exact, sample, small_integers
from tests.registry.ops.conv.support import (
    DATA,
    DIRECT_KINDS,
    FWD,
    WEIGHT,
    best,
    conv,
    random_problem,
    run,
    shipped,
    supporting,
)

OPS = (FWD, DATA, WEIGHT)
ARCHS = ("sm_80", "gfx942", "gfx1100", "gfx1201", "gfx950")


@pytest.mark.parametrize("seed", sample(range(30), 3))
@pytest.mark.parametrize("kind", DIRECT_KINDS)
@pytest.mark.parametrize("op", OPS)
def test_random_shapes(op, kind, seed):
    rng = random.Random(f"{op} {kind} {seed}")
    device, (fields, *widths) = describe(f"emu:{rng.choice(ARCHS)}"), DIRECT_KINDS[kind]
    instance = rng.choice(shipped(device.target, op, **fields))
    extra = {name: getattr(instance, name) for name in instance.kind}
    problems = (
        random_problem(rng, op, widths, instance.dtype).model_copy(update=extra) for _ in range(200)
    )
    problem = next(one for one in problems if instance.refusal(one, device.target) is None)
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    ("line", "arch", "fields"),
    [
        ("2 1 1 64 3 7 7 30 33 2 2 1 1 3 3 3 3", "sm_80", {"folded": True}),
        ("2 8 1 1 1 13 13 9 16 2 1 1 1 6 6 6 6", "gfx942", {"kernel": "depthwise"}),
        ("2 16 3 1 1 7 7 7 7 1 1 1 1 3 3 3 3", "sm_80", {"kernel": "depthwise"}),
        ("2 3 2 56 56 3 3 7 7 1 1 1 1 1 1 1 1", "sm_90a", {"kernel": "direct"}),
    ],
    ids=["stem", "large filter", "one patch an image", "wide groups"],
)
def test_layers_at_the_edge_of_a_family(op, line, arch, fields):
    device, problem = describe(f"emu:{arch}"), conv(line, op=op)
    assert_exact(problem, best(problem, device.target, **fields), device)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "line",
    [
        "2 1 8 64 3 7 7 224 224 2 2 1 1 3 3 3 3",
        "2 1 8 32 3 3 3 299 299 2 2 1 1 0 0 0 0",
        "2 1 8 96 3 4 4 224 224 4 4 1 1 0 0 0 0",
        "2 128 8 1 1 31 31 56 56 1 1 1 1 15 15 15 15",
        "2 240 8 1 1 9 9 28 28 2 2 1 1 4 4 4 4",
        "2 6 8 40 40 3 3 28 28 1 1 1 1 1 1 1 1",
        "2 32 8 16 16 3 3 65 65 1 1 4 4 4 4 4 4",
        "3 32 8 8 8 3 3 3 8 28 28 1 2 2 1 1 1 1 1 1 1 1 1",
    ],
)
def test_common_layers_have_a_direct_kernel(op, line):
    kernels = {one.kernel for one in supporting(conv(line, op=op), TARGETS["sm_90a"])}
    assert kernels & {"direct", "depthwise"}


@pytest.mark.parametrize(("kernel", "channels"), [("direct", "8 8"), ("depthwise", "1 1")])
def test_bias_and_clamp(kernel, channels):
    line = f"2 20 2 {channels} 3 3 9 11 1 2 1 1 1 1 1 1"
    problem = conv(line, op=FWD, fusion="bias_clamp", floor=-7, ceiling=11)
    device = describe("emu:sm_80")
    assert_exact(problem, best(problem, device.target, kernel=kernel), device)


@pytest.mark.parametrize("kernel", ["direct", "depthwise"])
def test_a_weight_gradient_adds_the_parts_of_its_batch(monkeypatch, kernel):
    problem, device = conv("2 16 5 1 1 3 3 40 30 1 1 1 1 1 1 1 1", op=WEIGHT), describe("emu:sm_80")
    monkeypatch.setattr(batches, "OFFSET_LIMIT_BYTES", problem.x.span_bytes // 2)
    instance = best(problem, device.target, kernel=kernel)
    assert len(instance.program(problem, device.target).launches) == 3 + 1
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("name", ["x", "dy"])
def test_merged_groups_keep_their_weight_gradients_apart(name):
    problem, device = conv("2 8 2 4 4 3 3 6 6 1 1 1 1 1 1 1 1", op=WEIGHT), describe("emu:sm_80")
    inputs = small_integers(problem)
    inputs[name][1] = np.nan
    dw = run(problem, best(problem, device.target, kernel="direct"), device, inputs)
    assert np.isnan(dw[1]).all()
    assert np.isfinite(np.delete(dw, 1, axis=0)).all()


@pytest.mark.parametrize("op", OPS)
def test_a_patch_embedding_runs_with_wide_accesses(op):
    problem, device = conv("2 1 2 32 3 8 8 24 32 8 8 1 1 0 0 0 0", op=op), describe("emu:sm_80")
    wide = {"a_vector": 8, "b_vector": 8, "c_vector": 8}
    assert_exact(problem, best(problem, device.target, kernel="implicit_gemm", **wide), device)


@pytest.mark.parametrize(
    "axis", ["8 33 8 1 0 0", "8 32 8 1 0 8", "8 32 4 1 0 0", "4 32 7 2 0 0", "4 32 8 1 0 0"]
)
def test_windows_that_do_not_tile_keep_their_pixels(axis):
    problem = conv(f"1 1 2 32 3 {axis}")
    assert with_joined_pixels(problem) == problem


@pytest.mark.parametrize("seed", range(20))
def test_both_directions_count_the_products_of_the_definition(seed):
    rng = random.Random(seed)
    size, stride, dilation = rng.randint(1, 7), rng.randint(1, 4), rng.randint(1, 3)
    extent = ((size - 1) * dilation + rng.randint(1, 9)) * stride
    axis = Axis(size, extent, stride, dilation, rng.randint(0, 9), rng.randint(0, 9))
    pairs = [(output, tap) for output in range(axis.output) for tap in range(size)]
    expected = sum(0 <= o * stride + tap * dilation - axis.left_pad < extent for o, tap in pairs)
    for stencil in (StencilAxis.forward(axis), StencilAxis.backward(axis)):
        assert stencil.products(stencil.cells) == expected
