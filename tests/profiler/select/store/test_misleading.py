"""Stored results that are partial, stale or wrongly dated must not lead selection astray."""

import json
import platform

import pytest

from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.runtime.process import DeadlineError
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.exchange import merge
from tests.profiler.cli.support import EMULATOR
from tests.profiler.select.store.support import INSTANCES, choose, run, stored

DAY_US = 86_400 * 10**6


def taken_away():
    """The records as an export has them. The store is then empty."""
    records = list(map(json.loads, Store().lines()))
    Store().path.unlink()
    return records


def merged(records, days=0, **changes):
    lines = [
        json.dumps({**each, "recorded_us": each["recorded_us"] + days * DAY_US, **changes})
        for each in records
    ]
    assert merge(Store(), lines, "theirs").new == len(records)


def test_a_run_at_a_fixed_split_k_does_not_displace_a_better_split(worker, cli):
    layer = "grouped_conv_bwd_weight --n 256 --k 64 --c 64 --filter 3 --input 56x56 --left-pads 1"
    line = "grouped_conv_bwd_weight 1 2 1 1 0 1 2 1 256 64 64 3 3 56 56 1 1 1 1 1 1 1 1 4"

    def chosen():
        [record] = cli(f"select {layer} {EMULATOR} --json").records
        return record["uid"], record["split_k"], record["estimate_us"]

    worker.emulated = True
    before = chosen()
    assert cli(f"run {line} {EMULATOR} --top 1 --json").status == 0
    assert any(each.split_k == 4 and each.status == "ok" for each in stored())
    assert chosen() == before


def test_a_search_that_missed_the_favourite_ranks_behind_it_until_it_is_tried(worker):
    run(instances=INSTANCES[1:])
    assert [choose(rank=rank)[:2] for rank in (1, 2)] == [(1, "cost_model"), (2, "store")]
    assert "did not try" in choose()[2]
    assert choose(check=True)[0] == choose()[0] == 1  # A check measures no time.
    run(top=1)
    assert choose()[:2] == (2, "store")


def test_a_search_need_not_have_tried_a_favourite_that_failed(worker):
    worker.outcomes[1] = WrongError("nan")
    run()
    assert choose()[:2] == (2, "store")


@pytest.mark.parametrize("cold", [True, False])
def test_a_later_stale_record_with_a_better_time_changes_no_rank(worker, cold):
    worker.cold = cold
    run()
    slowest = next(each for each in stored() if each.time_us == 30)
    changes = {"compile_key": "0" * 32, "time_us": 5.0, "cold": True, "run": "later"}
    Store().add([slowest.model_copy(update={**changes, "recorded_us": 2 * slowest.recorded_us})])
    assert [choose(rank=rank)[:2] for rank in (1, 2, 3)] == [(n, "store") for n in (2, 3, 1)]


@pytest.mark.parametrize("merge_first", [True, False])
@pytest.mark.parametrize(
    ("theirs", "ours", "cost"), [(DeadlineError("slow"), 10.0, 2), (10.0, DeadlineError("slow"), 3)]
)
def test_a_merged_record_dated_ahead_hides_nothing(worker, theirs, ours, cost, merge_first):
    worker.outcomes[2] = theirs
    run()
    records, worker.outcomes[2] = taken_away(), ours
    steps = [lambda: merged(records, days=1), run]
    for step in steps if merge_first else reversed(steps):
        step()
    assert choose()[:2] == (cost, "store")
    # An export keeps that order, since whoever reads it goes by the order of its lines.
    assert taken_away()[0]["run"] == records[0]["run"]


def test_a_clock_that_is_set_back_hides_no_pass(worker, monkeypatch):
    worker.outcomes[2] = DeadlineError("slow")
    run()
    worker.outcomes[2] = 10.0
    monkeypatch.setattr("time.time_ns", iter(range(10**9, 10**12, 1000)).__next__)
    run()
    assert choose()[:2] == (2, "store")


def test_an_older_checker_gave_no_verdict(worker):
    worker.outcomes[1] = WrongError("dx is -5.2e-06, expected 0 exactly")
    run()
    released = [
        {
            key: value
            for key, value in each.items()
            if not key.startswith("check") or key == "checked_problem"
        }
        for each in taken_away()
    ]
    merged(released)
    worker.outcomes[1], worker.trials = 30.0, []
    assert choose()[:2] == (1, "cost_model")
    assert choose(instances=INSTANCES[1:], check=True)[0] == 2
    assert worker.trials


def test_no_record_names_the_host(worker, cli, monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "gpu-node-17")
    run()
    [record, *_] = stored()
    named = record.environment.model_copy(update={"host": 'gpu-node-17 "old"'})
    Store().add([record.model_copy(update={"run": "earlier", "environment": named})])
    out = cli("store export -").out
    assert len(list(map(json.loads, out.splitlines()))) == 5
    assert "gpu-node-17" not in out
