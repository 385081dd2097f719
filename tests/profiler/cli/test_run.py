import csv
import io
import re
import signal
import subprocess
import sys

import pytest

from tests.profiler.cli.support import EMULATOR, LINE, TAIL
from tests.registry.catalog.families import OP

CKPROF = [sys.executable, "-m", "ckprof"]


def test_json(cli, uid):
    outcome = cli(f"run {LINE} {EMULATOR} --instance {uid} --json")
    [record] = outcome.records
    [result] = record["results"]
    assert outcome.status == 0
    assert (record["op"], record["best"], record["best_split_k"]) == (OP, uid, 1)
    assert record["flop"] == 2 * 2 * 2 * 8 * 8 * 64 * 9
    assert record["bytes"] == 2 * (2 * 2 * 2 * 8 * 64 + 2 * 8 * 8 * 9)
    assert (record["device"]["arch"], record["device"]["emulated"]) == ("gfx942", True)
    assert (result["status"], result["reason"], result["time_us"]) == ("ok", None, None)
    assert result["estimate_us"] > 0 < result["registers"]


@pytest.mark.parametrize("columns", [80, 160])
def test_the_emulators_table_is_labelled_and_fits(cli, uid, columns):
    outcome = cli(f"run {LINE} {EMULATOR} --instance {uid}", columns=columns)
    assert max(map(len, outcome.out.splitlines())) <= columns
    assert "G=2 N=2 K=8 C=8" in outcome.out
    assert re.search(rf"(?m)^1 +{uid[:8]}.* ok", outcome.out)
    assert "Nothing was timed" in outcome.out
    assert f"Best by estimate: {uid}" in outcome.out


def test_verify_0_gives_unchecked(cli, uid):
    [record] = cli(f"run {OP} 1 1 0 1 0 1 {TAIL} {EMULATOR} --instance {uid} --json").records
    assert [result["status"] for result in record["results"]] == ["unchecked"]


def test_print_shows_the_result_beside_the_reference(cli, uid):
    lines = cli(f"run {OP} 1 1 1 1 1 1 {TAIL} {EMULATOR} --instance {uid}").out.splitlines()
    found, expected = (line.split(": ")[1].split(",") for line in lines if line.startswith("dx"))
    assert len(found) == 2 * 2 * 8 * 64
    assert list(map(float, found)) == list(map(float, expected))


def test_top_tries_only_the_best_estimate(cli):
    [record] = cli(f"run {LINE} {EMULATOR} --top 1 --json").records
    first, *rest = record["results"]
    assert first["status"] == "ok"
    assert {result["status"] for result in rest} <= {"pruned", "unsupported"}
    assert first["estimate_us"] <= min(each["estimate_us"] or 1e9 for each in rest)


def test_csv(cli, uid):
    outcome = cli(f"run {LINE} {EMULATOR} --instance {uid} --format csv")
    [row] = csv.DictReader(io.StringIO(outcome.out))
    assert (row["uid"].lstrip("'"), row["filter"], row["status"]) == (uid, "3x3", "ok")
    assert (row["emulated"], row["time_us"], row["tflops"]) == ("true", "", "")


def test_dry_run_with_a_batch_and_a_negative_argument(cli):
    [record] = cli(f"run {LINE} -1 --batch 7 --dry-run --json").records
    assert (record["problem"]["n"], record["results"], record["best"]) == (7, [], None)


def test_the_example_and_a_pasted_command(cli):
    assert "ResNeXt-50" in cli(f"run {OP}_tile --dry-run").out
    pasted = cli("run ./bin/MIOpenDriver conv -n 5 -I NHWC -F 2 --dry-run --json")
    assert [record["problem"]["n"] for record in pasted.records] == [5]


def test_a_wrong_candidate_is_status_1_and_never_the_best(cli, uid, dropped_blocks):
    outcome = cli(f"run {LINE} {EMULATOR} --instance {uid} --json")
    [record] = outcome.records
    assert (outcome.status, record["results"][0]["status"], record["best"]) == (1, "wrong", None)
    assert uid in outcome.err


@pytest.mark.parametrize(
    ("lines", "status"),
    [(["refused"], 3), (["refused", "wrong"], 1), (["bad", "wrong", "refused"], 2)],
)
def test_the_worst_status_wins(cli, uid, dropped_blocks, tmp_path, lines, status):
    texts = {"refused": f"{OP} 2 1 1 1 0 1 {TAIL}", "wrong": LINE, "bad": f"{OP} 1"}
    (tmp_path / "list").write_text("\n".join(texts[line] for line in lines))
    outcome = cli(f"run {EMULATOR} --instance {uid} --json --from", tmp_path / "list")
    assert outcome.status == status
    assert len(outcome.records) == len(lines) - lines.count("bad")


def test_several_problems_end_with_a_summary(cli, uid, tmp_path):
    (tmp_path / "list").write_text(f"# [red]First\x1b[2J\n{LINE}\n{LINE}\n")
    outcome = cli(f"run {OP} {EMULATOR} --instance {uid} --from", tmp_path / "list")
    summary = outcome.out.partition("Best for each of 2 problems")[2]
    assert summary.count(uid[:8]) == 2
    assert "[red]First\\x1b[2J" in summary
    assert "\x1b" not in outcome.out


def test_a_list_with_nothing_to_run_is_no_success(cli, tmp_path):
    (tmp_path / "skipped").write_text("MIOpenDriver convfp8 -F 1\n")
    (tmp_path / "empty").touch()
    assert cli("run --from", tmp_path / "skipped").status == 3
    assert cli("run --from", tmp_path / "empty").status == 2


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("run", "name an operation"),
        ("run gemm_reduce 1 2", "does not have gemm_reduce"),
        (f"run {OP} 1 1 1 1 0 1 2 x", "ndim"),
        (f"run {OP} --top 0", "--top"),
        (f"run {OP} --devic emu", "did you mean --device"),
        (f"run {OP} --device emu:gfx1", "--device"),
        (f"run {OP} --device cuda:99", "--device"),
        (f"run {OP} --batch 9999999999", "--batch"),
        (f"run {OP} --split-k many", "--split-k"),
        (f"run {OP} --instance zz", "--instance"),
        (f"run {OP} --instance zz*", "--instance"),
        (f"run {OP} --format xml", "--format"),
        (f"run {OP} --format csv --json", "--json"),
        (f"run {OP} --instances absent.yaml", "absent.yaml"),
        (f"run {OP} 1 --from absent", "--from"),
        ("run --from absent", "absent"),
        (f"compile {OP}", "--arch"),
        ("list --arch gfx1", "--arch"),
        ("list gem", "'gem'"),
        ("show", "UID"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_input_gets_one_message_that_names_it(cli, command, named):
    outcome = cli(command)
    [message] = outcome.err.splitlines()
    assert (outcome.status, outcome.out) == (2, "")
    assert message.startswith("error: ")
    assert named in message


def test_standard_input_and_a_closed_pipe():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*CKPROF, "run", "--from", "-", "--dry-run"], **pipes) as process:
        process.stdin.write("".join(f"# Layer {n}\n{LINE}\n" for n in range(2000)).encode())
        process.stdin.close()
        assert process.stdout.readline().startswith(OP.encode())
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path))
    command = [*CKPROF, "run", OP, *EMULATOR.split(), "--json"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130


@pytest.mark.parametrize("command", ["run --instance {uid}", "tune --top 1"])
def test_layers_are_ranked_by_their_share_of_the_time(cli, uid, tmp_path, command):
    larger = LINE.replace(TAIL, TAIL.replace("2 2 2", "2 2 3", 1))
    items = (("rare", 1, larger), ("frequent", 99, LINE))
    text = "".join(f"- {{name: {name}, count: {n}, command: {line}}}\n" for name, n, line in items)
    (tmp_path / "list").write_text(text)
    out = cli(f"{command.format(uid=uid)} {EMULATOR} --from", tmp_path / "list", columns=120).out
    rows = re.findall(r"(?m)^ *([\d.]+)% +(\d+) .*(rare|frequent)", out)
    assert [row[1:] for row in rows] == [("99", "frequent"), ("1", "rare")]
    assert sum(float(row[0]) for row in rows) == pytest.approx(100, abs=0.1)
    assert re.search(r"Estimated total: \S+ ms in 100 calls", out)


def test_names_stay_text_in_csv(cli, tmp_path):
    names = ("=1+1", " @a", "a;=1+1", "a\x1b[2J", "12e3")
    (tmp_path / "list").write_text("name,m,n,k\n" + "".join(f'"{it}",8,8,8\n' for it in names))
    out = cli("run --dry-run --format csv --from", tmp_path / "list").out
    labels = [row["label"] for row in csv.DictReader(io.StringIO(out))]
    assert labels == ["'=1+1", "'@a", "a;'=1+1", "a\\x1b[2J", "'12e3"]
