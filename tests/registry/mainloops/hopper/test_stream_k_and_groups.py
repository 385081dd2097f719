"""Stream-K and grouped GEMM on the Hopper schedule, on the emulator and on a card."""

import random

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.gemm.hopper_grouped import HopperGrouped
from ckprof.registry.ops.gemm.hopper_stream_k import HopperStreamK
from tests.judging import assert_all_pass, assert_exact, sample, small_hopper
from tests.registry.ops.gemm.support import gemm

HOPPER = TARGETS["sm_90a"]
SHIPPED = [
    one
    for op, kernel in (("gemm", "hopper_stream_k"), ("grouped_gemm", "hopper"))
    for one in ckprof.instances(op, "sm_90a")
    if one.kernel == kernel
]
SMALL = {"dtype": "bf16", "layout": "mk_nk", "block": "64x32x64", "waves": "4x1", "stages": 3}
PAIRS = HopperStreamK(**SMALL, teams=2, cluster="2x1")


def problem_for(instance, k=656):
    """It has tails along every axis, and for stream-K an odd number of stacks of tiles."""
    m, n, _ = instance.block
    fields = {"layout": instance.layout, "coarse_sums": instance.dtype.is_fp8}
    if instance.op == "gemm":
        return gemm(m + 16, 2 * n + 16, k, instance.dtype, partition="two_tile", **fields)
    return gemm(
        (m + 16, 0, 16, 32), (48, 16, n + 16, 16), (144, 16, k, 0), instance.dtype, **fields
    )


@pytest.mark.parametrize("instance", sample(SHIPPED, 1), ids=lambda one: one.uid)
def test_instance_is_exact_and_does_not_spill(instance):
    problem = problem_for(instance)
    assert_exact(problem, instance, small_hopper(4))
    binary = build(cross_compiler(HOPPER), instance.program(problem, HOPPER).launches[0])
    assert (binary.resources.spills, binary.resources.scratch_bytes) == (0, 0)


def test_any_partition_and_grid():
    """Blocks get no piece, one, or three, with whole tiles before them or without."""
    rng, device = random.Random(0), small_hopper(6)
    for partition in ("one_tile", "two_tile"):
        for grid in (0, 1, 4, 9, 400):
            m, n, k = rng.randint(1, 300), 8 * rng.randint(2, 20), 8 * rng.randint(1, 80)
            assert_exact(gemm(m, n, k, "bf16", partition=partition, grid=grid), PAIRS, device)


def test_a_fused_epilogue_is_applied_once_to_a_batch_with_an_odd_k():
    problem = gemm(72, 104, 645, "bf16", fusion="add_relu", batch_count=(2,), partition="one_tile")
    assert_exact(problem, PAIRS, small_hopper(6))


def test_stream_k_competes_only_where_it_cuts_a_tile():
    even = gemm(128 * 66, 64, 4096, "bf16")
    assert "cuts no tile" in PAIRS.refusal(even, HOPPER)
    assert len(PAIRS.program(even.changed(partition="two_tile"), HOPPER).launches) == 1
    assert len(PAIRS.program(even.changed(m=128 * 67), HOPPER).launches) == 2


@pytest.mark.parametrize(
    ("groups", "split_k", "fields"), [(5, 3, {}), (45, 1, {"fusion": "multiply_multiply"})]
)
def test_groups_with_strides_and_empty_sizes(groups, split_k, fields):
    rng, sizes = random.Random(groups), {}
    for name, grain, empty in (("m", 3, 1), ("n", 8, 2), ("k", 8, 3)):
        sizes[name] = tuple(grain * rng.randint(1, 25) * (i != empty) for i in range(groups))
    strides = {"stride_a": tuple(k + 8 for k in sizes["k"]), "stride_c": (208,) * groups}
    problem = gemm(**sizes, dtype="bf16", **strides, **fields)
    assert_exact(problem, HopperGrouped(**SMALL, cluster="2x1"), small_hopper(4), split_k)


@pytest.mark.gpu
def test_every_instance_on_a_card(hopper):
    assert_all_pass(hopper, [(problem_for(one, 4112), [one], 1) for one in SHIPPED])


@pytest.mark.gpu
def test_many_waves_and_many_groups_on_a_card(hopper):
    rng = random.Random(0)
    sizes = (tuple(8 * rng.randrange(60) for _ in range(70)) for _ in "mnk")
    problems = gemm(3000, 5000, 2056, "bf16", partition="two_tile"), gemm(*sizes, "bf16")
    jobs = [(it, [one for one in SHIPPED if not one.refusal(it, HOPPER)], 1) for it in problems]
    assert_all_pass(hopper, jobs)
