"""The manual's commands, and the programs that make its pictures and figures."""

import re
import shlex
import sys
from pathlib import Path

from benchmarks import pictures, reading
from tests.profiler.cli.support import EMULATOR, LINE

PAGE = Path(__file__).parents[4] / "docs" / "guide" / "profiling.md"


def test_the_commands_run_on_a_small_workload(cli, uid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / "resnext50.yaml").write_text(f"- {LINE}")
    Path("a8w8_tuned_gemm.csv").write_text("M,N,K,q_dtype_w,us\n16,64,64,torch.int8,1.5\n")
    lines = re.findall(r"(?m)^ckprof (run|compare|report) (.*?)(?: > (\S+))?$", PAGE.read_text())
    assert len(lines) == 8
    for command, arguments, file in lines:
        only = f"--instance {uid}" if "resnext50" in arguments else "--top 1"
        narrowed = f" {EMULATOR} {only}" * (command == "run")
        outcome = cli(command + narrowed, *shlex.split(arguments))
        assert outcome.status == 0
        (tmp_path / (file or "out")).write_text(outcome.out)


def test_the_tables_picture(cli, uid, monkeypatch):
    [record] = cli(f"run {LINE} {EMULATOR} --instance {uid} --json").records
    record["device"]["emulated"] = False
    record["results"][0] |= {"time_us": 12.3, "spread": 0.01, "cold": True}
    monkeypatch.setattr(pictures.os, "environ", dict(pictures.os.environ))
    picture = pictures.table_picture(record)
    assert uid[:8] in picture
    assert "12.3" in picture


def test_the_reading_benchmark_counts_every_call(monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "argv", ["reading", "--parts", "log", "--lines", "1000", "--batches", "1"]
    )
    assert reading.main() == 0
    assert "| 1,000 |" in capsys.readouterr().out
