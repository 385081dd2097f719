"""The kernel of examples/own_kernel, as a user would bring it. Each command has its own process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ckprof import extend
from ckprof.registry.catalog.operations import operations

ROOT = Path(__file__).parents[4]
EXAMPLE = ROOT / "examples" / "own_kernel"
PROBLEM = ("gemm", "--m", "3", "--n", "21", "--k", "520")
ONLY = ("--instance", "*.few_rows<*vector=8*")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE / "few_rows", tmp_path / "my kernels" / "few_rows")


def python(*arguments, **variables):
    paths = [str(ROOT), *filter(None, [variables.pop("path", ""), os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def ckprof(folder, *arguments, **variables):
    return python("-m", "ckprof", *arguments, "--instances", folder / "model.py", **variables)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def statuses(done):
    return sorted(result["status"] for result in json.loads(done.stdout)["results"])


def test_it_is_checked_and_an_edit_is_checked_again(folder):
    command = ("run", *PROBLEM, *ONLY, "--device", "emu:gfx1100", "--json")
    done = ckprof(folder, *command)
    assert (done.returncode, statuses(done)) == (0, ["ok", "unsupported"])
    edit(folder / "few_rows.hpp", "k < config.k;", "k < config.k - 8;")
    done = ckprof(folder, *command)
    assert (done.returncode, statuses(done)) == (1, ["unsupported", "wrong"])


SCRIPT = """
import numpy as np, ckprof
[problem] = ckprof.parse("gemm --m 1 --n 5 --k 7")
[mine] = [one for one in ckprof.instances("gemm", "gfx942", dtype="fp16")
          if one.kernel == "few_rows" and (one.rows, one.vector) == (1, 1)]
assert ckprof.lookup(mine.uid) == ckprof.lookup(mine.type_string) == mine
a, b = (np.arange(n, dtype=np.float16).reshape(-1, 7) for n in (7, 35))
plan = ckprof.select(problem, "emu:gfx942", instance=mine.uid, check=True)
assert (plan(a=a, b=b.T)["c"] == a @ b.T).all()
print(mine.uid, plan._executable.binaries[0].key)
"""


def test_an_entry_point_and_a_file_give_the_same_kernel(folder):
    record = folder.parent / "few_rows-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: few-rows\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[ckprof.kernels]\nfew_rows = few_rows.model\n")
    installed = python("-c", SCRIPT, path=str(folder.parent))
    named = python("-c", SCRIPT, CKPROF_INSTANCES=str(EXAMPLE / "few_rows" / "model.py"))
    assert installed.stdout == named.stdout != "", installed.stderr + named.stderr


def test_a_kernel_that_subclasses_plain_kernel_is_the_same_kernel(folder):
    command = ("compile", *PROBLEM, *ONLY, "--arch", "gfx942", "--json")
    typed = ckprof(folder, *command)
    edit(folder / "model.py", "Kernel[GemmProblem]", "Kernel")
    assert ckprof(folder, *command).stdout == typed.stdout
    assert '"status": "ok"' in typed.stdout


def test_the_exported_problems_are_those_of_the_operations():
    exported = {getattr(extend, name) for name in extend.__all__} - {extend.Problem}
    problems = {it for it in exported if isinstance(it, type) and issubclass(it, extend.Problem)}
    assert extend.GemmProblem in problems
    assert problems <= {operation.problem for operation in operations()}


def test_a_folder_alone_runs_no_code(folder):
    (folder / "model.py").write_text("raise SystemExit(9)")
    done = python("-m", "ckprof", "check", folder)
    assert done.returncode == 2
    assert "give its .py file" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('kernel = "few_rows"', 'kernel = "tiled"', "gemm has a kernel tiled already"),
        ('op = "gemm"', 'op = "gem"', "unknown operation 'gem'"),
        ("def launches", "def launch", "FewRows lacks launches"),
        ("_MOST_ROWS = 8", "_MOST_ROWS = 2", "rows is 4, but must be less than or equal to 2"),
        ("_MOST_ROWS = 8", "_MOST_ROWS = (", "SyntaxError"),
    ],
)
def test_a_mistake_in_the_model_is_named(folder, old, new, message):
    edit(folder / "model.py", old, new)
    done = ckprof(folder, "list", "gemm", "--arch", "gfx942")
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.gpu
def test_it_is_timed_and_can_be_selected(folder, gpu, tmp_path):
    problem = ("gemm", "--m", "1", "--n", "4096", "--k", "4096", "--device", gpu.spec, "--json")
    home = {"CKPROF_HOME": str(tmp_path / "home")}
    report = json.loads(ckprof(folder, "run", *problem, **home).stdout)
    mine = [it for it in report["results"] if ".few_rows<" in it["type_string"]]
    assert [it["status"] for it in mine if it["time_us"]] == ["ok"] * 4
    chosen = json.loads(ckprof(folder, "select", *problem, **home).stdout)
    assert (chosen["uid"], chosen["source"]) == (report["best"], "store")
