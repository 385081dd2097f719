"""By default, selection serves only binaries that have passed a check."""

import shutil
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import ckprof
from ckprof.profiler.measure import worker as workers
from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.runtime.process import Child, DeadlineError
from ckprof.profiler.select.selection import CheckError, select
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.errors import CkprofError, OutOfMemoryError
from tests.profiler.cli import support as small
from tests.profiler.measure.flawed import Flawed, pointwise
from tests.profiler.select.store.support import (
    EMULATOR,
    GPU,
    INSTANCES,
    PROBLEM,
    choose,
    run,
    stored,
)
from tests.profiler.select.store.test_selection import changed_launches
from tests.registry.catalog.extending.test_own_kernel import EXAMPLE, edit, python

# It has no `if __name__` guard. Each line of its output is one problem.
SCRIPT = """
import sys
import numpy as np, ckprof
for words in sys.argv[1:]:
    [problem] = ckprof.parse(f"gemm {words}")
    plan = ckprof.select(problem, "emu:gfx942")
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, problem.inputs[name].shape).astype("f2") for name in "ab")
    is_right = (plan(a=a, b=b)["c"] == a @ b).all()
    print(plan.instance.kernel == "few_rows", plan.checked, is_right)
"""


@pytest.fixture
def favourite(tmp_path):
    """A user's GEMM that claims to be the fastest."""
    folder = shutil.copytree(EXAMPLE / "few_rows", tmp_path / "few_rows")
    edit(folder / "model.py", "Target,\n", "Target,\n    Work,\n")
    work = "work=Work(instructions=1, round_trips=0)"
    edit(folder / "model.py", "config, blocks, threads)", f"config, blocks, threads, {work})")
    edit(folder / "few_rows.yaml", "  - {waves: 8, vector: 1}  # Any K.\n", "")
    edit(folder / "few_rows.yaml", "rows: [1, 4]", "rows: [4]")
    return folder


def served(folder, *problems):
    """For each problem, whether the user's kernel served it. Every answer must be right."""
    (script := folder.parent / "script.py").write_text(SCRIPT)
    done = python(script, *problems, CKPROF_INSTANCES=str(folder / "model.py"))
    lines = [line.split() for line in done.stdout.splitlines()]
    assert [line[1:] for line in lines] == [["True", "True"]] * len(problems), done.stderr
    return [line[0] == "True" for line in lines]


def test_a_kernel_that_forgets_to_refuse_a_layout_serves_only_the_one_that_it_knows(favourite):
    edit(favourite / "model.py", "== [(k, 1), (1, k), (n, 1)]", "!= []")
    sizes = "--m 3 --n 24 --k 64"
    # With one row of A, its stride does not matter. That pass must not vouch for three rows.
    others = ["--m 1 --n 24 --k 64 --stride-a 72", f"{sizes} --stride-a 72"]
    mine = served(favourite, sizes, f"{sizes} --layout mk_kn", *others, "--m 2 --n 40 --k 128")
    assert mine == [True, False, False, False, True]


def test_a_bug_in_a_tail_is_found_although_the_first_size_has_none(favourite):
    edit(favourite / "few_rows.hpp", "column < config.n;", "column < config.n / 4 * 4;")
    assert served(favourite, "--m 3 --n 24 --k 64", "--m 3 --n 21 --k 64") == [False, False]
    assert [each.status for each in stored() if "few_rows" in each.type_string] == ["wrong"]


def costs(worker):
    """Of the candidates that were checked. Each check has up to two trials."""
    return list(dict.fromkeys(cost for _, cost in worker.trials))


def test_a_verdict_serves_every_size_but_no_other_layout_or_device(worker):
    worker.outcomes[1] = WrongError("nan")
    plan = select(pointwise(n=40000), INSTANCES, GPU)
    assert (plan.instance.cost, plan.checked, costs(worker)) == (2, True, [1, 2])
    worker.trials.clear()
    plan = select(pointwise(n=9, k=16, input=(30,)), INSTANCES, GPU)
    assert (plan.instance.cost, plan.checked, worker.trials) == (2, True, [])
    for problem, device in ((pointwise(layout="GNHWC"), GPU), (PROBLEM, EMULATOR)):
        worker.trials.clear()
        assert select(problem, INSTANCES, device).checked
        assert costs(worker) == [1, 2]


def test_a_wrong_answer_in_a_run_withdraws_the_pass_at_every_size(worker):
    plan = select(PROBLEM, INSTANCES, GPU)
    worker.outcomes[1] = WrongError("a race")
    run(pointwise(n=50))
    assert (plan.checked, select(PROBLEM, INSTANCES, GPU).instance.cost) == (False, 2)


def test_a_changed_launch_is_checked_again(worker, monkeypatch):
    select(PROBLEM, INSTANCES, GPU)
    changed_launches(monkeypatch, cost=1, blocks=1)
    worker.outcomes[1] = WrongError("unwritten")
    assert select(pointwise(n=30), INSTANCES, GPU).instance.cost == 2


def test_only_a_named_instance_gets_another_try_after_a_timeout(worker):
    worker.outcomes[1] = DeadlineError("no answer")
    select(PROBLEM, INSTANCES, GPU)
    worker.outcomes[1] = 5.0
    assert select(pointwise(n=3), INSTANCES, GPU).instance.cost == 2
    assert select(pointwise(n=3), [], GPU, instance=INSTANCES[0]).checked
    assert select(pointwise(n=4), INSTANCES, GPU).instance.cost == 1


def test_a_compile_error_is_remembered_by_this_process_alone(worker):
    instances = [Flawed(entry="absent"), Flawed(cost=2)]
    assert select(PROBLEM, instances, GPU).instance.cost == 2
    assert [each.status for each in stored()] == ["ok"]
    assert "failed in an earlier run" in choose(instances=instances, check=True)[2]


def test_verdicts_are_remembered_when_the_store_cannot_be_written(worker, caplog):
    Store().path.mkdir()
    worker.outcomes[1] = WrongError("nan")
    assert select(PROBLEM, INSTANCES, GPU).instance.cost == 2
    worker.trials.clear()
    plan = select(pointwise(n=3), INSTANCES, GPU)
    assert (plan.instance.cost, plan.checked, worker.trials) == (2, True, [])
    assert sum("not being recorded" in text for text in caplog.messages) == 1


def test_nothing_runs_and_nothing_unchecked_is_served_during_a_capture(worker, monkeypatch):
    select(PROBLEM, INSTANCES, GPU)
    worker.trials.clear()
    cuda = SimpleNamespace(is_initialized=lambda: True, is_current_stream_capturing=lambda: True)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert select(pointwise(n=3), INSTANCES, GPU).checked
    other = pointwise(layout="GNHWC")
    for algo in (None, "brute_force"):
        with pytest.raises(CkprofError, match="once before the capture"):
            select(other, INSTANCES, GPU, algo=algo)
    assert not select(other, INSTANCES, GPU, check=False).checked
    assert worker.trials == []


def test_checks_share_one_process_which_ends_when_it_is_idle(monkeypatch):
    children = []
    monkeypatch.setattr(workers, "Child", lambda it: children.append(Child(it)) or children[-1])
    for cost in (1, 2, 3):
        monkeypatch.setattr(workers, "_KEPT_S", 0 if cost == 3 else 600)
        assert select(PROBLEM, [Flawed(cost=cost)], EMULATOR).checked
    [child] = children
    deadline_s = time.monotonic() + 60
    while child.alive and time.monotonic() < deadline_s:
        time.sleep(0.01)
    assert not child.alive


def test_a_card_without_room_for_a_worker_is_checked_in_the_callers_process(monkeypatch):
    def refuse(*arguments, deadline_s):
        raise OutOfMemoryError("cuDevicePrimaryCtxRetain failed with CUDA_ERROR_OUT_OF_MEMORY")

    child = SimpleNamespace(alive=True, call=refuse, close=lambda: None)
    monkeypatch.setattr(workers, "Child", lambda module: child)
    plan = select(PROBLEM, [Flawed(flaw="one_nan"), Flawed(cost=2)], GPU)
    assert (plan.instance, plan.checked) == (Flawed(cost=2), True)
    device, _ = workers._opened(GPU)
    assert not device._allocations


def test_a_candidate_that_only_runs_problems_too_large_for_the_card_is_passed_over(worker):
    problem, card = pointwise(n=10**6), replace(GPU, memory_bytes=2**28)
    plan = select(problem, [Flawed(least_batch=10**6), Flawed(cost=2)], card)
    assert (plan.instance.cost, plan.checked, costs(worker)) == (2, True, [2])


def test_when_every_candidate_fails_nothing_is_served(worker):
    worker.outcomes = dict.fromkeys((1, 2, 3), WrongError("nan"))
    for problem in (PROBLEM, pointwise(n=3)):
        with pytest.raises(CheckError, match="no instance passed"):
            select(problem, INSTANCES, GPU)


def test_the_commands_check_unless_they_are_told_not_to(worker, cli):
    def checked(*options):
        [record] = cli(f"select {small.LINE} {small.EMULATOR} --json", *options).records
        return record["checked"], len(stored())

    outcomes = [checked("--no-check"), checked(), checked("--check")]
    assert outcomes == [(False, 0), (True, 1), (True, 1)]


def test_the_command_says_when_the_emulator_could_check_only_the_source(worker, cli):
    layer = "grouped_conv_fwd --n 8 --k 256 --c 256 --filter 3 --input 256x256 --left-pads 1"
    for _ in range(2):
        [record] = cli(f"select {layer} {small.EMULATOR} --json").records
        assert not record["checked"]
        assert any("only its source was checked" in note for note in record["notes"])
    [check] = stored()
    assert problem_from(check.op, check.checked_problem or check.problem).flop < 10**9


@pytest.mark.gpu
def test_a_plan_is_checked_while_a_model_fills_the_card(gpu):
    torch = pytest.importorskip("torch")
    [warm], [problem] = map(
        ckprof.parse, ("gemm --m 8 --n 8 --k 8", "gemm --m 8192 --n 8192 --k 8192")
    )
    ckprof.select(warm, gpu.spec, check=False)
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info()
    model = torch.empty(free_bytes - 128 * 2**20, dtype=torch.uint8, device="cuda")
    try:
        assert ckprof.select(problem, gpu.spec).checked
    finally:
        del model
        torch.cuda.empty_cache()
