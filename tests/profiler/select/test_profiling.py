"""The profiler from outside: which candidates run, and what one of them can spoil."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.runtime.process import Child, ChildDiedError
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.profiling import Options, Profiler
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.errors import InputError, OutOfMemoryError
from ckprof.registry.hardware.dtypes import BF16
from tests.profiler.measure.flawed import Flawed, pointwise

ROOT = Path(__file__).parents[3]
QUICK = Options(resources=False)


@pytest.fixture(scope="module")
def profiler():
    with Profiler(describe("emu:gfx942")) as kept:
        yield kept


def statuses(report):
    return [result.status for result in report.results]


def test_the_emulator_reports_estimates_counts_and_resources_but_no_time(profiler):
    steps = []
    instances = [Flawed(cost=3), Flawed(least_batch=9), Flawed(), Flawed(dtype=BF16)]
    report = profiler.profile(
        pointwise(), instances, Options(peer=pytorch_peer), lambda *s: steps.append(s)
    )
    assert statuses(report) == ["ok", "ok", "unsupported"]
    best, second, refused = report.results
    assert (report.best, best.instance, refused.reason) == (best, Flawed(), "needs a larger batch")
    assert best.estimate_us < second.estimate_us
    assert best.resources.registers > 0
    assert best.counts.global_bytes == 70 * (2 * 80 + 1) * 2
    assert (best.time_us, report.empty_launch_us, report.peer.timing) == (None, None, None)
    assert steps == [("candidates", done, 2) for done in range(3)]


@pytest.mark.parametrize("spec", ["emu:sm_80", pytest.param(None, marks=pytest.mark.gpu)])
def test_a_crash_a_hang_and_a_rejected_kernel_cost_those_candidates_alone(spec, monkeypatch):
    monkeypatch.setattr("ckprof.profiler.select.profiling.usable_cores", lambda: 1)
    flaws = ["none", "crash", "hang", "none"]
    instances = [Flawed(flaw=flaw, cost=cost) for cost, flaw in enumerate(flaws, 1)]
    with Profiler(describe(spec)) as own:
        own.profile(pointwise(), [Flawed()], QUICK)  # So that start-up meets no short deadline.
        options = Options(deadline_s=3, resources=False)
        report = own.profile(pointwise(), [*instances, Flawed(entry="absent")], options)
    found = {result.instance: result.status for result in report.results}
    assert [found[each] for each in instances] == ["ok", "fault", "timeout", "ok"]
    timed = {result.instance for result in report.results if result.time_us}
    assert timed == (set() if spec else {instances[0], instances[-1]})
    assert found[Flawed(entry="absent")] == "compile_error"


def test_a_process_that_dies_is_reported_with_its_last_words():
    with pytest.raises(ChildDiedError, match=r"(?s)exit status 1.*named .no_such_module"):
        Child(type("Absent", (), {"__module__": "no_such_module"})).call(str)


def test_no_supported_instance_is_no_pass(profiler):
    report = profiler.profile(pointwise(g=2), [Flawed()], QUICK)
    assert (statuses(report), report.best) == (["unsupported"], None)


def test_a_skipped_check_is_no_pass(profiler):
    options = Options(verify=False, resources=False)
    assert statuses(profiler.profile(pointwise(), [Flawed()], options)) == ["unchecked"]


def test_an_empty_problem_launches_nothing(profiler):
    report = profiler.profile(pointwise(n=0), [Flawed(flaw="crash")], QUICK)
    assert (statuses(report), report.best.time_us, report.floor_us) == (["ok"], None, 0)


def test_only_what_ran_on_the_shrunk_problem_is_ok(profiler):
    problem = pointwise(n=4096, input=(4096,))
    instances = [Flawed(least_batch=100), Flawed(cost=2)]
    report = profiler.profile(problem, instances, Options(shrink=True, resources=False))
    assert report.problem == problem
    assert report.checked_problem.flop < problem.flop / 1000
    assert (statuses(report), report.best.instance) == (["ok", "unchecked"], Flawed(cost=2))
    assert "needs a larger batch" in report.results[1].reason


def test_a_problem_larger_than_the_device_is_refused_and_the_next_one_runs(profiler):
    with pytest.raises(OutOfMemoryError, match="emu:gfx942"):
        profiler.profile(pointwise(n=2**14, k=2**20, input=(2**10,), c=1), [Flawed()], QUICK)
    assert statuses(profiler.profile(pointwise(), [Flawed()], QUICK)) == ["ok"]


def test_an_interruption_ends_a_hung_candidate_and_leaves_the_profiler_usable(profiler):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    options = Options(deadline_s=3600, resources=False)
    with pytest.raises(KeyboardInterrupt):
        profiler.profile(pointwise(), [Flawed(), Flawed(flaw="hang", cost=2)], options, interrupt)
    assert statuses(profiler.profile(pointwise(), [Flawed()], QUICK)) == ["ok"]


def splits(instances, **options):
    run, rest = shortlist(pointwise(), instances, describe("emu").target, Options(**options))
    return [each.split_k for each in run], [(each.split_k, each.status) for each in rest]


def test_a_sweep_runs_no_split_that_cannot_help():
    pruned = [(split_k, "pruned") for split_k in (2, 4, 8, 32, 64, 128)]
    assert splits([Flawed(best_split=16)]) == ([16, 1], pruned)
    assert splits([Flawed()]) == ([1], [])


def test_a_given_split_is_run_or_refused():
    assert splits([Flawed(best_split=8), Flawed()], split_k=3) == ([3], [(3, "unsupported")])


def test_top_prunes_the_worst_estimates(profiler):
    instances = [Flawed(flaw="crash", cost=2), Flawed()]
    report = profiler.profile(pointwise(), instances, Options(top=1, resources=False))
    assert statuses(report) == ["ok", "pruned"]


@pytest.mark.parametrize("bad", [{"top": 0}, {"split_k": 0}, {"split_k": "all"}, {"top": 1.5}])
def test_bad_options_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Options(**bad)


SCRIPT = """
import os, sys
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.profiling import Options, Profiler
from tests.profiler.measure.flawed import Flawed, pointwise

def report(stage, done, total):
    if done:
        print(*(worker.start()._process.pid for worker in profiler._workers), flush=True)

os.chdir(sys.argv[1])
instances = [Flawed(), Flawed(flaw=sys.argv[2], cost=2)]
with Profiler(describe("emu:sm_80")) as profiler:
    print(profiler.profile(pointwise(), instances, Options(resources=False), report).best.status)
"""


def start_script(folder, flaw):
    command = [sys.executable, "-c", SCRIPT, folder, flaw]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def test_workers_need_no_main_guard_and_ignore_the_current_folder(tmp_path):
    for name in ("numpy", "ckprof"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    assert start_script(tmp_path, "none").communicate()[0].split()[-1] == "ok"


def test_a_hung_worker_does_not_outlive_a_killed_parent(tmp_path):
    with start_script(tmp_path, "hang") as parent:
        workers = [os.pidfd_open(int(pid)) for pid in parent.stdout.readline().split()]
        parent.send_signal(signal.SIGKILL)
    assert workers
    for worker in workers:
        assert select.select([worker], [], [], 60)[0]
        os.close(worker)
