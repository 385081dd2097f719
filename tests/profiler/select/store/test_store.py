"""What a run records, many writers, broken stores, and exports."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.store import database
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.records import problem_from, problem_key
from ckprof.registry.catalog.operations import operations
from tests.profiler.measure.flawed import Flawed, pointwise
from tests.profiler.select.store.support import EMULATOR, GPU, PROBLEM, choose, run, stored

WRITER = """
import sys
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import Record
sample = Record.model_validate_json(sys.argv[1])
for number in range(int(sys.argv[3])):
    Store().add([sample.model_copy(update={"run": f"{sys.argv[2]} {number}"})])
    print(number, flush=True)
"""


def test_a_run_records_each_verdict_with_its_key_and_environment(worker):
    worker.outcomes[3] = WrongError("dx[0] is nan")
    results = {result.uid: result for result in run().results}
    records = stored()
    assert sorted((each.status, each.time_us, each.thorough) for each in records) == [
        ("ok", 10, False),
        ("ok", 10, True),
        ("ok", 30, False),
        ("wrong", None, False),
    ]
    for record in records:
        assert record.compile_key == results[record.uid].compile_key
        assert record.environment.hardware.target == GPU.target
        assert problem_from(record.op, record.problem) == PROBLEM


def test_a_verdict_is_stored_before_the_next_candidate_starts(worker):
    counts = []
    worker.after_trial = lambda: counts.append(len(stored()))
    run()
    assert counts == [0, 1, 2]


def test_a_plan_is_checked_only_by_a_pass_of_its_own_binaries_on_its_own_device():
    large, instance = pointwise(n=4000), Flawed()
    plan = Plan(large, instance, EMULATOR)
    report = run(large, [instance], EMULATOR, shrink=True)
    [record] = stored()
    assert problem_from(record.op, record.checked_problem) == report.checked_problem != large
    assert (record.time_us, plan.checked) == (None, True)
    assert choose(large, [instance], EMULATOR)[1] == "store"

    plan = Plan(PROBLEM, instance, EMULATOR)
    run(PROBLEM, [instance], EMULATOR, verify=False)
    assert not plan.checked
    run(PROBLEM, [instance], EMULATOR)
    assert plan.checked
    assert not Plan(PROBLEM, instance, GPU).checked


def test_every_operation_s_problems_survive_the_store():
    for operation in operations():
        fields = json.loads(operation.example.model_dump_json())
        assert problem_from(operation.name, fields) == operation.example


def test_problems_that_differ_in_one_field_have_their_own_keys():
    changes = [{}, {"layout": "GNHWC"}, {"right_pads": (1,)}, {"dilations": (2,)}, {"n": 3}]
    problems = [pointwise(**change).model_dump(mode="json") for change in changes]
    assert len({problem_key(PROBLEM.op, fields) for fields in problems}) == len(changes)


def test_writers_share_an_empty_store_and_a_kill_loses_nothing_finished(worker):
    run(instances=[Flawed()], time=False)
    [line] = Store().lines()
    Store().path.unlink()
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, line, str(name), count], stdout=-1)
        for name, count in enumerate(["1000000"] * 2 + ["20"] * 4)
    ]
    said = [writer.stdout.readline() + writer.stdout.readline() for writer in writers[:2]]
    for writer in writers[:2]:
        writer.kill()
    finished = {
        f"{name} {int(number)}"
        for name, (writer, early) in enumerate(zip(writers, said + [b""] * 4, strict=True))
        for number in (early + writer.stdout.read()).split()
    }
    assert [writer.wait() for writer in writers] == [-9] * 2 + [0] * 4
    runs = {record.run for record in stored()}
    assert finished <= runs
    assert len(runs - finished) <= 2


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")


def locked(path):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("BEGIN EXCLUSIVE")
    return connection


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "has format 2"),
        (locked, "database is locked"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "malformed"),
        (lambda path: path.write_text("no database " * 99), "not a database"),
    ],
)
def test_a_spoilt_store_is_named_and_left_alone(worker, monkeypatch, caplog, spoil, message):
    monkeypatch.setattr(database, "LOCK_WAIT_S", 0.01)
    run()
    holder = spoil(path := Store().path)
    before = path.stat().st_mtime_ns, path.stat().st_size
    assert run().best.time_us == 10
    assert [message in text for text in caplog.messages] == [True]
    cost, source, said = choose()
    assert (cost, source, message in said) == (1, "cost_model", True)
    assert (path.stat().st_mtime_ns, path.stat().st_size) == before
    del holder


def test_a_full_disk_keeps_what_was_stored(worker, monkeypatch):
    run()
    records, connect = stored(), sqlite3.connect

    def cramped(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    monkeypatch.setattr(sqlite3, "connect", cramped)
    with pytest.raises(StoreError, match="disk is full"):
        Store().add(records[0].model_copy(update={"run": str(n)}) for n in range(50))
    assert stored() == records


@pytest.fixture
def exported(worker, cli, tmp_path):
    """A file with four records, and an empty store."""
    run()
    assert cli("store export", tmp_path / "a.jsonl").status == 0
    Store().path.unlink()
    return tmp_path / "a.jsonl"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tuning_on_one_machine_serves_another(cli, exported, encoding):
    text = exported.read_text()
    resaved = [json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines()]
    exported.write_bytes("\r\n\r\n".join(resaved).encode(encoding))
    assert cli("store merge", exported) == (0, "Merged 4 records, of which 4 new.\n", "")
    assert choose()[:2] == (2, "store")
    exported.write_text(text)
    assert cli("store merge", exported).out == "Merged 4 records, of which 0 new.\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":2', "has format 2"),
        ('"format":1,', "", "not a record"),
        ('"emulated":false', '"emulated":true', "the emulator measures no times"),
        ('"time_us":30.0', '"time_us":0', "greater than 0"),
        ('"time_us":30.0', '"time_us":NaN', "finite"),
        ('"status":"ok"', '"status":"wrong"', "the status is wrong"),
        ('"layout":"NHWGC"', '"layout":"nhwgc"', "layout is 'nhwgc'"),
        ("cost=1", "cost=9", "uid is not that of type_string"),
        ('"split_k":1', '"split_k":"1"', "split_k is '1'"),
        ('"checker":2}\n', "\n", "not one whole line of JSON"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_merged(cli, exported, old, new, message):
    exported.write_text(exported.read_text().replace(old, new, 1))
    status, out, err = cli("store merge", exported, columns=200)
    assert (status, out) == (2, "Merged 3 records, of which 3 new.\n")
    assert "a.jsonl, line 1: " in err
    assert message in err


def test_a_failed_export_leaves_the_file_and_the_store(cli, exported):
    cli("store merge", exported)
    before = exported.read_text()
    assert "is the store itself" in cli("store export", Store().path).err
    newer(Store().path)
    assert cli("store export", exported).status == 1
    assert exported.read_text() == before


def test_an_empty_store_replaces_no_export(cli, tmp_path):
    (path := tmp_path / "tuned.jsonl").write_text("a day's tuning")
    outcome = cli("store export", path)
    assert (outcome.status, path.read_text()) == (2, "a day's tuning")
    assert "did you mean merge?" in outcome.err
