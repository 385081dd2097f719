"""The manual's examples work as they are written."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FOLDERS = "benchmarks|ckprof|docs|examples|instances|kernels|profiler|registry|schemas|tests"
PATH = rf"`((?:{FOLDERS})/[\w./-]*)`"


def prose(text):
    return re.sub(r"(?s)```.*?```", "", text)


def anchors(text):
    """The headings of a page, by the anchors that GitHub gives them."""
    headings = re.findall(r"(?m)^#+ .*", prose(text))
    return {re.sub(r"[^\w -]", "", it).strip().lower().replace(" ", "-"): it for it in headings}


def example(place, language):
    """The first block of code in a page, or after the heading that `page#anchor` names."""
    page, _, anchor = place.partition("#")
    text = (DOCS / page).read_text()
    start = text.index(f"\n{anchors(text)[anchor]}\n") if anchor else 0
    return re.search(rf"(?s)```{language}\n(.*?)```", text[start:])[1]


def test_the_three_forms_are_one_layer(cli):
    lines = example("guide/workloads.md", "sh").splitlines()
    records = [cli(line.removeprefix("ckprof"), "--dry-run", "--json").records for line in lines]
    first, second, third = ([record["problem"] for record in each] for each in records)
    assert first == second == third != []


def test_the_family(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(example("guide/extending.md", "yaml"))
    assert cli("check", tmp_path) == (0, "8 instances in 1 file: all valid.\n", "")


def test_the_shared_rows(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(example("guide/extending.md#sharing-rows", "yaml"))
    assert cli("check", tmp_path) == (0, "3 instances in 1 file: all valid.\n", "")


def test_the_python_example():
    names = {}
    exec(example("reference/python.md", "python"), names)
    assert names["dx"].shape == (4, 2, 8, 14, 14)


def test_the_convolutions(cli):
    lines = example("reference/convolution.md", "sh").splitlines()
    records = [cli(line.removeprefix("ckprof"), "--dry-run", "--json").records for line in lines]
    assert [len(each) for each in records] == [1, 1, 3]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_anchor_and_path_exists(page):
    text = prose(page.read_text())
    broken = []
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(f"{name}#{anchor}")
    broken += [path for path in re.findall(PATH, text) if not (ROOT / path).exists()]
    modules = re.findall(r"python -m ((?:benchmarks|tests)[\w.]+\w)", page.read_text())
    broken += [module for module in modules if not find_spec(module)]
    assert not broken


def test_the_contents_list_every_page():
    listed = set(re.findall(r"\]\(([^)#]+)", (DOCS / "README.md").read_text()))
    assert {str(page.relative_to(DOCS)) for page in DOCS.glob("*/*.md")} <= listed
