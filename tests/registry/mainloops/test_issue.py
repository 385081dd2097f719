"""The cost model's bound by what a main loop can issue."""

import pytest

import ckprof
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.hardware.dtypes import FP16
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.mainloops.issue import Trip
from tests.registry.ops.conv.support import best, conv
from tests.registry.ops.gemm.support import gemm, supporting

GFX942 = TARGETS["gfx942"]
# A step of 128x128x64 keeps the four matrix units of a CU busy for about 1,024 clocks.
TRIP = Trip(FP16, 2 * 128 * 128 * 64, instructions=20_000, barriers=2, awaited_bytes=40_000)


def test_a_block_that_is_alone_waits_for_all_that_it_does_besides():
    instructions, lds, latencies, barriers = 20_000 / 64, 40_000 / 128, 128, 32
    expected = 1024 / (1024 + instructions + lds + latencies + barriers)
    assert TRIP.matrix_efficiency(GFX942, 1) == pytest.approx(expected, rel=0.01)


def test_another_block_or_interleaving_hides_some_of_it():
    interleaved = TRIP._replace(is_interleaved=True)
    alone, shared = (TRIP.matrix_efficiency(GFX942, blocks) for blocks in (1, 2))
    assert alone < shared < interleaved.matrix_efficiency(GFX942, 1) < 1
    crowded = interleaved._replace(instructions=200_000)
    assert crowded.matrix_efficiency(GFX942, 1) < 1024 / (200_000 / 64)


def test_nothing_hides_other_instructions_on_rdna():
    flop_per_clock = 4 * 256
    matrix, instructions = TRIP.matrix_flop / flop_per_clock, 20_000 / 128
    found = TRIP.matrix_efficiency(TARGETS["gfx1100"], 16)
    assert found == pytest.approx(matrix / (matrix + instructions), rel=0.01)


def test_nvidia_has_no_such_bound():
    assert TRIP.matrix_efficiency(TARGETS["sm_90a"], 1) == 1


def test_the_same_tile_gets_a_better_estimate_if_it_is_interleaved():
    problem = gemm(4096, 4096, 4096, layout="mk_nk")
    interleaved = supporting(problem, GFX942, scheduler="interleaved")[0]
    plain = ckprof.lookup(interleaved.type_string.replace("=interleaved", "=intrawave"))
    ours, other = (estimate_us(it.plan(problem, GFX942), GFX942) for it in (interleaved, plain))
    assert ours < other


def test_a_dense_layer_fills_most_of_304_compute_units():
    problem = conv("2 1 128 256 256 3 3 14 14 1 1 1 1 1 1 1 1")
    [launch] = best(problem, GFX942).plan(problem, GFX942).launches
    assert (launch.blocks % 304 or 304) > 0.7 * 304
