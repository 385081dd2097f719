"""The manual's examples work as they are written."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def example(page, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())[1]


def test_the_three_forms_are_one_layer(cli):
    lines = example("cli.md", "sh").splitlines()
    records = [cli(line.removeprefix("ckprof"), "--dry-run", "--json").records for line in lines]
    first, second, third = ([record["problem"] for record in each] for each in records)
    assert first == second == third != []


def test_the_family(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(example("instances.md", "yaml"))
    assert cli("check", tmp_path) == (0, "8 instances in 1 file: all valid.\n", "")


def test_the_python_example():
    names = {}
    exec(example("python.md", "python"), names)
    assert names["dx"].shape == (4, 2, 8, 14, 14)


def test_the_convolutions(cli):
    lines = example("convolution.md", "sh").splitlines()
    records = [cli(line.removeprefix("ckprof"), "--dry-run", "--json").records for line in lines]
    assert [len(each) for each in records] == [1, 1, 3]


def test_every_link_leads_somewhere():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
