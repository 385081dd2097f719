"""The order of a search, its budget, and going on after an interruption."""

import time
from collections import Counter
from math import inf

import pytest

from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.options import Options
from ckprof.profiler.select.fleet.jobs import Job
from ckprof.profiler.select.fleet.workers import LocalFleet
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.tuning import Scheduler
from tests.profiler.cli.support import EMULATOR, LINE
from tests.profiler.measure.flawed import Flawed, pointwise
from tests.profiler.select.store.support import GPU, choose, run

INSTANCES = [Flawed(cost=cost) for cost in (6, 5, 4, 3, 2, 1)]
ALL = [(n, cost) for n in (2, 3) for cost in range(1, 7)]


def tune(budget_s=inf, progress=lambda *news: None, batches=(3, 2, 2, 2), **options):
    jobs = [Job(pointwise(n=n), "", count) for n, count in Counter(batches).items()]
    options = Options(searched=True, **options)
    scheduler = Scheduler(lambda _: jobs, lambda *_: INSTANCES, options, budget_s)
    scheduler.run(LocalFleet([GPU]), progress)
    return jobs


@pytest.fixture
def clock(worker, monkeypatch):
    """Every trial takes a second."""
    monkeypatch.setattr(time, "monotonic", lambda: float(len(worker.trials)))


def test_repeats_of_a_problem_merge_into_one_job(cli, tmp_path):
    (listed := tmp_path / "layers.txt").write_text(f"{LINE}\n" * 3)
    outcome = cli(f"tune --from {listed} {EMULATOR} --top 1 --json", columns=200)
    assert (len(outcome.records), "1 problem (3 with repeats)" in outcome.err) == (1, True)


def test_the_heaviest_problem_and_best_estimate_go_first(worker):
    jobs = tune()
    assert worker.trials == ALL
    assert [(job.count, job.measured, job.finished, job.best.time_us) for job in jobs] == [
        (1, 6, True, 10),
        (3, 6, True, 10),
    ]
    again = tune()
    assert (worker.trials, worker.finals) == (ALL, 2)
    assert [(job.measured, job.known, job.finished) for job in again] == [(0, 6, True)] * 2


def test_an_interruption_costs_only_the_measurement_in_flight(worker):
    def interrupt():
        if len(worker.trials) >= 9:
            raise KeyboardInterrupt

    worker.after_trial = interrupt
    with pytest.raises(KeyboardInterrupt):
        tune()
    worker.after_trial, worker.trials = lambda: None, []
    assert all(job.finished and job.best.thorough for job in tune())
    assert (worker.trials, worker.finals) == (ALL[8:], 2)


def test_a_budget_serves_every_problem_before_it_finishes_any(worker, clock):
    jobs = tune(budget_s=9)
    assert worker.trials == ALL[:4] + ALL[6:10] + ALL[4:5]
    assert [(job.finished, job.best.time_us) for job in jobs] == [(False, 10)] * 2
    assert all(job.finished for job in tune())
    assert (sorted(worker.trials), worker.finals) == (ALL, 2)


def test_the_time_left_follows_the_pace(worker, clock):
    news = []
    tune(progress=lambda *update: news.append(update))
    assert (1, 2, 6) in news
    assert news[-1] == (2, 2, 0)


def test_quick_times_are_confirmed_by_a_final_round_alone(worker):
    assert all(job.finished for job in tune(quick=True))
    assert worker.finals == 0
    assert all(job.best.thorough for job in tune())
    assert (worker.trials, worker.finals) == (ALL, 2)


def test_a_failure_is_reported_again_but_not_run_again(worker):
    worker.outcomes[2] = WrongError("nan")
    for _ in range(2):
        [job] = tune(batches=[2])
        assert ([each.status for each in job.failures], job.best.time_us) == (["wrong"], 20)
    assert worker.trials == ALL[:6]


def test_named_runs_of_every_candidate_become_a_search(worker):
    run(instances=INSTANCES, searched=False)
    [job] = tune(batches=[2])
    assert (job.finished, choose(instances=INSTANCES)[:2]) == (True, (2, "store"))


def test_tuning_stops_if_it_cannot_store(worker):
    worker.after_trial = lambda: Store().path.mkdir(exist_ok=True)
    with pytest.raises(StoreError, match="cannot write the store"):
        tune()


def test_the_command_on_the_emulator(cli, tmp_path):
    (layers := tmp_path / "layers.txt").write_text(f"# first\n{LINE}\n{LINE}\nnonsense\n")
    command = f"tune --from {layers} {EMULATOR}"
    idle = cli(command, "--json", "--budget", 0)
    assert (idle.records[0]["best"], "1 problem unfinished" in idle.err) == (None, True)
    outcome = cli(command, "--json")
    [job] = outcome.records
    assert (outcome.status, job["count"], job["label"], job["time_us"]) == (2, 2, "first", None)
    assert "Tried 0 candidates; the store had 1" in cli(command).out
    [chosen] = cli(f"select {LINE} {EMULATOR} --json").records
    assert (chosen["uid"], chosen["source"], chosen["time_us"]) == (job["best"], "store", None)
    assert "the emulator measures none" in cli("train").err
