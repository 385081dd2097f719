"""Every `ckprof` command of the README and the manual, page by page, in a user's folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.profiler.cli.test_docs import DOCS, ROOT, example

# tests/profiler/io/review/test_manual.py runs these, and reads what they write.
ELSEWHERE = ("profiling.md",)
# It needs times, which only a GPU gives.
NEEDS_TIMES = ["train"]


def commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["ckprof"] and words[1:] != NEEDS_TIMES]


PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
PAGES = [page for page in PAGES if commands(page) and page.name not in ELSEWHERE]
RUNS = [words for page in PAGES for words in commands(page) if words[0] == "run"]
# The others are read, and must find an instance.
EMULATED = sample([words for words in RUNS if "--from" not in words], 6)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("benchmarks", "examples"):
        Path(name).symlink_to(ROOT / name)
    Path("layers.txt").write_text("# ResNeXt-50 conv2\ngemm --m 24 --n 16 --k 40\n")
    shutil.copy(
        ROOT / "tests/profiler/io/importing/lists/bwd_data_nhwgc_fp16.conf", "nhwgc_fp16.conf"
    )


def assert_supported(record):
    problem = problem_from(record["op"], record["problem"])
    target = TARGETS[record["device"]["arch"]]
    instances = ckprof.instances(problem.op, target.name, dtype=problem.dtype.name)
    assert any(not one.refusal(problem, target) for one in instances), problem.describe()


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_s_commands_work(cli, page, uid):
    if page.name == "extending.md":
        Path("mine.yaml").write_text(example("guide/extending.md", "yaml"))
    for words in commands(page):
        if words[0] == "run" and words not in EMULATED:
            plain = words[: words.index("--format")] if "--format" in words else words
            outcome = cli("", *plain, "--dry-run", "--json")
            assert outcome.records, outcome.err
            for record in outcome.records:
                assert_supported(record)
        else:
            fewer = {"run": ["--top", "1"], "compile": ["--instance", uid]}
            outcome = cli("", *words, *fewer.get(words[0], []))
        assert outcome.status == 0, f"{shlex.join(words)}: {outcome.err}"


def test_the_readmes_uid_runs_on_the_default_emulator(cli):
    [words] = [words for words in commands(ROOT / "README.md") if "--instance" in words]
    [record] = cli("", *words, "--json").records
    assert record["device"]["spec"] == "emu:gfx942"
    assert ["show", record["best"][:8]] in commands(ROOT / "README.md")


def run_console_blocks(page, folder):
    """Give each line after a `$` to the shell, in an empty home. Returns all that was printed."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CKPROF_HOME": str(folder / "home"),
    }
    printed = ""
    for command in re.findall(r"(?m)^\$ (.*)", page):
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    return printed


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = run_console_blocks((DOCS / "guide" / "tutorial.md").read_text(), tmp_path)
    assert "3 faster" in printed
    assert (tmp_path / "report.html").exists()
    plans = json.loads((tmp_path / "winners" / "manifest.json").read_text())["plans"]
    assert [plan["source"] for plan in plans] == ["store"] * 3


@pytest.mark.slow
def test_the_developer_guides_operation_needs_only_its_four_files(tmp_path, monkeypatch):
    for name in ("ckprof", "instances", "kernels", "profiler", "registry", "schemas", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    (tmp_path / "docs" / "reference").mkdir(parents=True)
    page = (DOCS / "developer" / "adding.md").read_text()
    files = re.findall(r'(?s)```\w+ title="(.*?)"\n(.*?)```', page)
    assert len(files) == 4
    for name, text in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("x") as file:
            file.write(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "4 passed" in run_console_blocks(page, tmp_path)
    assert (tmp_path / "schemas" / "row_dot.problem.schema.json").exists()
