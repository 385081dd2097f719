"""No command replaces a file that is not its own, and none sends the user's folders round."""

# ruff: noqa: F811 - the tests name fixtures that are imported.

import json
import os
import stat

import pytest

from ckprof.profiler.runtime.compilers.host import HostCompiler
from ckprof.profiler.select.learning.ranker import SHIPPED_MODELS, Ranker, own_models
from ckprof.profiler.select.store.database import Store
from ckprof.registry.errors import CompileError
from tests.profiler.cli.support import EMULATOR, LINE
from tests.profiler.io.review import support as review
from tests.profiler.select.store.conftest import own_home, worker  # noqa: F401
from tests.profiler.select.store.support import INSTANCES, run, stored

MINE = "a day's work\n"
PRIVATE = "/home/ada/secret project/mine.hpp:3:1: error: unknown type name"
PUBLIC = "mine.hpp:3:1: error: unknown type name"


@pytest.fixture(params=["store export", "report", "selftest", "compile"])
def writer(request, uid, tmp_path):
    """The words of a command, and a file that it writes."""
    path = tmp_path / "gfx942" / f"{uid}.cpp"
    path.parent.mkdir()
    if request.param == "store export":
        request.getfixturevalue("worker")
        run()
        return ["store export", path], path
    if request.param == "report":
        runs = review.saved(tmp_path / "runs", [review.run(review.result("fast", 200.0))])
        return ["report", runs, "--out", path], path
    if request.param == "selftest":
        return [f"selftest {EMULATOR} --instance {uid} --out", path], path
    return [f"compile {LINE} --arch gfx942 --instance {uid} --out", tmp_path], path


def test_only_a_commands_own_output_is_replaced_without_force(cli, writer):
    words, path = writer
    path.write_text(MINE)
    path.chmod(0o600)
    refused = cli(*words)
    assert (refused.status, refused.out, path.read_text()) == (2, "", MINE)
    assert "--force" in refused.err
    assert list(path.parent.iterdir()) == [path]

    assert cli(*words, "--force").status == 0
    assert (path.read_text() != MINE, stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)
    assert cli(*words).status == 0


def test_a_store_export_is_replaced_only_by_one_with_all_its_records(cli, worker, tmp_path):
    run(instances=INSTANCES[:1])
    path = tmp_path / "tuned.jsonl"
    assert cli("store export", path).status == 0
    Store().path.unlink()
    run(instances=INSTANCES[1:2])
    before, refused = path.read_text(), cli("store export", path)
    assert (refused.status, path.read_text()) == (2, before)
    assert "that the store lacks; did you mean merge?" in refused.err
    path.write_bytes(before.replace("\n", "\r\n\r\n").encode("utf-16"))
    assert [cli(f"store {action}", path).status for action in ("merge", "export")] == [0, 0]
    uids = {json.loads(line)["uid"] for line in path.read_text().splitlines()}
    assert uids == {each.uid for each in INSTANCES[:2]}


def test_an_interrupted_selftest_leaves_no_file(cli, uid, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("ckprof.profiler.cli.selftest._run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cli(f"selftest {EMULATOR} --instance {uid} --out", tmp_path / "report.json")
    assert not (tmp_path / "report.json").exists()


def test_a_file_that_appears_during_the_work_is_not_replaced(cli, tmp_path, monkeypatch):
    runs = review.saved(tmp_path / "runs", [review.run(review.result("fast", 200.0))])
    page = tmp_path / "page.html"
    monkeypatch.setattr(
        "ckprof.profiler.cli.report.page_of", lambda *_: page.write_text(MINE) and "a page"
    )
    assert (cli("report", runs, "--out", page).status, page.read_text()) == (2, MINE)


@pytest.mark.parametrize("is_ranker", [True, False], ids=["a colleague's", "another file"])
def test_train_keeps_a_ranker_that_it_could_not_fit_again(cli, worker, monkeypatch, is_ranker):
    training = pytest.importorskip("ckprof.profiler.select.learning.training")
    run()
    [record, *_] = stored()
    shipped = Ranker.model_validate_json(min(SHIPPED_MODELS.glob("*.json")).read_text())
    theirs = shipped.model_copy(
        update={"device": record.environment.hardware.name, "op": record.op}
    )
    path = theirs.save(own_models())
    if not is_ranker:
        path.write_text(MINE)
    shares = {"actor_critic": training.Shares.of([1.0]), "cost_model": training.Shares.of([0.5])}
    outcome = training.Outcome(theirs.model_copy(update={"problems": 1}), 2, shares)
    monkeypatch.setattr(training, "require_lightgbm", lambda: None)
    monkeypatch.setattr(training, "train", lambda *_: outcome)
    monkeypatch.setattr("ckprof.profiler.select.learning.samples.stored_samples", lambda *_: [None])

    before, refused = path.read_text(), cli("train --json")
    assert (refused.status, "--force" in refused.err, path.read_text()) == (2, True, before)
    umask = os.umask(0)
    try:
        assert cli("train --json --force").status == 0
    finally:
        os.umask(umask)
    assert (json.loads(path.read_text())["problems"], path.stat().st_mode & stat.S_IWOTH) == (1, 0)
    assert cli("train --json").status == 0


def test_results_that_are_sent_round_name_no_folder(cli, uid, tmp_path, monkeypatch):
    def fail(self, source):
        raise CompileError(PRIVATE)

    monkeypatch.setattr(HostCompiler, "flags", (*HostCompiler.flags, "-DNOT_IN_THE_CACHE"))
    monkeypatch.setattr(HostCompiler, "compile", fail)
    report = tmp_path / "selftest.json"
    cli(f"selftest {EMULATOR} --instance {uid} --out", report)
    old_run = review.run(review.result("bad", status="compile_error", reason=PRIVATE))
    texts = [
        report.read_text(),
        cli(f"run {LINE} {EMULATOR} --instance {uid} --json").out,
        cli(f"run {LINE} {EMULATOR} --instance {uid} --format csv").out,
        cli("store export -").out,
        cli("report --out -", review.saved(tmp_path / "runs", [old_run])).out,
    ]
    assert [(PUBLIC in text, "ada/" in text, "secret" in text) for text in texts] == [
        (True, False, False)
    ] * len(texts)


@pytest.mark.parametrize(
    ("message", "shared"),
    [
        ("cannot copy /a/b.h to '/c/d e/f.h'", "cannot copy b.h to 'f.h'"),
        ("clang -I/srv/ada/kernels /home/ada", "clang -Ikernels ~"),
        ("cannot write in /home/ada: full", "cannot write in ~: full"),
        ("K/G is 3, at 5 GB/s; see tile/view.hpp /* a/b */ m / n / k", None),
    ],
)
def test_only_folders_are_taken_out_of_a_message(message, shared, monkeypatch):
    from ckprof.profiler.io.reports.paths import without_folders

    monkeypatch.setenv("HOME", "/home/ada")
    assert without_folders(message) == (shared or message)


@pytest.mark.parametrize("clock_us", [10**9, -(10**9)], ids=["right clock", "slow clock"])
def test_compare_does_not_rank_an_exports_results_from_before_a_change(
    cli, worker, tmp_path, clock_us
):
    """The kernel became five times slower, and only one of its instances was tried again."""
    run()
    before, after = tmp_path / "before.jsonl", tmp_path / "after.jsonl"
    assert cli("store export", before).status == 0
    first = next(record for record in stored() if record.uid == INSTANCES[0].uid)
    later = {"run": "later", "recorded_us": first.recorded_us + clock_us, "compile_key": "changed"}
    Store().add([first.model_copy(update={**later, "time_us": 150.0})])
    assert cli("store export", after).status == 0
    [change] = cli("compare --json", before, after).records
    assert (change["verdict"], change["old"]["time_us"], change["new"]["time_us"]) == (
        "slower",
        10,
        150,
    )
