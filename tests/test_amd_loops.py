"""Our gfx942 main loops meet their bounds beside CK Tile's, and the page shows today's figures."""

from dataclasses import replace

import pytest

import ckprof
from benchmarks.amd_loops import COMPARISONS, PAGE, Pair, committed, missed, page
from benchmarks.loop_figures import compiled, lds_over_ideal
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED
from ckprof.profiler.select.candidates import shortlist
from ckprof.registry.catalog.operations import operation_named
from tests.judging import sample
from tests.registry.ck_tile.conftest import ck  # noqa: F401

STALE = "run: python -m benchmarks.amd_loops"

each_comparison = pytest.mark.parametrize("comparison", COMPARISONS, ids=lambda it: it.name)


@pytest.mark.slow
@each_comparison
def test_our_best_estimate_meets_every_bound(comparison):
    recorded = committed()[comparison.name]
    ours = comparison.measure(comparison.ours())
    assert recorded.ck.type_string in [it.type_string for it in comparison.rivals()], STALE
    assert missed(comparison, Pair(ours, recorded.ck)) == []
    assert ours == recorded.ours or ours.compiler != recorded.ours.compiler, STALE


@each_comparison
def test_ck_has_the_recorded_figures(ck, comparison):  # noqa: F811
    recorded = committed()[comparison.name].ck
    found = comparison.measure(ckprof.lookup(recorded.type_string))
    if found.compiler != recorded.compiler:
        pytest.skip(f"they were recorded with {recorded.compiler}")
    assert found == recorded, STALE


def test_the_page_shows_the_records():
    pairs = committed()
    assert PAGE.read_text() == page(pairs), STALE
    assert all(pair.ours.compiler == pair.ck.compiler for pair in pairs.values())


@pytest.mark.parametrize(
    ("change", "heading"),
    [
        ({"spills": 1}, "Spills"),
        ({"scratch_bytes": 4}, "Spills"),
        ({"full_memory_waits": 2}, "vmcnt(0)"),
        ({"interleaved_share": 0.79}, "Among MFMAs"),
        ({"other_instructions": 121}, "Other per MFMA"),
        ({"lds_over_ideal": 1.11}, "LDS over ideal"),
        ({"l2_mib": 24.1}, "L2 MiB per XCD"),
        ({"occupancy": 1}, "Waves per SIMD"),
    ],
)
def test_each_bound_can_be_missed(change, heading):
    comparison = COMPARISONS[0]._replace(least_occupancy=2)
    fields = {"full_memory_waits": 1, "other_instructions": 100, "l2_mib": 24, "occupancy": 2}
    even = replace(committed()[comparison.name].ours, **fields)
    assert missed(comparison, Pair(replace(even, **change), even)) == [heading]


@pytest.mark.parametrize("place", sample(range(6), 2))
def test_the_main_jobs_best_estimates_read_ahead_without_bank_conflicts(place):
    problem = operation_named("grouped_conv_bwd_data").example
    offered = ckprof.instances(problem.op, INTERPRETED.name, dtype="fp16")
    candidates, _ = shortlist(problem, offered, INTERPRETED, Options(split_k=1))
    built = compiled(candidates[place].instance, problem, INTERPRETED)
    assert built.hot_loop.full_lds_waits <= built.hot_loop.matrix_instructions / 8
    assert lds_over_ideal(built) <= 1.1
