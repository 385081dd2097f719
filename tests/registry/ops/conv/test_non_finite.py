"""An infinity or a NaN reaches only the outputs whose definition uses it."""

import random

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from tests.judging import assert_rounded_from, sample, small_integers
from tests.registry.ops.conv.support import (
    AMD,
    DATA,
    DIRECT_KINDS,
    FWD,
    MODELS,
    WEIGHT,
    best,
    conv,
    random_problem,
    run,
    shipped,
    supporting,
)

HOPPER_WIDTHS = (1, 2, 3, 8), (8, 24, 56, 64, 72), (8, 24, 40, 56, 64)
KINDS = {
    **DIRECT_KINDS,
    "gemm": ({"kernel": "implicit_gemm", "merged_groups": 1}, (1, 2, 3), (5, 16, 40), (3, 8, 48)),
    "merged": ({"kernel": "implicit_gemm"}, (8, 11, 18, 36), (1, 2, 4, 8), (1, 2, 4, 8)),
}
HOPPER_KINDS = {
    "hopper": ({"kernel": "hopper"}, *HOPPER_WIDTHS),
    "hopper with a halo": ({"kernel": "hopper", "halo": True}, *HOPPER_WIDTHS),
    "stacked rows": ({"kernel": "hopper", "stacked_rows": True}, *HOPPER_WIDTHS),
}


def ones_with_infinity(problem, name, index):
    inputs = {key: np.ones(it.shape, it.dtype) for key, it in problem.inputs.items()}
    inputs[name][index] = np.inf
    return inputs


def reference(problem, inputs):
    with np.errstate(invalid="ignore"):
        [exact] = problem.reference(inputs).values()
    return exact


def reference_with_zeros_for_padding(problem, inputs):
    pads = [(0, 0)] * 3 + list(zip(problem.left_pads, problem.right_pads, strict=True))
    x, none = np.pad(inputs["x"], pads), (0,) * problem.ndim
    padded = problem.changed(input=x.shape[3:], left_pads=none, right_pads=none)
    return reference(padded, {**inputs, "x": x})


def assert_as_defined(plan, inputs):
    """Every output equals the reference's. The padding of x may be absent throughout, or zeros."""
    problem = plan.problem
    [got] = plan(**inputs).values()
    expected = reference(problem, inputs)
    if "x" in inputs and not np.array_equal(np.isnan(got), np.isnan(expected)):
        expected = reference_with_zeros_for_padding(problem, inputs)
    where = f"{plan.instance.type_string}, split-K {plan.split_k}: {problem.describe()}"
    assert_rounded_from(got, expected, plan.device, f"{where} on {plan.device.spec}")


def spreading_families(problem, target):
    """The best direct kernel, and the implicit GEMM that merges the most groups."""
    gemms = supporting(problem, target, kernel="implicit_gemm")
    return best(problem, target, kernel="direct"), max(gemms, key=lambda one: one.merged_groups)


@pytest.mark.parametrize(("op", "name"), [(FWD, "x"), (DATA, "dy")])
def test_an_infinity_stays_in_its_group(op, name):
    problem, device = conv("2 2 1 4 4 3 3 3 3 1 1 1 1 0 0 0 0", op=op), describe("emu:gfx942")
    inputs = ones_with_infinity(problem, name, (0, 0, 0, 0, 0))
    for instance in spreading_families(problem, device.target):
        output = run(problem, instance, device, inputs)
        assert np.isposinf(output[0]).all()
        assert (output[1] == (36 if op == FWD else 4)).all()


@pytest.mark.parametrize("arch", ["gfx942", "sm_80"])
def test_an_infinity_in_a_depthwise_gradient_reaches_nine_inputs(arch):
    problem, device = conv("2 16 2 1 1 3 3 7 7 1 1 1 1 1 1 1 1"), describe(f"emu:{arch}")
    inputs = ones_with_infinity(problem, "dy", (0, 0, 0, 3, 3))
    for instance in spreading_families(problem, device.target):
        dx = run(problem, instance, device, inputs)
        assert np.isposinf(dx[0, 0, 0, 2:5, 2:5]).all()
        assert np.count_nonzero(~np.isfinite(dx)) == 9


def test_a_pixel_that_no_window_of_a_stem_reads_reaches_nothing():
    problem, device = conv("2 1 1 64 3 7 7 8 8 2 2 1 1 0 0 0 0", op=FWD), describe("emu:sm_80")
    inputs = ones_with_infinity(problem, "x", (0, 0, 0, 0, 7))
    output = run(problem, best(problem, device.target, folded=True), device, inputs)
    assert (output == 147).all()


@pytest.mark.gpu
@pytest.mark.parametrize("halo", [False, True])
@pytest.mark.parametrize(("op", "name"), [(FWD, "x"), (DATA, "dy")])
def test_a_hopper_step_that_reads_past_its_group_takes_nothing_from_there(gpu, op, name, halo):
    problem = conv("2 8 2 56 56 3 3 28 28 1 1 1 1 1 1 1 1", op=op)
    found = supporting(problem, gpu.target, kernel="hopper", halo=halo)
    if not found:
        pytest.skip("needs a Hopper GPU")
    inputs = ones_with_infinity(problem, name, (1, 0, 0, 14, 14))
    for instance in sample(found, 2):
        output = run(problem, instance, gpu, inputs)
        assert np.isposinf(output[1, 0, :, 13:16, 13:16]).all()
        assert np.count_nonzero(~np.isfinite(output)) == 504


@pytest.mark.parametrize("kernel", ["direct", "implicit_gemm"])
def test_a_clamp_makes_a_repaired_infinity_finite(kernel):
    line = "2 8 1 8 8 3 3 5 6 1 1 1 1 1 1 1 1"
    problem = conv(line, op=FWD, fusion="bias_clamp", floor=-70, ceiling=90)
    device, inputs = describe("emu:gfx942"), small_integers(problem)
    inputs["w"][inputs["w"] == 0] = 1
    inputs["x"][2, 0, 1, 3, 3] = np.inf
    [instance] = (it for it in spreading_families(problem, device.target) if it.kernel == kernel)
    y = run(problem, instance, device, inputs)
    assert np.isfinite(y).all()
    np.testing.assert_array_equal(y, reference(problem, inputs))


def planted(problem, rng, names):
    """Small integers with a few non-finite values among them, often on an edge of the tensor."""
    inputs = small_integers(problem, rng.randrange(2**32))
    for name in names:
        for _ in range(rng.randint(1, 4)):
            index = tuple(
                rng.choice((0, n - 1, *rng.choices(range(n), k=2))) for n in inputs[name].shape
            )
            inputs[name][index] = rng.choice((np.inf, -np.inf, np.nan))
    return inputs


def random_plan(rng, device, op, kind):
    fields, *widths = {**KINDS, **HOPPER_KINDS}[kind]
    instances = [
        one
        for one in shipped(device.target, op, **fields)
        if not one.dtype.is_integer and (kind != "merged" or one.merged_groups > 1)
    ]
    if not instances:
        pytest.skip(f"{device.target} has no such instance")
    for _ in range(2000):
        instance, split_k = rng.choice(instances), rng.choice((1, 1, 3))
        own = {name: getattr(instance, name) for name in instance.kind}
        if op == FWD and rng.random() < 0.3:
            own |= {"fusion": "bias_clamp", "floor": -20, "ceiling": 30}
        problem = random_problem(rng, op, widths, instance.dtype).changed(**own)
        if instance.refusal(problem, device.target, split_k) is None:
            return Plan(problem, instance, device, split_k)
    raise AssertionError("no instance takes any of these problems")


def assert_planted_values_stay(plan, rng):
    first, second, *_ = plan.problem.inputs
    for names in ([first], [second], [first, second]):
        assert_as_defined(plan, planted(plan.problem, rng, names))
    diverged = small_integers(plan.problem)
    diverged[first][...] = np.nan
    assert_as_defined(plan, diverged)


@pytest.mark.parametrize("seed", sample(range(6), 1))
@pytest.mark.parametrize("archs", [AMD, ("sm_80", "sm_90a")], ids=["amd", "nvidia"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", MODELS)
def test_planted_values_on_the_emulator(op, kind, archs, seed):
    turn = seed + list(KINDS).index(kind) + 2 * list(MODELS).index(op)
    arch = archs[turn % len(archs)]
    rng = random.Random(f"{op} {kind} {arch} {seed}")
    assert_planted_values_stay(random_plan(rng, describe(f"emu:{arch}"), op, kind), rng)


@pytest.mark.parametrize("seed", sample(range(12), 1))
def test_planted_values_with_stacked_rows(seed):
    rng = random.Random(seed)
    plan = random_plan(rng, describe("emu:sm_90a"), WEIGHT, "stacked rows")
    assert_planted_values_stay(plan, rng)


@pytest.mark.parametrize("split_k", [1, 2])
def test_an_infinity_in_the_first_row_of_x_misses_the_last_row_of_the_filter(split_k):
    problem, device = conv("2 1 2 8 8 3 3 9 9 1 1 1 1 1 1 1 1", op=WEIGHT), describe("emu:sm_90a")
    inputs = ones_with_infinity(problem, "x", (0, 1, 5, 0, 4))
    instance = best(problem, device.target, stacked_rows=True)
    dw = run(problem, instance, device, inputs, split_k)
    assert np.isposinf(dw[0, :, 5, :2]).all()
    assert (dw[0, :, 5, 2] == [128, 144, 128]).all()


@pytest.mark.parametrize("op", MODELS)
def test_a_block_repairs_all_of_its_tiles(op):
    problem, device = conv("2 2 90 4 4 3 3 9 10 1 1 1 1 1 1 1 1", op=op), describe("emu:gfx1151")
    instance = best(problem, device.target, kernel="direct")
    launch = instance.program(problem, device.target).launches[0]
    assert launch.config["tiles"].value > launch.blocks
    inputs = small_integers(problem)
    inputs["dy" if op == DATA else "x"][0, ::44, 1, -1, -1] = np.inf
    assert_as_defined(Plan(problem, instance, device), inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", sample(range(10), 3))
@pytest.mark.parametrize(
    ("op", "kind"),
    [
        (op, kind)
        for op in MODELS
        for kind in (*KINDS, *HOPPER_KINDS)
        if kind != ("hopper with a halo" if op == WEIGHT else "stacked rows")
    ],
)
def test_planted_values_on_the_gpu(gpu, op, kind, seed):
    rng = random.Random(f"{op} {kind} {seed}")
    assert_planted_values_stay(random_plan(rng, gpu, op, kind), rng)


@pytest.mark.gpu
@pytest.mark.parametrize("op", MODELS)
def test_planted_values_where_each_block_takes_several_tiles(gpu, op):
    problem, rng = conv("2 6 32 24 24 3 3 27 29 1 1 1 1 1 1 1 1", op=op), random.Random(op)
    inputs = planted(problem, rng, [name for name in problem.inputs if name != "w"] * 8)
    for instance in sample(supporting(problem, gpu.target), 5):
        assert_as_defined(Plan(problem, instance, gpu), inputs)
