"""Who measures what, on scripted GPUs that come, fail and go."""

import pickle
import shutil
import threading
from dataclasses import replace
from math import inf

import pytest

from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.worker import SetUpError
from ckprof.profiler.select.fleet.jobs import Job, Planner
from ckprof.profiler.select.fleet.node import Node, fingerprint
from ckprof.profiler.select.fleet.payload import Payload
from ckprof.profiler.select.fleet.workers import LocalFleet, LocalWorker, LostError, Setup
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.tuning import Scheduler
from ckprof.registry.home import CacheError
from tests.profiler.cli.support import LINE
from tests.profiler.measure import flawed
from tests.profiler.measure.flawed import Flawed, pointwise
from tests.profiler.select.store.support import GPU, Scripted, choose, stored

INSTANCES = [Flawed(cost=cost) for cost in range(1, 13)]
CARDS = [replace(GPU, spec=f"emu:{number}") for number in range(3)]
OTHER_CARD = GPU.target.card.model_copy(update={"name": "other"})
OTHER = replace(GPU, spec="emu:3", target=GPU.target.model_copy(update={"card": OTHER_CARD}))


@pytest.fixture
def workers(monkeypatch):
    scripted = {device: Scripted() for device in (*CARDS, OTHER)}
    monkeypatch.setattr("ckprof.profiler.select.profiling.Worker", scripted.__getitem__)
    return list(scripted.values())


def tune(fleet, batches, instances=INSTANCES, budget_s=inf):
    notes = []

    def workload(device):
        return [Job(pointwise(n=n), "", 1) for n in batches]

    options = Options(searched=True)
    scheduler = Scheduler(workload, lambda *_: instances, options, budget_s, notes.append)
    fleet = LocalFleet(fleet) if isinstance(fleet, list) else fleet
    return scheduler.run(fleet, lambda *news: None), " ".join(notes)


def trials(workers):
    return sorted(trial for worker in workers for trial in worker.trials)


def every(batches, instances=INSTANCES):
    return [(n, each.cost) for n in batches for each in instances]


def fail_after(worker, records, error):
    """It stops like a node that dies: at once, with what it has told so far."""
    measure = worker.measure

    def failing(order, upcoming, left_s, tell):
        part = replace(order, pending=order.pending[:records], rivals=())
        measure(replace(part, options=replace(order.options, finals=False)), None, inf, tell)
        raise error

    worker.measure = failing


class Arriving(LocalFleet):
    """One group of workers at each call, once `gate` allows it."""

    def __init__(self, *groups, gate=lambda: True):
        self._groups, self._gate, self._calls = list(groups), gate, 0

    def arrivals(self):
        self._calls += 1
        return self._groups.pop(0) if self._groups and (self._calls == 1 or self._gate()) else []

    def may_grow(self, stranded_s):
        return bool(self._groups)


def fleet_workers(devices):
    return [LocalWorker(device, 1) for device in devices]


@pytest.mark.parametrize("budget_s", [inf, 1e6])
def test_cards_work_at_once_and_nothing_is_measured_twice(workers, budget_s):
    together = threading.Barrier(3, timeout=60)
    for worker in workers:
        worker.after_trial = lambda own=worker: len(own.trials) > 1 or together.wait()
    [pool], notes = tune(CARDS, range(2, 7), budget_s=budget_s)
    assert (trials(workers), notes) == (every(range(2, 7)), "")
    assert {(job.measured, job.finished, job.best.time_us) for job in pool.jobs} == {(12, True, 10)}
    assert pool.skipped + pool.worked == pool.steps
    tune(CARDS, range(2, 7))
    assert trials(workers) == every(range(2, 7))


def test_one_problem_is_shared_out_and_its_finalists_meet_on_one_card(workers):
    for worker in workers:
        worker.outcomes = {1: 10.5, 2: 10.0, 3: 11.0}
    [pool], _ = tune(CARDS, [2])
    assert [len(worker.trials) for worker in workers] == [4, 4, 4, 0]
    finalists = [record for record in stored() if record.thorough]
    assert (len(finalists), len({each.environment.spec for each in finalists})) == (3, 1)
    assert (sum(worker.finals for worker in workers), pool.jobs[0].finished) == (1, True)
    assert choose(instances=INSTANCES)[:2] == (2, "store")


def test_each_model_of_card_has_its_own_winner(workers):
    workers[3].outcomes = {3: 5.0}
    pools, _ = tune([*CARDS[:2], OTHER], [2, 3])
    assert trials(workers[:2]) == trials(workers[3:]) == every([2, 3])
    assert [[job.best.time_us for job in pool.jobs] for pool in pools] == [[10, 10], [5, 5]]
    assert [choose(instances=INSTANCES, device=each)[0] for each in (GPU, OTHER)] == [2, 3]


def test_a_lost_worker_s_results_stay_and_one_that_joins_does_the_rest(workers):
    first, second = fleet_workers(CARDS[:2])
    fail_after(first, 5, LostError("its node died"))
    [pool], notes = tune(Arriving([first], [second], gate=lambda: len(stored()) == 5), [2])
    assert (workers[0].trials, workers[1].trials) == (every([2])[:5], every([2])[5:])
    assert [(job.measured, job.finished) for job in pool.jobs] == [(12, True)]
    assert notes == "going on without emu:0: its node died"


def test_losing_every_worker_ends_the_run_with_what_was_found(workers):
    [only] = fleet_workers(CARDS[:1])
    fail_after(only, 2, LostError("gone"))
    [pool], _ = tune(Arriving([only]), [2, 3])
    assert pool.is_stranded
    assert [(job.finished, job.best and job.best.time_us) for job in pool.jobs] == [
        (False, None),
        (False, 10),
    ]


def test_a_problem_that_kills_its_workers_is_given_up(workers):
    doomed = fleet_workers([*CARDS, CARDS[0]])
    for worker in doomed:
        fail_after(worker, 0, LostError("gone"))
    [pool], _ = tune(Arriving(doomed), [2], INSTANCES[:3])
    assert ("3 workers died" in str(pool.jobs[0].error), len(pool.workers)) == (True, 1)


@pytest.mark.parametrize("error", [CacheError("no room"), SetUpError("the GPU is busy")])
def test_a_broken_worker_costs_no_problem(workers, error):
    broken, sound = fleet_workers(CARDS[:2])
    fail_after(broken, 0, error)
    [pool], notes = tune(Arriving([broken, sound]), [2, 3, 4])
    assert sorted(workers[1].trials) == every([2, 3, 4])
    assert all(job.finished and not job.error for job in pool.jobs)
    assert notes == f"going on without emu:0: {error}"


def test_a_problem_that_fails_everywhere_costs_no_worker(workers):
    def set_up(task):
        if task.problem.n == 3:
            raise SetUpError("it is too large")

    for worker in workers:
        worker.set_up = set_up
    [pool], notes = tune(CARDS, [2, 3, 4])
    assert [str(job.error or job.finished) for job in pool.jobs] == [
        "True",
        "it is too large",
        "True",
    ]
    assert (len(pool.workers), notes) == (3, "")


def test_a_card_with_another_compiler_is_tuned_on_its_own_without_one_here(workers, monkeypatch):
    first, second = fleet_workers(CARDS[:2])
    second.setup = replace(second.setup, compiler="nvrtc 99")
    monkeypatch.delattr("ckprof.profiler.select.store.history.compiler_for")
    pools, notes = tune(Arriving([first, second]), [2], INSTANCES[:3])
    assert workers[0].trials == workers[1].trials == every([2], INSTANCES[:3])
    assert (len(pools), "emu:1 has another compiler" in notes) == (2, True)


def test_a_payload_needs_nothing_of_the_user_s_and_gives_the_same_keys(
    workers, monkeypatch, tmp_path
):
    (own := tmp_path / "own" / "kernel").mkdir(parents=True)
    shutil.copy(flawed.HEADER, own.parent / "inner.hpp")
    (own / "outer.hpp").write_text('#include "../inner.hpp"\n')
    monkeypatch.setattr(flawed, "HEADER", own / "outer.hpp")
    planner = Planner(Setup.of(CARDS[0]), lambda *_: INSTANCES[:3], Options(searched=True))
    candidates = planner.candidates(job := Job(pointwise(), ""))
    worker, records = LocalWorker(CARDS[0], 1), []
    for most in (2, None):
        sent = pickle.dumps(Payload.of(planner.review(job, candidates, most), CARDS[0]))
        assert b"Flawed" not in sent
        own.parent.rename(tmp_path / "away")
        worker.measure(pickle.loads(sent).unpack(), None, inf, records.append)
        (tmp_path / "away").rename(own.parent)
        Store().add(each for each in records if not isinstance(each, float))
    worker.close()
    planner.review(job, candidates)
    assert (job.finished, job.best.time_us, len(workers[0].trials)) == (True, 10, 3)


def test_a_node_of_another_version_or_without_one_gpu_says_so(monkeypatch):
    monkeypatch.setattr("ckprof.profiler.runtime.devices.discovery._gpu_backends", list)
    ours = fingerprint()
    assert "and this machine 99" in Node().greet({"version": "99"}, None, 1)[1]
    assert "no GPU was found" in Node().greet(ours, None, 1)[1]
    monkeypatch.setattr("ckprof.profiler.select.fleet.node.gpus", lambda: CARDS)
    assert "would share one" in Node().greet(ours, None, 1)[1]


def test_the_command_on_several_emulated_devices(cli):
    outcome = cli(f"tune {LINE} --json --top 1 --devices emu:sm_80,emu:gfx942,EMU:gfx942")
    found = [(job["device"]["arch"], job["measured"], job["finished"]) for job in outcome.records]
    assert (outcome.status, found) == (0, [("sm_80", 1, True), ("gfx942", 1, True)])
    table = cli(f"tune {LINE} --top 1 --devices emu:sm_80,emu:gfx942").out
    assert table.count("Tried 0 candidates; the store had 1") == 2
    assert table.index("emulated A100") < table.index("emulated MI300X")


def test_all_means_every_gpu(cli, workers, monkeypatch):
    monkeypatch.setattr("ckprof.profiler.cli.tune.gpus", lambda: CARDS[:2])
    monkeypatch.setattr("ckprof.registry.catalog.Catalog.instances", lambda *_, **__: INSTANCES)
    line = "grouped_conv_bwd_data --n 2 --k 80 --c 5 --filter 1 --input 7"
    outcome = cli(f"tune {line} --json --devices all", columns=200)
    assert (outcome.records[0]["time_us"], "on emu:0 and emu:1" in outcome.err) == (10, True)
    assert [len(worker.trials) for worker in workers] == [6, 6, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--devices emu,tpu:0", "unknown device 'tpu:0'"),
        ("--devices ,", "unknown device ','"),
        ("--devices emu --device emu", "not both"),
        ("--devices cuda:0 --ray 127.0.0.1:1", "Ray hands out the GPUs"),
        ("--ray local", "write HOST:PORT"),
        ("--ray 127.0.0.1:99999", "write HOST:PORT"),
    ],
)
def test_bad_options_are_named(cli, options, message):
    status, out, err = cli(f"tune {LINE} {options}", columns=200)
    assert (status, out, message in err) == (2, "", True)


def test_a_gpu_cannot_be_named_twice(cli, monkeypatch):
    monkeypatch.setattr("ckprof.profiler.cli.tune.describe", lambda spec: GPU)
    assert "comes twice" in cli(f"tune {LINE} --devices cuda:0,cuda").err
