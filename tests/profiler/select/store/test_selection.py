"""Which candidate is chosen, and when a stored result no longer counts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import ckprof
from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.host import HostCompiler
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.proposals import Limits, Proposer
from ckprof.registry.catalog.operations import operations
from ckprof.registry.errors import DeviceError, UnsupportedError
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.cli.support import EMULATOR, LINE
from tests.profiler.measure import flawed
from tests.profiler.measure.flawed import Flawed, pointwise
from tests.profiler.select.store.support import GPU, INSTANCES, PROBLEM, choose, run, stored


def changed_launches(monkeypatch, cost, **changes):
    whole = Flawed._plan

    def plan(self, *arguments):
        found = whole(self, *arguments)
        launches = tuple(each._replace(**changes) for each in found.launches)
        return found._replace(launches=launches) if self.cost == cost else found

    monkeypatch.setattr(Flawed, "_plan", plan)


def test_the_default_takes_the_stored_winner_and_actor_critic_does_not(worker):
    cost, source, said = choose()
    assert (cost, source, "test card has no trained model" in said) == (1, "cost_model", True)
    assert worker.trials == []
    run()
    assert [choose(rank=rank)[:2] for rank in (1, 2, 3)] == [(n, "store") for n in (2, 3, 1)]
    assert choose(algo="actor_critic")[:2] == (1, "cost_model")
    assert choose(pointwise(n=3))[1] == "cost_model"
    with pytest.raises(UnsupportedError, match="no rank 4 among 3"):
        choose(rank=4)


@pytest.mark.parametrize("algo", ["brute_force", "DEFAULT", "HIPTENSOR_ALGO_DEFAULT_PATIENT"])
def test_brute_force_measures_all_and_stores_its_winner(worker, algo):
    assert choose(algo=algo)[:2] == (2, "brute_force")
    assert len(worker.trials) == 3
    assert choose()[:2] == (2, "store")


def test_a_run_of_named_instances_makes_no_winner_but_may_beat_one(worker):
    run(instances=INSTANCES[2:], searched=False)
    assert choose()[:2] == (1, "cost_model")
    run(top=1)
    assert choose()[:2] == (3, "store")


def test_an_edited_header_makes_results_stale(worker, monkeypatch, tmp_path):
    (header := tmp_path / "flawed.hpp").write_text(flawed.HEADER.read_text() + "// a")
    monkeypatch.setattr(flawed, "HEADER", header)
    run()
    assert choose()[1] == "store"
    header.write_text(header.read_text()[:-1] + "b")
    _, source, said = choose()
    assert (source, "is stale" in said) == ("cost_model", True)


def test_another_compiler_or_device_makes_results_stale(worker, monkeypatch):
    run()
    card = GPU.target.card.model_copy(update={"compute_units": 14})
    part = replace(GPU, target=GPU.target.model_copy(update={"card": card}))
    assert choose(device=part)[1] == choose(device=replace(GPU, emulated=True))[1] == "cost_model"
    monkeypatch.setattr(HostCompiler, "identity", "another version")
    _, source, said = choose()
    assert (source, "another compiler" in said) == ("cost_model", True)


def test_a_stale_winner_has_no_rank_and_hides_no_valid_result(worker, monkeypatch):
    run()
    changed_launches(monkeypatch, cost=2, blocks=9)
    assert choose()[:2] == (3, "store")
    worker.outcomes[2] = 25.0
    run()
    assert choose()[:2] == (3, "store")


def test_a_winner_that_is_gone_or_ruled_out_yields_openly(worker, monkeypatch):
    run()
    cost, source, said = choose(instances=INSTANCES[::2])
    assert (cost, source, "is not on offer" in said) == (3, "store", True)
    changed_launches(monkeypatch, cost=2, deterministic=False)
    cost, source, said = choose(limits=Limits(deterministic=True))
    assert (cost, source, "varies from run to run" in said) == (3, "store", True)
    assert choose(limits=Limits(16))[0] == 2
    for algo in (None, "brute_force"):
        with pytest.raises(UnsupportedError, match="3 x needs more than 15 bytes"):
            choose(limits=Limits(15), algo=algo)


def test_hot_times_never_rank_against_cold_ones(worker):
    run(instances=INSTANCES[::2])
    worker.cold, worker.outcomes[1] = False, 1.0
    run()
    assert [choose(rank=rank)[:2] for rank in (1, 2, 3)] == [
        (3, "store"),
        (1, "store"),
        (2, "cost_model"),
    ]


def test_a_thorough_time_outranks_a_later_quick_one(worker):
    run()
    worker.outcomes[2] = 25.0
    run(quick=True)
    assert (choose()[0], worker.finals) == (2, 1)


def test_an_unchecked_time_wins_nothing(worker):
    run(verify=False)
    assert choose()[1] == "cost_model"


@pytest.mark.parametrize(("error", "chosen"), [(WrongError("nan"), 3), (DeviceError("lost"), 1)])
def test_a_later_pass_lifts_a_fault_but_not_a_wrong_answer(worker, error, chosen):
    worker.outcomes = {1: error, 2: 30.0, 3: 20.0}
    run()
    assert choose(algo="actor_critic")[0] == 2
    worker.outcomes[1] = 5.0
    run()
    assert choose()[0] == chosen


def test_a_check_moves_on_to_the_next_candidate_and_is_not_repeated(worker):
    worker.outcomes[1] = WrongError("nan")
    assert choose(check=True)[0] == choose(check=True)[0] == 2
    assert [cost for _, cost in worker.trials] == [1, 2, 2]  # A pass takes two problems.


def test_a_split_is_proposed_where_it_helps():
    assert Proposer(PROBLEM, GPU.target, Limits()).propose([Flawed(best_split=8)])[0].split_k == 8


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_proposals_come_close_to_the_best_estimate_of_a_full_sweep(operation):
    for target in (TARGETS["sm_90a"], TARGETS["gfx942"]):
        for problem in (operation.example, operation.example.shrink(10**8)):
            offered = ckprof.instances(operation.name, target.name, dtype=problem.dtype.name)
            offered = [each for each in offered if each.is_of_kind(problem)]
            [best, *_], _ = shortlist(problem, offered, target, Options())
            [first, *_] = Proposer(problem, target, Limits()).propose(offered)
            assert first.estimate_us <= 1.1 * best.estimate_us


def test_plans_are_cached_until_their_problem_has_new_results():
    [problem], [equal], device = ckprof.parse(LINE), ckprof.parse(LINE), "emu:gfx942"
    with ThreadPoolExecutor(4) as pool:
        [plan] = set(pool.map(lambda each: ckprof.select(each, device), [problem, equal] * 2))
    assert (plan.source, plan.checked, len(stored())) == ("cost_model", True, 1)
    assert ckprof.select(problem, device, workspace_limit=0) is not plan
    assert plan is ckprof.select(problem, device, check=True)
    ckprof.profile(problem, device, top=1)
    assert ckprof.select(problem, device).source == "store"


def test_the_command_explains_its_choice(cli):
    foreign = ckprof.instances(arch="sm_80", op=PROBLEM.op, dtype="fp16")[0].uid
    command = f"select {LINE} {EMULATOR} --rank 2 --workspace-limit 1MiB --why-not {foreign}"
    command += " --no-check"
    [record] = cli(command, "--json").records
    ranking, estimates = record["ranking"], [each["estimate_us"] for each in record["ranking"]]
    assert (record["uid"], record["source"]) == (ranking[1]["uid"], "cost_model")
    assert (estimates, record["time_us"]) == (sorted(estimates), None)
    assert all(each["reason"] for each in record["rejected"])
    status, out, err = cli(command)
    assert (status, f"{foreign} is out: " in out, "no trained model" in err) == (0, True, True)
    assert stored() == []


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--algo actor", 2, "unknown algo"),
        ("--workspace-limit 1MB", 2, "write bytes, KiB"),
        ("--rank 9999", 3, "no rank 9999"),
        ("--explian", 2, "did you mean --explain"),
    ],
)
def test_the_command_names_bad_input(cli, option, status, message):
    outcome = cli(f"select {LINE} {EMULATOR} {option}")
    assert (outcome.status, message in outcome.err) == (status, True)
