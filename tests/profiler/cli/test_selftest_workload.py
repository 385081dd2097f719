"""The timed part of `ckprof selftest`, on a GPU whose times are dictated."""

import getpass
import json
import socket
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from ckprof.profiler.cli import selftest, selftest_workload
from ckprof.profiler.measure.bench import Bench
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.measure.worker import Worker
from ckprof.profiler.runtime.compilers import cache
from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.learning.samples import network_of
from ckprof.profiler.select.learning.training import LEAST_PROBLEMS
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.targets import TARGETS

GPU = replace(describe("emu:gfx942"), name="test card", emulated=False, memory_bytes=2**36)
PEER_US = 3e5


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Nothing is compiled or run. A candidate's time follows the size of its grid."""
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path / "first home"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no rocm"))
    monkeypatch.delenv("CKPROF_CK", raising=False)
    monkeypatch.setattr(selftest, "choose_device", lambda spec: GPU)
    monkeypatch.setattr(
        cache, "_build", lambda *unit: Binary(cache.compile_key(*unit), tmp_path, None)
    )
    failing = []

    def timing(executable):
        return Timing(1e5 + executable.program.launches[0].blocks, 0.01, 10, True)

    def call(worker, task, method, *arguments, deadline_s):
        if method is Bench.trial and task.problem.flop in failing:
            raise DeviceError(f"fault in {Path.home()}/kernels/own.hpp")
        if method is Bench.final:
            peers = [Timing(PEER_US, 0.01, 10, True) for _ in arguments[1]]
            return [*map(timing, arguments[0]), *peers]
        answers = {Bench.start_peer: "hipBLASLt", Bench.empty_launch_us: 2.0}
        return (timing(arguments[0]), None) if method is Bench.trial else answers.get(method)

    monkeypatch.setattr(Worker, "call", call)
    for name in ("start", "set_up"):
        monkeypatch.setattr(Worker, name, lambda *arguments: None)
    return failing


@pytest.fixture
def only_gemm(monkeypatch):
    """As if these were all the instances, so that the run counts as a full search."""
    offered = catalog().instances("gemm", GPU.target, "fp16", "mk_nk")[:6]
    monkeypatch.setattr(selftest, "choose_instances", lambda *arguments: offered)


def test_the_workload_is_timed_and_trains_a_ranker_elsewhere(
    cli, gpu, only_gemm, tmp_path, monkeypatch
):
    pytest.importorskip("lightgbm")
    outcome = cli("selftest --out", path := tmp_path / "report.json", columns=120)
    report = json.loads(path.read_text())
    assert outcome.status == 0
    assert [job["reason"] for job in report["workload"]] == [None] * 10
    first = report["workload"][0]["run"]
    ratio = PEER_US / first["results"][0]["time_us"]
    assert (first["peer"]["name"], report["with_ck_tile"]) == ("hipBLASLt", False)
    assert any("Square 4096" in it and f"{ratio:.2f}x" in it for it in outcome.out.splitlines())
    assert "needs CK Tile's headers" in outcome.out

    monkeypatch.setenv("CKPROF_HOME", str(tmp_path / "second home"))
    [trained] = cli("train --json --from", path).records
    assert (trained["op"], trained["problems"]) == ("gemm", 10)
    assert "of which 0 new" in cli("store merge", path).out


def test_a_failure_in_the_workload_is_reported_without_personal_data(cli, gpu, only_gemm, tmp_path):
    gpu.append(2 * 1024**3)
    outcome = cli("selftest --out", path := tmp_path / "report.json")
    text = path.read_text()
    assert outcome.status == 1
    assert "fault in own.hpp" in {record["reason"] for record in json.loads(text)["records"]}
    for private in (f"{Path.home()}/", str(tmp_path), socket.gethostname(), getpass.getuser()):
        assert f'{private}"' not in text and f"{private}/" not in text, private


def test_with_no_time_each_family_is_still_checked_once(cli, gpu, only_gemm, tmp_path):
    outcome = cli("selftest --budget 0 --out", path := tmp_path / "report.json")
    report = json.loads(path.read_text())
    assert (outcome.status, {each["verdict"] for each in report["families"]}) == (0, {"ok"})
    assert sum(len(run["results"]) for run in report["runs"]) == len(report["families"])
    assert {job["reason"] for job in report["workload"]} == {"the time was up"}
    assert "holds no times" in cli("train --from", path).err
    path.write_text(path.read_text()[:500])
    assert "is not a whole report" in cli("train --from", path).err


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "sm_80"])
def test_the_workload_suits_the_target_and_is_enough_to_train_on(arch):
    known, target = catalog(), TARGETS[arch]
    jobs = selftest_workload.workload(
        known, known.instances(None, target, "fp16"), target, with_ck=False
    )
    labels = defaultdict(list)
    for job in jobs:
        candidates, _ = shortlist(job.request.problem, job.instances, target, Options())
        if len(candidates) > 1:
            labels[job.request.problem.op].append(network_of(job.request.label))
    assert len(jobs) == selftest_workload.WORKLOAD.read_text().count("{name:")
    for op in ("gemm", "grouped_conv_bwd_data"):
        assert len(labels[op]) >= LEAST_PROBLEMS
        assert len(set(labels[op])) > 1
