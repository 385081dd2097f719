import json
import re

import pytest

from tests.profiler.cli.support import EMULATOR as ON_EMULATOR
from tests.profiler.cli.support import LINE
from tests.profiler.io.review.support import EMULATOR, H100, result, run

A, B = result("a", 100.0), result("b", 120.0)
ESTIMATED = run(result("a", estimate_us=50.0), device=EMULATOR)


@pytest.mark.parametrize(
    ("time_us", "spread", "verdict", "status"),
    [
        (50, 0, "faster", 0),
        (99, 0, "same", 0),
        (101.9, 0, "same", 0),
        (104, 0, "slower", 0),
        (105, 0, "slower", 0),
        (106, 0, "slower", 1),
        (106, 0.2, "same", 0),
        (120, 0.2, "slower", 1),
    ],
)
def test_change_noise_and_regression(compare, time_us, spread, verdict, status):
    new = run(result("a", time_us, spread=spread))
    outcome = compare(run(A), new, "--fail-over", "5%", "--json")
    [record] = outcome.records
    assert (record["verdict"], outcome.status, record["fails"]) == (verdict, status, bool(status))
    assert record["gain"] == pytest.approx(100 / time_us)
    assert ("within noise" in outcome.err) == ((time_us, spread) == (106, 0.2))
    assert compare(run(A), new).status == 0


def test_the_table_has_times_gain_registers_and_weighted_totals(compare):
    old = [run(result("a", 100.0, registers=96), label="[b]up\x1b[2J", count=9), run(A, m=8)]
    new = [run(result("a", 50.0), m=8), run(result("a", 80.0, registers=128, spills=2), count=9)]
    out = compare(old, new).out
    assert re.search(r"\[b\]up\\x1b\[2J +9 +100 +80.0 +1.25x +2.0% +96>128! +faster", out)
    assert "1.00 ms, then 0.77 ms, a gain of 1.30x" in " ".join(out.split())


@pytest.mark.parametrize(
    ("new", "verdict", "lost"),
    [
        ([run(A, B), run(A, m=8), run(A, m=16)], "same", []),
        ([run(A, result("b", status="pruned")), run(A, m=8)], "same", []),
        ([run(result("c", 100.0)), run(A, m=8)], "same", []),
        ([run(A), run(A, m=8)], "same", ["absent"]),
        ([run(A, result("b", status="unsupported")), run(A, m=8)], "same", ["unsupported"]),
        ([run(A, result("b", status="wrong")), run(A, m=8)], "same", ["wrong"]),
        ([run(result("a", 1.0, "wrong")), run(A, m=8)], "lost", []),
        ([run(A, m=8)], "lost", []),
    ],
)
def test_lost_kernels(compare, new, verdict, lost):
    outcome = compare([run(A, B), run(A, m=8)], new, "--fail-over=5", "--json")
    first = outcome.records[0]
    assert (first["verdict"], [each["status"] for each in first["lost"]]) == (verdict, lost)
    assert outcome.status == (1 if lost or verdict == "lost" else 0)


@pytest.mark.parametrize(
    ("new", "words", "gain"),
    [
        (ESTIMATED, "estimate", None),
        (run(result("a", 50.0, cold=False)), "hot", 2),
        (run(result("a", 50.0, cold=True), device={**H100, "name": "H200"}), "devices differ", 2),
        (run(result("a")), "not timed", None),
        (run(result("a", 50.0, "unchecked", cold=True)), "not checked", 2),
    ],
)
def test_unlike_figures_are_never_judged(compare, new, words, gain):
    old = run(result("a", 100.0, cold=True))
    outcome = compare(old, new, "--json", "--fail-over", "5%")
    [record] = outcome.records
    assert (record["verdict"], record["gain"], outcome.status) == ("unlike", gain, 2)
    assert words in record["reason"]
    table = compare(old, new).out
    assert words in table
    assert "Total" not in table


def test_a_checked_instance_wins_over_a_quicker_unchecked_one(compare):
    [record] = compare(run(A), run(A, result("b", 1.0, "unchecked")), "--json").records
    assert (record["new"]["uid"], record["new"]["status"], record["gain"]) == ("a", "ok", 1)


def test_problems_with_one_label_are_told_apart(compare):
    runs = [run(A, m=8, label="qkv"), run(A, m=16, label="qkv"), run(A, label="head")]
    out = compare(runs, runs).out
    assert re.search(r"qkv: .* M=8 .*\nqkv: .* M=16 .*\nhead  ", out)


def test_estimates_are_labelled(compare):
    out = compare(ESTIMATED, ESTIMATED).out
    assert re.search("~50.0 +~50.0", out)
    assert "Estimated total" in out


def test_joined_runs_give_the_median_and_their_own_noise(compare):
    old = [run(result("a", time_us), line=1) for time_us in (90.0, 120.0, 100.0)]
    [record] = compare(old, run(result("a", 110.0)), "--json").records
    assert (record["old"]["time_us"], record["count"], record["verdict"]) == (100, 1, "same")


def test_several_devices_are_paired_with_themselves(compare):
    other = {**H100, "name": "H200"}
    old, new = [run(A), run(B, device=other)], [run(B, device=other), run(A)]
    assert [each["gain"] for each in compare(old, new, "--json").records] == [1, 1]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ("", (), "new holds no results"),
        (run(), (), "new holds no results"),
        (json.dumps(run(A))[:-9], (), "new, line 1: each line must hold one whole JSON object"),
        (f"{json.dumps(run(A))}\n{json.dumps(run(A, m=8))[9:]}", (), "new, line 2: each line"),
        (json.dumps(run(A), indent=2), (), "one whole JSON object"),
        ('{"a":' * 100_000, (), "one whole JSON object"),
        (run(result("a", 0.0)), (), "results.0.time_us"),
        (run(result("a", float("nan"))), (), "results.0.time_us"),
        ({"finished": True}, (), "store export"),
        (run(A, m=8), (), "no problem in common"),
        (run(A), ("--fail-over", "much"), "--fail-over is 'much'"),
        (run(A), ("--fail-over", "0.05"), "write 0.05% or 5%"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input(compare, new, options, message):
    outcome = compare(run(A), new, *options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_real_run_its_export_and_its_ck_lines_agree(cli, compare, uid, tmp_path, monkeypatch):
    command = f"run {LINE} {ON_EMULATOR} --instance {uid}"
    as_json, as_ck = cli(command, "--json").out, cli(command, "--format=ck").out
    problem = json.loads(as_json)["problem"]
    export = [
        it for it in cli("store export -").records if (it["problem"], it["uid"]) == (problem, uid)
    ]
    for other in (export[-1:], as_ck):
        [record] = compare(as_json, other, "--json").records
        assert record["gain"] == pytest.approx(1, rel=1e-5)
        assert (record["verdict"], record["new"]["uid"]) == ("same", uid)
        assert (record["new"]["time_us"], record["old"]["registers"] > 0) == (None, True)
