"""Timing, against clocks that the tests control."""

import random
from dataclasses import replace
from itertools import pairwise
from math import inf, nan

import pytest

from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.measure.timing import (
    BRIEF,
    THOROUGH,
    InvalidTimeError,
    Timer,
    is_tie,
    sets_needed,
    summarise,
)
from ckprof.profiler.select.profiling import Options, Profiler
from ckprof.registry.hardware.targets import MIB
from tests.profiler.measure.clocked import Clock, Clocked
from tests.profiler.measure.flawed import Flawed, bench_for, executable_for, pointwise, trial


class Card(Clock):
    """A clock alone. `slowdown` maps the time that it has been busy to a factor on each call."""

    GRAPH_GAP_US = 4

    def __init__(self, slowdown=lambda busy_us: 1):
        self.slowdown, self.calls = slowdown, []

    def kernel(self, time_us):
        def capture(indices):
            def replay():
                self.now_us += self.GRAPH_GAP_US
                for index in indices:
                    self.now_us += time_us * self.slowdown(self.now_us)
                    self.calls.append(index)

            return replay

        return capture

    def race(self, times_us, effort=THOROUGH, sets=3, floor_us=0, best_us=inf):
        timer = Timer(self, 0, sets, cold=True, floor_us=floor_us)
        contenders = [timer.enter(self.kernel(time_us), effort) for time_us in times_us]
        self.calls.clear()
        return timer.race(contenders, effort, best_us)


def test_repeated_samples_count():
    assert summarise([1, 1, 1, 2, 9], cold=True) == Timing(1, 1, 5, True)


@pytest.mark.parametrize("time_us", [2, 30, 700, 20_000])
def test_the_gap_between_graphs_stays_out_of_the_time(time_us):
    [timing] = Card().race([time_us])
    assert timing.time_us == pytest.approx(time_us, rel=0.01)


@pytest.mark.parametrize("time_us", [30, 20_000])
def test_calls_go_round_all_buffer_sets(time_us):
    card = Card()
    card.race([time_us], sets=5)
    assert {(after - before) % 5 for before, after in pairwise(card.calls)} == {1}


def test_rotation_is_sized_from_the_cache():
    assert sets_needed(400 * MIB, 50 * MIB) == 1
    for cache_mib in (6, 50, 256):
        assert (sets_needed(10 * MIB, cache_mib * MIB) - 1) * 10 > cache_mib


def test_the_first_candidate_does_not_meet_a_cold_clock():
    [timing] = Card(lambda busy_us: 1.3 if busy_us < 20_000 else 1).race([100], BRIEF)
    assert timing.time_us == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("times_us", [(100, 102), (102, 100)])
def test_a_drifting_clock_picks_the_same_winner_in_either_order(times_us):
    first, second = Card(lambda busy_us: 1 + busy_us / 500_000).race(times_us)
    assert first.time_us / second.time_us == pytest.approx(times_us[0] / times_us[1], rel=0.005)


def noisy(share):
    draw = random.Random(0).uniform
    return Card(lambda busy_us: draw(1 - share, 1 + share))


def test_sampling_goes_on_until_the_noise_settles_or_the_budget_ends():
    [quiet], [loud] = Card().race([1600]), noisy(0.2).race([1600])
    assert (quiet.samples, quiet.spread) == (THOROUGH.batch, 0)
    assert quiet.samples < loud.samples <= THOROUGH.budget_us / 1600 + THOROUGH.batch
    assert 0.1 < loud.spread < 0.3


def test_a_slow_candidate_is_dropped_early_with_its_time():
    [kept] = noisy(0.2).race([500], BRIEF)
    [dropped] = noisy(0.2).race([500], BRIEF, best_us=100)
    assert dropped.samples == BRIEF.batch < kept.samples
    assert dropped.time_us == pytest.approx(500, rel=0.2)


def test_ties():
    best, close, far = noisy(0.05).race([2000, 2002, 2400])
    assert is_tie(best, close)
    assert not is_tie(best, far)


def test_a_time_under_half_the_floor_is_invalid_and_spoils_no_other():
    valid, invalid = Card().race([51, 49], floor_us=100)
    assert isinstance(valid, Timing)
    assert "under half the floor" in str(invalid)


@pytest.mark.parametrize("launch_us", [0, -5, nan, inf])
def test_a_broken_clock_gives_no_time(launch_us):
    device, problem = Clocked(launch_us=launch_us), pointwise()
    with pytest.raises(InvalidTimeError):
        trial(bench_for(device, problem), device, problem)


def test_a_clock_that_breaks_later_gives_no_time():
    [verdict] = Card(lambda busy_us: 1 if busy_us < 27_000 else nan).race([100])
    assert isinstance(verdict, InvalidTimeError)


@pytest.mark.parametrize(("cache_bytes", "cold"), [(4096, True), (50 * MIB, False)])
def test_a_trial_rotates_and_says_whether_it_left_the_cache(cache_bytes, cold):
    device, problem = Clocked(cache_bytes, launch_us=5000), pointwise()
    timing = trial(bench_for(device, problem), device, problem)
    assert (timing.time_us, timing.cold) == (5000, cold)
    assert len(set(device.replayed)) * problem.bytes > 2 * 4096
    assert not device.graphs


def test_a_hot_trial_stays_on_one_set_and_may_beat_the_memory():
    problem = pointwise()
    device = Clocked(cache_bytes=2 * problem.bytes, launch_us=5000)
    card = device.info.target.card.model_copy(update={"bandwidth_gbps": 1e-6})
    device.info = replace(device.info, target=device.info.target.model_copy(update={"card": card}))
    timing = trial(bench_for(device, problem, hot_cache=True), device, problem)
    assert (timing.time_us, timing.cold, len(set(device.replayed))) == (5000, False, 1)
    with pytest.raises(InvalidTimeError, match="under half the floor"):
        trial(bench_for(device, problem), device, problem)


def test_a_time_covers_every_launch():
    device, problem = Clocked(launch_us=5000), pointwise()
    once = executable_for(device, problem)
    program = type(once.program)(once.program.launches * 3, once.program.workspace_bytes)
    timing, _ = bench_for(device, problem).trial(type(once)(program, once.binaries * 3), inf)
    assert timing.time_us == 15_000


def test_a_result_that_changes_under_repetition_is_wrong():
    device, problem = Clocked(launch_us=5000), pointwise()
    bench = bench_for(device, problem)
    with pytest.raises(WrongError, match="after timing"):
        trial(bench, device, problem, "wears_out")
    finalists = [executable_for(device, problem, flaw) for flaw in ("wears_out", "none")]
    with pytest.raises(WrongError, match="after timing"):
        bench.final(finalists, peers=())


@pytest.mark.gpu
def test_times_on_a_gpu_are_ranked_and_judged_again(gpu):
    problem = pointwise(n=64, k=16, c=64, input=(1000,))
    instances = [Flawed(), Flawed(cost=2), Flawed(flaw="wears_out")]
    with Profiler(gpu) as profiler:
        report = profiler.profile(problem, instances, Options())
    first, second, worn = report.results
    assert first.timing.cold
    assert report.floor_us < first.time_us <= second.time_us
    assert 0 < report.empty_launch_us < first.time_us
    assert (worn.status, worn.reason[:12]) == ("wrong", "after timing")


@pytest.mark.gpu
def test_a_hot_cache_on_a_gpu_gives_a_valid_time_that_says_so(gpu):
    problem = pointwise(n=64, k=16, c=64, input=(1000,))
    with Profiler(gpu) as profiler:
        [result] = profiler.profile(problem, [Flawed()], Options(hot_cache=True)).results
    assert (result.status, result.timing.cold) == ("ok", False)
