"""The kernel on the emulator. Its data is negative, and has ties, NaN and -inf."""

import random

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.pool.problem import POOL_TYPES
from tests.judging import assert_all_pass, sample
from tests.registry.ops.pool.support import OPTIONS, assert_right, pool, problem_for, supporting

INSTANCES = catalog().instances("pool_fwd")


def instance_with(**fields):
    return next(one for one in INSTANCES if fields.items() <= one.fields.items())


def run(instance, options):
    rng = random.Random(f"{instance.uid} {options}")
    device = describe(f"emu:{rng.choice(('gfx942', 'gfx1201', 'sm_90a'))}")
    assert_right(problem_for(instance, rng, **options), instance, device)


@pytest.mark.parametrize("instance", sample(INSTANCES, 6), ids=lambda one: one.uid)
def test_instance(instance):
    run(instance, random.Random(instance.uid).choice(OPTIONS))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("fields", [{"rows": 4}, {"slices": 8}, {"bakes": "nothing"}], ids=str)
def test_every_option(fields, options):
    run(instance_with(**fields), options)


@pytest.mark.parametrize("dtype", list(POOL_TYPES)[1:])
@pytest.mark.parametrize("options", [OPTIONS[1], OPTIONS[5]], ids=str)
def test_every_type(dtype, options):
    run(instance_with(dtype=dtype), options)


@pytest.mark.parametrize("propagate_nan", [True, False])
def test_windows_of_nan_or_minus_infinity_point_inside_themselves(propagate_nan):
    problem = pool((1, 8), (1, 3), (1, 3), n=1, c=1, left_pads=(0, 1), right_pads=(0, 0))
    problem = problem.changed(return_index=True, propagate_nan=propagate_nan)
    x = np.array([np.nan] * 2 + [-np.inf] * 3 + [-2, np.nan, -1], np.float16).reshape(1, 1, 1, 8)
    got = ckprof.select(problem, device="emu:gfx942")(x=x)
    last, place = (np.nan, 6) if propagate_nan else (-1, 7)
    np.testing.assert_array_equal(got["y"].ravel(), [np.nan, -np.inf, last])
    assert got["indices"].ravel().tolist() == [0, 2, place]


def test_channels_first_and_ceil_mode_pass_the_profilers_check():
    device = describe("emu:gfx942")
    problems = [
        pool((6, 7), (1, 1), (2, 2), ceil_mode=True, return_index=True),
        pool((6, 7, 5), (3, 2, 2), (2, 2, 2), layout="NCHW", ceil_mode=True, reduce_op="average"),
    ]
    assert_all_pass(device, [(one, supporting(one, device.target), 1) for one in problems], top=1)


def test_an_empty_batch_launches_nothing():
    problem = pool((6, 7), (2, 2), n=0)
    y = Plan(problem, INSTANCES[0], describe("emu:gfx942"))(x=np.empty((0, 8, 6, 7), np.float16))
    assert y["y"].shape == (0, 8, 5, 6)


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_legal_problem_has_an_instance(target):
    for dtype in POOL_TYPES:
        assert supporting(pool((3, 5), (2, 2), c=3, dtype=dtype, layout="NCHW"), target)
        huge = supporting(pool((512, 512), (2, 2), n=1025, dtype=dtype), target)
        assert {one.offset_bits for one in huge} == {64}
    for dtype in ("fp16", "bf16", "fp32"):
        assert len(catalog().candidates("pool_fwd", target, dtype=dtype)) >= 8


def test_sizes_are_never_compiled_in_and_the_filter_only_if_asked():
    target, first = TARGETS["gfx942"], pool((9, 9), (3, 3), left_pads=(1, 1))
    resized, other = first.changed(n=5, c=16, input=(20, 7)), pool((4, 5, 6), (2, 1, 4), (3, 2, 1))

    def sources(instance, *problems):
        return {source_of(instance.program(one, target).launches[0], target) for one in problems}

    assert len(sources(instance_with(bakes="filter"), first, resized, other)) == 2
    assert len(sources(instance_with(bakes="nothing"), first, resized, other)) == 1
