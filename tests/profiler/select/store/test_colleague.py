"""A record's type string is enough to use its instance where nothing declares it."""

import json

import pytest

import ckprof
from ckprof.profiler.select.store.database import Store
from tests.profiler.cli.support import EMULATOR

PROBLEM = "gemm --dtype fp16 --m 64 --n 64 --k 64"


@pytest.fixture
def theirs(worker, cli, tmp_path):
    """A merged winner from a colleague's own family, and that family's file."""
    worker.emulated = True
    [usual] = cli(f"select {PROBLEM} {EMULATOR} --json").records
    fields = ckprof.lookup(usual["uid"]).fields
    family = {"op": "gemm", "kernel": ckprof.lookup(usual["uid"]).kernel, "targets": ["gfx942"]}
    family["rows"] = [{**fields, "a_pad": fields["a_pad"] + 8}]
    (path := tmp_path / "mine.yaml").write_text(json.dumps(family))
    assert cli(f"run {PROBLEM} {EMULATOR} --top 3 --json --instances", path).status == 0
    declared = {each.uid for each in ckprof.instances("gemm")}
    records = list(map(json.loads, Store().lines()))
    [mine] = [each for each in records if each["uid"] not in declared]
    mine["estimate_us"] /= 2
    Store().path.unlink()
    (export := tmp_path / "tuned.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert cli("store merge", export).status == 0
    return mine, family


def test_a_merged_winner_is_shown_selected_and_exported(theirs, cli, tmp_path):
    mine, _ = theirs
    uid = mine["uid"]
    assert (
        ckprof.lookup(uid).type_string == ckprof.lookup(uid[:9]).type_string == mine["type_string"]
    )
    assert cli(f"show {uid} --json").records[0]["type_string"] == mine["type_string"]
    [chosen] = cli(f"select {PROBLEM} {EMULATOR} --json --why-not {uid}").records
    assert (chosen["uid"], chosen["source"]) == (uid, "store")
    [problem] = ckprof.parse(PROBLEM)
    assert ckprof.select(problem, "emu:gfx942").uid == uid
    assert ckprof.select(problem, "emu:gfx942", instance=uid).uid == uid
    assert cli(f"export {PROBLEM} {EMULATOR} --out", tmp_path / "out").status == 0
    assert uid in (tmp_path / "out" / "manifest.json").read_text()
    assert cli(f"run {PROBLEM} {EMULATOR} --json --instance {uid}").records[0]["best"] == uid


def test_a_winner_that_is_retired_here_is_not_selected(theirs, cli, tmp_path):
    mine, family = theirs
    (path := tmp_path / "retired.yaml").write_text(json.dumps({**family, "retired": True}))
    [chosen] = cli(f"select {PROBLEM} {EMULATOR} --json --instances", path).records
    assert chosen["uid"] != mine["uid"]
    assert any("it is retired" in note for note in chosen["notes"])
