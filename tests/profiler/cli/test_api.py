import subprocess
import sys

import numpy as np
import pytest

import ckprof
from tests.profiler.cli.support import LINE


def test_importing_ckprof_loads_no_dependency():
    script = "import sys, ckprof; print(*{'numpy', 'pydantic', 'rich', 'yaml'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []


def test_profile(uid):
    [problem] = ckprof.parse(LINE)
    report = ckprof.profile(problem, "emu:gfx942", instance=uid, split_k=1)
    assert report.results == (report.best,)
    assert (report.best.uid, report.best.status, report.best.time_us) == (uid, "ok", None)


@pytest.mark.parametrize("by_name", [False, True])
def test_select_gives_a_plan_that_computes_the_gradient(uid, by_name):
    [problem] = ckprof.parse(LINE)
    plan = ckprof.select(problem, device="emu:gfx942", instance=uid if by_name else None)
    random = np.random.default_rng(1)
    inputs = {
        name: random.integers(-3, 4, tensor.shape).astype(tensor.dtype)
        for name, tensor in problem.inputs.items()
    }
    assert ckprof.select(problem, device="emu:gfx942", instance=uid if by_name else None) is plan
    np.testing.assert_array_equal(plan(**inputs)["dx"], problem.reference(inputs)["dx"])


def test_a_list_of_problems_is_refused_by_name():
    with pytest.raises(ckprof.InputError, match="found list"):
        ckprof.profile(ckprof.parse(LINE))
