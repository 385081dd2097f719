"""The shipped rankers against their table, and the benchmarks that gather and fit it."""

import struct
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

import ckprof
from benchmarks import gather, networks, ranker, stopwatch, table
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.select.learning.judging import Shares
from ckprof.profiler.select.learning.ranker import own_models
from ckprof.profiler.select.selection import Selector
from ckprof.registry.catalog import catalog
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.core.launch import Buffer, Launch, Program, Work
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import FP16
from tests.profiler.measure.clocked import Clock

GPU = replace(describe("emu:sm_80"), name="test card", emulated=False)


@cache
def shipped_table():
    hardware, rows = table.read(table.TABLE)
    return replace(GPU, target=hardware.target), *ranker.split(rows)


def test_selection_on_an_h100_reaches_its_share_of_the_best_speed_on_unseen_networks():
    """If this fails after a change to the cost model or the features, run `benchmarks.ranker`."""
    device, _, unseen = shipped_table()
    shares = []
    for row in unseen:
        [problem] = ckprof.parse(row.line)
        offered = catalog().instances(problem.op, "sm_90a", problem.dtype.name)
        measured = [each for each in offered if each.uid[: table.UID_DIGITS] in row.times_us]
        [choice], _ = Selector(problem, measured, device).choose("actor_critic", check=False)
        uid, split_k = choice.key
        best_us = min(min(times_us.values()) for times_us in row.times_us.values())
        shares.append(best_us / row.times_us[uid[: table.UID_DIGITS]][split_k])
        assert choice.source == "actor_critic"
    assert len(shares) >= 60
    assert Shares.of(shares).mean >= 0.95
    assert Shares.of(shares).tenth_percentile >= 0.85


def test_no_held_out_layer_is_also_one_of_a_training_network():
    layers = {False: set(), True: set()}
    for entry in networks.entries():
        layers[entry.held_out].update(entry.lines)
    assert not layers[False] & layers[True]
    _, seen, unseen = shipped_table()
    assert {row.line for row in seen} <= layers[False]
    assert {row.line for row in unseen} <= layers[True]


class Paced(Clock):
    """A launch takes as many microseconds as it has blocks. The host stalls at one replay."""

    info = GPU

    def __init__(self, stalled):
        self.stalled, self.addresses = stalled, []

    def __getattr__(self, name):
        return lambda *arguments: 2**40

    def bound(self, launches):
        [(_, launch, argument)] = launches
        return lambda _: self.graph.append((launch.blocks, struct.unpack_from("Q", argument)[0]))

    def capture(self, stream, enqueue):
        self.graph = []
        enqueue()
        return self.graph

    def replay(self, graph, stream):
        self.stalled -= 1
        self.now_us += sum(time_us for time_us, _ in graph) + 5000 * (self.stalled == 0)
        self.addresses += [address for _, address in graph]


@pytest.mark.parametrize("stalled", [0, 2, 3, 16])
def test_the_stopwatch_times_cold_buffers_and_outlasts_a_stall(stalled):
    [problem] = ckprof.parse("gemm --m 1024 --n 1024 --k 1024")
    times_us, gpu = [11, 10, 30, 900], Paced(stalled)
    config = {"a": Buffer("a", FP16, 1)}
    launches = (Launch("", "", config, each, 32, work=Work(round_trips=each)) for each in times_us)
    executables = [Executable(Program((launch,)), (None,)) for launch in launches]
    assert stopwatch.Stopwatch(gpu).times_us(problem, executables) == pytest.approx(times_us)
    sets = len(set(gpu.addresses))
    assert sets * problem.bytes > 2 * GPU.target.card.cache_bytes
    finals = gpu.addresses[-4 * sets :]
    assert finals == finals[:sets] * 4
    assert len(set(finals)) == sets


class Unbuilt(ThreadPoolExecutor):
    def submit_source(self, compiler, source):
        (done := Future()).set_result(None)
        return done


def ruled(method, device, problem, executables, deadline_s):
    """The cost model is right, except that the first 128 threads are all that run at speed."""
    programs = (each.program for each in executables)
    return [
        estimate_us(program, GPU.target) * (1 + (program.launches[0].threads > 128))
        for program in programs
    ]


def test_the_table_is_gathered_resumed_and_fitted(monkeypatch, tmp_path, capsys):
    pytest.importorskip("lightgbm")
    layers = [
        networks.Entry(f"net{n}", n == 3, tuple(f"gemm --m {m} --n {n}024 --k 512" for m in ms))
        for n in (1, 2, 3)
        for ms in ((4096, 8192), (2048, 3072))
    ]
    for module in (gather, ranker):
        monkeypatch.setattr(module, "entries", lambda: layers)
    monkeypatch.setattr(gather, "chosen_gpu", lambda arguments: GPU)
    monkeypatch.setattr(gather, "ProcessPoolExecutor", lambda *how: ThreadPoolExecutor(1))
    monkeypatch.setattr(gather, "Builder", Unbuilt)
    monkeypatch.setattr(gather, "Child", lambda module: SimpleNamespace(call=ruled))
    path = tmp_path / "table.jsonl"

    def command(module, *words):
        monkeypatch.setattr(sys, "argv", ["benchmark", *map(str, words), "--table", str(path)])
        assert module.main() == 0
        return capsys.readouterr().out

    assert command(gather).count("candidates") == 12
    path.write_text(path.read_text()[:-30])
    assert command(gather).count("candidates") == 1
    assert {(row.network, row.whole) for row in table.read(path)[1]} == {
        ("net1", False),
        ("net2", False),
        ("net3", True),
    }
    assert "| `gemm` | 8 | 4 |" in command(ranker, "--out", own_models())
    [problem] = ckprof.parse("gemm --m 4096 --n 4096 --k 512")
    [choice], _ = Selector(problem, ckprof.instances("gemm", "sm_80"), GPU).choose(check=False)
    assert choice.source == "actor_critic"
    assert choice.candidate.program.launches[0].threads <= 128

    monkeypatch.setattr(gather, "chosen_gpu", lambda arguments: describe("emu:gfx942"))
    with pytest.raises(InputError, match="name another --table"):
        command(gather)
