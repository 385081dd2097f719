"""The forms of CK's output. The figures are made up."""

from textwrap import indent

import pytest

from ckprof.profiler.io.review.files import read_outcomes
from tests.profiler.io.review.support import result, run, saved

NAME = "DeviceGemm<256, 128, Default> Scheduler: Intrawave, Version: v3"
RATES = "0.25 ms, 4 TFlops, 120 GB/s"
GEMM = "datatype = f16 ALayout =  RowMajor BLayout =  ColumnMajor M = 32 N = 512 K = 7168"
ATTENTION = "[fp16|batch|bhsd] b:2, h:8/8, s:64/64, d:128/128, scale_s:0.08, mask:b(-1:0), v:r"
COMMAND = "+ ./bin/ckProfiler gemm 1 1 1 1 0 1 {m} 4096 4096 -1 -1 -1\n"


@pytest.fixture
def read(tmp_path):
    return lambda text: read_outcomes([str(saved(tmp_path / "log", text))])[0]


@pytest.mark.parametrize("prefix", ["", "[12:00:01] 0: "])
@pytest.mark.parametrize(
    ("text", "split_k"),
    [
        (f"found 2 instances\nPerf:        0.5 ms, 2 TFlops, 60 GB/s, X\nPerf: {RATES}, {NAME}", 1),
        (f"Perf: 0.2 ms, 5 TFlops, 1 GB/s, {NAME}\nBest Perf for {GEMM} : {RATES}, {NAME}", 1),
        (f"Best Perf for {GEMM} KBatch = 4 : {RATES}, {NAME}", 4),
        (f"X does not support this problem\nBest Perf: {RATES}, {NAME}, KBatch = 2", 2),
        (f"Perf: 0.25 ms, 9 GB/s, {NAME}\nbest perf = 0.25 ms, 9 GB/s, {NAME}", 1),
        (
            f"Best configuration parameters:\nname: {NAME}\navg_time: 0.25\ntflops: 4\n"
            "GB/s: 120, SplitK 8",
            8,
        ),
        (
            f"[Valid] Perf:       0.25 ms, {NAME} (instance 3), SplitK 2\n[Not supported] X"
            f"\n\nBest configuration parameters:\n\tname: {NAME}\n\tavg_time: 0.25, SplitK 2",
            2,
        ),
        (f"Best configuration parameters:\n\tname: {NAME}\n\tavg_time: 0.25ms\n\ttflops: 4", 1),
        (f"{ATTENTION}, {NAME}, 0.250 ms, 4.00 TFlops, 120.00 GB/s, valid:y", 1),
    ],
)
def test_each_form_gives_its_winner_and_two_of_them_two_problems(read, text, split_k, prefix):
    outcomes = read(indent(f"Warm up 5 times\r\n{text}\r\n" * 2, prefix))
    found = [(each.best.name, each.best.split_k, each.time_us) for each in outcomes]
    assert found == [(NAME, split_k, 250)] * 2


@pytest.mark.parametrize(
    "text",
    [
        f"{ATTENTION}, not supported yet",
        f"{ATTENTION}, 0.250 ms, 4.00 TFlops, 120.00 GB/s, valid:n",
        "Best configuration parameters:\nname: \navg_time: 0\ntflops: 0\nGB/s: 0",
        "Best Perf: 0 ms, 0 TFlops, 0 GB/s, ",
        f"[Error] {NAME}, SplitK 1",
    ],
)
def test_no_winner(read, text):
    assert [each.best for each in read(text)] == [None]


def perf(time_ms, flop=2 * 4096**3):
    return f"Best Perf: {time_ms} ms, {flop / time_ms / 1e9:g} TFlops, 1 GB/s, {NAME}\n"


@pytest.mark.parametrize(
    ("old", "new", "gains", "status"),
    [
        (
            COMMAND.format(m=8) + perf(1) + COMMAND.format(m=16) + perf(2),
            COMMAND.format(m=16) + perf(1) + COMMAND.format(m=8) + perf(2),
            [0.5, 2],
            1,
        ),
        (perf(1) + perf(2, 1e9), perf(1) + perf(1, 1e9), [1, 2], 0),
        (perf(1) + perf(2, 1e9), perf(2, 1e9) + perf(1), [None, None], 2),
        (perf(1) + perf(2), perf(1), [], 2),
        (perf(1), perf(2) + perf(1), [], 2),
        (
            f"+ ckProfiler gemm_reduce 1\n{perf(1)}+ ckProfiler gemm_reduce 2\n{perf(2)}",
            f"+ bin/ckProfiler gemm_reduce 2\n{perf(2)}+ bin/ckProfiler gemm_reduce 1\n{perf(1)}",
            [1, 1],
            0,
        ),
        (perf(1), indent(f"Error: Incorrect results!\n{perf(1)}", "12:00 "), [1], 1),
        (perf(1), "Error: Incorrect results! out[3] != ref[3]: 1 != 2\n" + perf(1), [1], 1),
        (perf(1), run(result("a", 500.0, cold=False)), [2], 0),
        (perf(1), run(result("a", 500.0, cold=True)), [2], 2),
        (f"{ATTENTION}, 0.010 ms, 9 TFlops", f"{ATTENTION}, 0.011 ms, 4 TFlops", [10 / 11], 0),
        (f"{ATTENTION}, 0.010 ms, 9 TFlops", f"{ATTENTION}, 0.013 ms, 4 TFlops", [10 / 13], 1),
    ],
)
def test_logs_are_paired_and_judged(cli, tmp_path, old, new, gains, status):
    files = saved(tmp_path / "old", old), saved(tmp_path / "new", new)
    outcome = cli("compare --json --fail-over 5%", *files)
    assert [each["gain"] for each in outcome.records] == pytest.approx(gains)
    assert outcome.status == status
