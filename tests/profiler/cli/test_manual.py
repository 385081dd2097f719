"""Every `ckprof` command of the README and the manual, page by page, in a user's folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.profiler.cli.test_docs import DOCS, example

ROOT = DOCS.parent
# tests/profiler/io/review/test_manual.py runs these, and reads what they write.
ELSEWHERE = ("compare.md",)
# It needs times, which only a GPU gives.
NEEDS_TIMES = ["train"]


def commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page.read_text())
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["ckprof"] and words[1:] != NEEDS_TIMES]


PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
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
    if page.name == "instances.md":
        Path("mine.yaml").write_text(example(page.name, "yaml"))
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
