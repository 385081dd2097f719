"""How measured times are written. The reports here are made up, so that they need no GPU."""

import csv
import io
import re
from dataclasses import replace

import pytest

import ckprof
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.reports.records import CsvWriter, report_record
from ckprof.profiler.io.reports.run_table import print_report
from ckprof.profiler.measure.results import PeerResult, Report, Result, Timing
from ckprof.profiler.runtime.compilers.base import Resources
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.catalog.families import OP


@pytest.fixture
def report():
    """2e9 FLOPs and 6e6 bytes: in 20 us, 100 TFLOP/s and 300 GB/s."""
    [problem] = ckprof.parse(f"{OP} --n 10 --k 1000 --c 1000 --filter 1 --input 10x10")
    instances = sorted(ckprof.instances(OP, "sm_90a"), key=lambda each: -len(each.summary()))
    results = [
        Result(instance, 1 + n % 2, "ok", timing=Timing(20.0 * (n + 1), 0.004, 9, True))
        for n, instance in enumerate(instances[:20])
    ]
    results = [replace(each, resources=Resources(128), shared_bytes=4096) for each in results]
    results += [
        Result(instances[20], 1, "wrong", "3 elements differ"),
        *(Result(instance, 1, "unsupported", "=too wide") for instance in instances[21:24]),
    ]
    device = DeviceInfo("cuda:0", "A GPU", TARGETS["sm_90a"], 2**30)
    peer = PeerResult("cuDNN", Timing(50.0, 0.01, 9, True))
    return Report(problem, device, tuple(results), problem, 10.0, 2.0, peer)


@pytest.mark.parametrize("columns", [80, 160])
def test_the_table(report, columns, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    print_report(report)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= columns
    assert re.search(rf" 1 +{report.best.uid[:8]}.* 20\.0 +0\.4% +100 +300 +50% +128 .*ok", text)
    assert re.search(r"peer +cuDNN +50\.0 +1\.0% +40\.0 +120 +20% +2\.50x", text)
    assert re.search(rf"{report.results[20].uid[:8]}.* wrong", text)
    assert "and 5 more" in text
    assert "3 =too wide" in text
    assert ("Differs in" in text) == (columns == 160)


def test_cks_lines(report):
    name, uids = report.best.instance.type_string, [result.uid for result in report.results]
    lines = list(commands()[OP].write(report, uids))
    assert lines[:2] == [
        "found 24 instances",
        f"Perf:       0.02 ms, 100 TFlops, 300 GB/s, {name}, SplitK 1",
    ]
    assert lines[21].startswith("Error: Incorrect results!")
    assert lines[22].endswith("> does not support this problem")
    assert lines[-5:] == [
        "Best configuration parameters:",
        f"name: {name}",
        "avg_time: 0.02",
        "tflops: 100",
        "GB/s: 300, SplitK 1",
    ]


def test_cks_lines_for_the_tile_operation(report):
    name, uids = report.best.instance.type_string, [result.uid for result in report.results]
    lines = list(commands()[f"{OP}_tile"].write(report, uids[::-1]))
    assert lines[0] == f"[Valid] Perf:       0.02 ms, {name} (instance 23), SplitK 1"
    assert [line.split("]")[0] for line in lines[20:22]] == ["[Error", "[Not supported"]
    assert lines[-4:] == [
        "",
        "Best configuration parameters:",
        f"\tname: {name} (instance 23)",
        "\tavg_time: 0.02, SplitK 1",
    ]


def test_csv_text_stays_text_in_a_spreadsheet(report, capsys):
    record = report_record(report)
    record["results"][0]["uid"], record["results"][1]["uid"] = (
        "0012345678901234",
        "1234567890123e45",
    )
    CsvWriter([report.problem]).write(record)
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["uid"] for row in rows[:2]] == ["'0012345678901234", "'1234567890123e45"]
    assert (rows[0]["time_us"], rows[0]["tflops"], rows[-2]["reason"]) == (
        "20",
        "100",
        "'=too wide",
    )
    assert (rows[-1]["status"], rows[-1]["time_us"]) == ("peer", "50")
