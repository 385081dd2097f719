"""Whole runs of `tune` that share a home, are killed, or run out of room."""

import os
import resource
import signal

import pytest

from ckprof.profiler.runtime.compilers import cache
from ckprof.profiler.runtime.compilers.base import Binary
from tests.profiler.select.fleet.support import Tune, children_of, stored

pytestmark = pytest.mark.usefixtures("installed")

DEVICE = "--device", "emu:gfx942"


@pytest.mark.slow
def test_eight_runs_share_an_empty_home_while_some_are_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("CKPROF_HOME", str(empty := tmp_path / "empty"))
    runs = [Tune(tmp_path, 4, *DEVICE) for _ in range(8)]
    # Two die while the first kernel compiles, and two while results are written.
    runs[-1].until(lambda: any(empty.glob("kernels-2/*/lock")))
    for run in runs[:2]:
        os.killpg(run.process.pid, signal.SIGKILL)
    runs[-1].until(stored)
    for run in runs[2:4]:
        os.killpg(run.process.pid, signal.SIGKILL)
    early = stored()
    outcomes = [run.finish() for run in runs]

    for status, jobs, _ in outcomes[4:]:
        assert (status, [job["finished"] for job in jobs]) == (0, [True] * 4)
    records = stored()
    assert (records[: len(early)], {each.status for each in records}) == (early, {"ok"})
    assert len(records) >= sum(job["measured"] for _, jobs, _ in outcomes for job in jobs)
    entries = list(empty.glob("kernels-2/[!.]*"))
    assert [
        bool(cache._read(Binary(each.name, each / "kernel.bin", None))) for each in entries
    ] == [True] * 2


def test_a_killed_worker_blames_no_candidate_and_a_full_store_loses_no_result(tmp_path):
    run = Tune(tmp_path, 20, *DEVICE)
    run.until(stored)
    [worker] = children_of(run.process.pid, b"ckprof.profiler.measure.worker")
    os.kill(worker, signal.SIGKILL)
    count = len(stored())
    run.until(lambda: len(stored()) > count + 1)
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (2**14, 2**14))
    status, _, err = run.finish()
    assert (status, "cannot write the store" in err) == (1, True), err

    kept = stored()
    status, jobs, _ = Tune(tmp_path, 20, *DEVICE).finish()
    assert (status, sum(job["measured"] for job in jobs)) == (0, 20 - len(kept))
    assert [record.status for record in stored()] == ["ok"] * 20
