"""The shapes on which convolution kernels go wrong, run on the emulator."""

import random

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.hardware.dtypes import DTYPES
from ckprof.registry.ops.conv import batches
from tests.judging import assert_exact, sample, small_integers
from tests.registry.ops.conv.support import (
    AMD,
    DATA,
    FWD,
    MODELS,
    WEIGHT,
    ck_shapes,
    conv,
    random_line,
    run,
    supporting,
)

TYPES = ("fp16", "bf16", "fp32")
SMALL_WORK = 10**8


@pytest.fixture(params=["sm_80", "gfx942"])
def device(request):
    return describe(f"emu:{request.param}")


def one_per_family(problem, device, rng, split_k=1):
    found = supporting(problem, device.target, split_k)
    assert found
    families = sorted({instance.kernel for instance in found})
    return [rng.choice([one for one in found if one.kernel == family]) for family in families]


def assert_families_exact(problem, device, seed=0, split_k=1):
    for instance in one_per_family(problem, device, random.Random(seed), split_k):
        assert_exact(problem, instance, device, split_k)


def unbaked(problem, device):
    return supporting(problem, device.target, bake="nothing", offset_bits=32)[0]


@pytest.mark.parametrize("op", MODELS)
@pytest.mark.parametrize("seed", sample(range(30), 5))
def test_random_shapes(device, seed, op):
    rng = random.Random(f"{device.spec} {seed} {op}")
    problem = conv(random_line(rng), rng.choice(TYPES), op)
    assert_families_exact(problem, device, seed, split_k=rng.choice((1, 1, 1, 2, 5)))


@pytest.mark.parametrize("op", MODELS)
@pytest.mark.parametrize("arch", sample(AMD, 2))
def test_small_shapes_of_cks_tests(shared_data, arch, op):
    """An instance that bakes nothing in takes them all with one binary. Others take a sample."""
    device = describe(f"emu:{arch}")
    problems = (conv(line, "fp16", op) for line in ck_shapes(shared_data, op))
    small = [problem for problem in problems if problem.flop + 100 * problem.bytes < SMALL_WORK]
    assert len(small) >= 5
    for problem in small:
        assert_exact(problem, unbaked(problem, device), device)
    turn = AMD.index(arch)
    for index, problem in sample(list(enumerate(small[turn:] + small[:turn])), 1):
        typed = problem.model_copy(update={"dtype": DTYPES[TYPES[(index + turn) % 3]]})
        assert_families_exact(typed, device, index, split_k=1 + (index + turn) % 2)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    ("geometry", "holes"),
    [
        ("2 8 3 1 0 0", [2, 5]),
        ("3 7 2 2 0 0", [1, 3, 5]),
        ("3 6 2 1 0 0", [5]),
        ("4 10 3 1 0 0", []),
    ],
)
def test_inputs_that_feed_no_output_are_written_as_zero(device, groups, geometry, holes):
    problem = conv(f"1 {groups} 1 1 1 {geometry}")
    ones = {name: np.ones(tensor.shape, tensor.dtype) for name, tensor in problem.inputs.items()}
    for instance in one_per_family(problem, device, random.Random(geometry)):
        dx = run(problem, instance, device, ones)
        assert np.isfinite(dx).all()
        assert list(np.nonzero(dx[-1, 0, 0] == 0)[0]) == holes
        assert_exact(problem, instance, device)


@pytest.mark.parametrize(
    ("op", "line"),
    [
        (DATA, "1 1 1 {} 8 1 5 1 1 0 0"),
        (FWD, "1 1 1 8 {} 1 5 1 1 0 0"),
        (WEIGHT, "1 1 1 8 8 1 {} 1 1 0 0"),
    ],
)
def test_every_count_of_k_tiles_and_its_tails(device, op, line):
    for instance in supporting(conv(line.format(8), op=op), device.target, bake="nothing"):
        for tiles in range(1, instance.stages + 3):
            for tail in (-1, 0, 1):
                k = tiles * instance.block.k + tail * instance.a_vector
                if k:
                    assert_exact(conv(line.format(k), op=op), instance, device)


@pytest.mark.parametrize(("k", "split_k"), [(9, 4), (1, 2), (200, 3), (70, 128)])
def test_split_k_counts_each_term_once(device, k, split_k):
    lines = {
        DATA: f"1 2 2 {k} 3 3 7 2 1 1 0",
        FWD: f"1 2 2 3 {k} 3 7 2 1 1 0",
        WEIGHT: f"1 2 {k} 3 3 3 7 2 1 1 0",
    }
    for op, line in lines.items():
        problem = conv(line, op=op)
        assert_exact(problem, unbaked(problem, device), device, split_k)


def test_split_k_sums_in_fp32(device):
    """Each slice gives 1. A bf16 total would stop growing at 256."""
    instance = unbaked(conv("1 1 1 1 1 1 1 1 1 0 0", "bf16"), device)
    problem = conv(f"1 1 1 {512 * instance.block.k} 1 1 1 1 1 0 0", "bf16")
    inputs = {name: np.zeros(t.shape, t.dtype) for name, t in problem.inputs.items()}
    inputs["w"][:] = 1
    inputs["dy"][:, :, :: instance.block.k] = 1
    assert run(problem, instance, device, inputs, split_k=512).item() == 512


def test_split_k_reaches_the_launch(device):
    problem = conv("1 1 1 256 8 3 40 1 1 1 1")
    instance = unbaked(problem, device)
    whole, split = (instance.program(problem, device.target, split_k) for split_k in (1, 4))
    assert split.launches[0].blocks == 4 * whole.launches[0].blocks
    assert (whole.workspace_bytes, split.workspace_bytes) == (0, 4 * 4 * problem.x.size)


@pytest.mark.parametrize("split_k", [1, 2])
@pytest.mark.parametrize("batch", [2, 3])
def test_a_batch_that_runs_in_parts_writes_every_image(device, monkeypatch, batch, split_k):
    problem = conv(f"2 16 {batch} 1 1 3 3 12 14 2 2 1 1 1 1 1 1")
    image_bytes = problem.x.size // batch * (2 if split_k == 1 else 4 * split_k)
    monkeypatch.setattr(batches, "OFFSET_LIMIT_BYTES", image_bytes * (batch - 1))
    found = supporting(problem, device.target, split_k)
    narrow = {one.kernel: one for one in found if one.fields.get("offset_bits") != 64}
    for instance in narrow.values():
        launches = instance.program(problem, device.target, split_k).launches
        assert len(launches) == 2 * split_k
        assert_exact(problem, instance, device, split_k)


@pytest.mark.parametrize("op", MODELS)
def test_an_image_past_the_limit_takes_64_bit_offsets(device, monkeypatch, op):
    problem = conv("2 2 2 3 5 3 3 9 7 2 1 1 1 1 1 1 1", op=op)
    monkeypatch.setattr(batches, "OFFSET_LIMIT_BYTES", 100)
    found = supporting(problem, device.target)
    assert {instance.offset_bits for instance in found} == {64}
    assert_exact(problem, found[0], device)


def test_more_groups_than_a_grid_axis_holds(device):
    problem = conv("1 65536 1 1 1 1 1 1 1 0 0")
    assert_exact(problem, supporting(problem, device.target, kernel="depthwise")[0], device)


def test_an_empty_batch_launches_nothing(device):
    problem = conv("2 2 0 8 8 3 3 9 9 1 1 1 1 1 1 1 1")
    instance = supporting(problem, device.target)[0]
    assert instance.program(problem, device.target).launches == ()
    assert Plan(problem, instance, device)(**small_integers(problem))["dx"].shape == (2, 0, 8, 9, 9)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("2 16 1 1 1 3 3 6 6 1 1 1 1 1 1 1 1", {"kernel": "depthwise"}),
        ("2 3 1 24 24 3 3 6 6 1 1 1 1 1 1 1 1", {"kernel": "direct"}),
        ("2 3 1 24 24 3 3 6 6 1 1 1 1 1 1 1 1", {"merged_groups": 1}),
    ],
)
def test_a_nan_stays_in_its_group_unless_groups_are_merged(device, line, fields):
    problem = conv(line)
    inputs = small_integers(problem)
    inputs["dy"][1] = np.nan
    dx = run(problem, supporting(problem, device.target, **fields)[0], device, inputs)
    assert np.isnan(dx[1]).all()
    assert np.isfinite(np.delete(dx, 1, axis=0)).all()
