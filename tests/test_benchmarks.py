"""The benchmarks' bookkeeping, over a profiler whose times are made up."""

import json
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import measure, ranker, report, search
from benchmarks.layers import chosen_layers, common_parser
from benchmarks.measurements import Measurement
from benchmarks.records import Records
from benchmarks.winners import Winner
from ckprof.profiler.measure.results import PeerResult, Report, Timing
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.profiling import Profiler
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS

DEVICE = describe("emu:sm_80")


def timed(time_us):
    return Timing(time_us, 0.01, 10, True)


class MadeUp(Profiler):
    """Candidates take their estimates. The peer takes twice as long, or 8 times on a stride."""

    def compile_ahead(self, *job):
        pass

    def profile(self, problem, instances, options):
        candidates, _ = shortlist(problem, instances, self.device.target, options)
        results = [replace(c.result, status="ok", timing=timed(c.estimate_us)) for c in candidates]
        peer = timed(results[0].time_us * (8 if max(problem.strides) > 1 else 2))
        return Report(problem, self.device, tuple(results), problem, 1, 1, PeerResult("lib", peer))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(module, "Profiler", MadeUp)
        monkeypatch.setattr(module, "chosen_gpu", lambda arguments: DEVICE)
        shared = ["--winners", tmp_path / "winners.jsonl", "--workload", "conv_dense"]
        layers = ["--op", "grouped_conv_bwd_data", "--name", "conv3 3x3", "stem"]
        if module is measure:
            shared += ["--measurements", tmp_path / "measurements.jsonl", "--out", tmp_path]
        monkeypatch.setattr(sys, "argv", ["benchmark", *map(str, [*shared, *layers, *arguments])])
        assert module.main() == 0
        return capsys.readouterr().out

    for name in ("winners", "measurements"):
        (tmp_path / f"{name}.jsonl").write_text("")
    return run


def test_every_layer_has_a_name_of_its_own():
    layers = chosen_layers(common_parser("").parse_args([]))
    assert all(layer.name for layer in layers)
    assert len({layer.key for layer in layers}) == len(layers) > 30


def test_shards_add_up_and_a_search_resumes(command, tmp_path):
    log = tmp_path / "candidates.jsonl"
    assert "2 layers to search" in command(search, "--shard", "1/2", "--candidates", log)
    assert len({json.loads(line)["layer"] for line in log.read_text().splitlines()}) == 2
    with pytest.raises(InputError, match="no winner"):
        command(measure)
    assert "1 layers to search, 2 up to date" in command(search)
    assert "0 layers to search" in command(search)
    assert "3 layers to search" in command(search, "--top", 1)


def test_the_mean_is_geometric_and_leaves_out_the_stem(command, tmp_path):
    command(search)
    row = "| conv_dense, bwd_data, without the stem | lib | 2 | **4.00** | 2.00 | 8.00 |"
    assert row in command(measure)
    page = (tmp_path / report.PAGE).read_text()
    assert row in page
    assert f"Measured on {DEVICE.name}" in page
    legend, layers = 2, 3
    dots = ElementTree.parse(tmp_path / report.PLOT).findall("{*}circle")
    assert len(dots) == legend + 2 * layers


def test_the_docs_show_the_committed_measurements(tmp_path):
    measurements = report.in_file_order(Records(Measurement, TARGETS["sm_90a"], None).read())
    report.write_report(measurements, tmp_path)
    for name in (report.PAGE, report.PLOT):
        assert (report.DOCS / name).read_text() == (tmp_path / name).read_text()


def test_every_committed_winner_is_a_shipped_instance():
    winners = Records(Winner, TARGETS["sm_90a"], None).read()
    shipped = {instance.type_string for instance in catalog().instances(arch="sm_90a")}
    assert winners
    assert {winner.type_string for winner in winners.values()} <= shipped


def test_equal_values_share_a_rank():
    assert ranker.ranks([7.0, 1.0, 7.0, 100.0, 3.0]) == [3, 0.5, 3, 4.5, 1.5]
