"""What a release stored opens whole in every later one, and what a later one stored is kept."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import pytest

import ckprof
from ckprof.profiler.select.learning.ranker import Ranker, own_models, ranker_for, ranker_in
from ckprof.profiler.select.selection import Selector
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.races import Races
from ckprof.profiler.select.store.records import Hardware, fields_of, problem_from
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.model import AddedLater
from tests.profiler.select.store.freeze import TIMING, probe
from tests.profiler.select.store.support import GPU, PROBLEM, choose, run, stored
from tests.profiler.select.store.test_store import newer

RELEASES = sorted(Path(__file__).with_name("released").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def objects(text):
    return list(map(json.loads, text.splitlines()))


def model_of(release):
    [path] = (release / "models").iterdir()
    return path, json.loads(path.read_text())["op"]


@each_release
@pytest.mark.parametrize("name", ["store.sqlite", "export.jsonl"])
def test_every_released_record_is_found_and_exported_whole(cli, release, name):
    if name == "store.sqlite":
        shutil.copy(release / name, Store().path)
        assert Races().timings("sample") == [TIMING]
    else:
        assert cli("store merge", release / name).status == 0
    written = objects((release / "export.jsonl").read_text())
    for record in written:
        record["environment"]["host"] = ""
    assert objects(cli("store export -").out) == written
    assert len(stored()) == len(written) > 10
    for record in stored():
        # If this fails, a problem has a new field that is not marked AddedLater.
        problem, hardware = problem_from(record.op, record.problem), record.environment.hardware
        assert record.recorded_us in [it.recorded_us for it in Store().about(problem, hardware)]
        assert hardware.name == Hardware.of(GPU).name
    assert cli("store merge", release / "export.jsonl").out.endswith("of which 0 new.\n")


@each_release
def test_a_released_model_predicts_as_it_did(release):
    _, op = model_of(release)
    ranker = ranker_in(release / "models", "test card", op)
    for name, predictions in json.loads((release / "predictions.json").read_text()).items():
        assert probe(getattr(ranker, name)) == pytest.approx(predictions)
        assert len(set(predictions)) > 1


def test_a_later_field_of_a_problem_changes_no_key_at_its_default():
    class Later(type(PROBLEM)):
        sparse: Annotated[bool, AddedLater] = False

    assert fields_of(Later(**dict(PROBLEM))) == fields_of(PROBLEM)
    assert fields_of(Later(**dict(PROBLEM), sparse=True)) == {**fields_of(PROBLEM), "sparse": True}


@pytest.mark.parametrize(
    "changes",
    [
        {'"op":"grouped_conv_bwd_data"': '"op":"fft"'},
        {'"problem":{': '"problem":{"sparse":true,'},
        {
            '"layout":"NHWGC"': '"layout":"NCHW8"',
            f'"ckprof":"{ckprof.__version__}"': '"ckprof":"99"',
        },
        {'"arch":"sm_80"': '"arch":"sm_999"'},
        {
            '"format":1': '"format":1,"joules":[1.5]',
            '"environment":{': '"environment":{"driver":"x",',
            '"hardware":{': '"hardware":{"slices":2,',
            '"card":{': '"card":{"features":null,',
        },
    ],
)
def test_records_of_a_later_release_are_kept_whole_and_stop_nothing(worker, cli, tmp_path, changes):
    run()
    text = cli("store export -").out  # Its kernel is unknown to the catalog as well.
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    Store().path.unlink()
    (later := tmp_path / "later.jsonl").write_text(text)
    assert cli("store merge", later) == (0, "Merged 4 records, of which 4 new.\n", "")
    assert objects(cli("store export -").out) == objects(text)
    assert choose()[:2] == ((2, "store") if "joules" in text else (1, "cost_model"))
    assert "left out 1 problem" in cli("train", columns=200).err


def test_no_race_is_written_into_a_newer_store():
    Races().add_timings("first", [TIMING])
    assert Races().timings("first") == [TIMING]
    newer(path := Store().path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match="has format 2"):
        Races().add_timings("second", [TIMING])
    assert path.read_bytes() == before


def test_a_model_s_later_keys_are_taken_and_a_later_format_is_left_alone():
    path, op = model_of(RELEASES[-1])
    model, device = Ranker.model_validate_json(path.read_text()), Hardware.of(GPU).name
    own = (model := model.model_copy(update={"device": device})).save(own_models())
    own.write_text(own.read_text().replace('"format":1', '"format":1,"judge":{}'))
    assert ranker_for(Hardware.of(GPU), op).critic == model.critic

    own.write_text(later := '{"format":2,"network":[]}')
    selector = Selector(operation_named(op).example, ckprof.instances(op, "sm_80"), GPU)
    [choice], _ = selector.choose(check=False)
    assert (choice.source, "has format 2" in selector.warnings[0]) == ("cost_model", True)
    with pytest.raises(InputError, match="upgrade ckprof"):
        model.save(own_models())
    assert own.read_text() == later
