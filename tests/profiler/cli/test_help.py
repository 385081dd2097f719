"""The help of the commands that take an operation."""

import re

import pytest

from ckprof.profiler.io.formats.arguments import operation_names
from ckprof.registry.catalog.operations import operations

each_command = pytest.mark.parametrize("command", ["run", "tune", "select", "export", "compile"])
each_width = pytest.mark.parametrize("columns", [80, 100])


def screen_lines(text, columns):
    return sum(max(-(-len(line) // columns), 1) for line in text.splitlines())


def problem_options(text):
    return re.findall(r"(?m)^ +--([\w-]+)", text.partition("Named options")[2])


@each_command
@each_width
def test_an_operation_s_help_is_short_and_has_its_options_only(cli, command, columns):
    for name, operation in operation_names().items():
        status, text, _ = cli(f"{command} {name} --help", columns=columns)
        fields = [field.replace("_", "-") for field in operation.problem.model_fields]
        assert (status, problem_options(text)) == (0, fields), name
        assert screen_lines(text, columns) <= 120, name


@each_command
def test_without_an_operation_it_lists_them(cli, command):
    text = cli(f"{command} --help").out
    assert all(re.search(rf"(?m)^ +{each.name} ", text) for each in operations())
    assert not problem_options(text)
    assert screen_lines(text, 80) <= 80


def test_an_alias_shows_its_own_arguments(cli):
    assert "StrideC KBatch" in cli("run --json gemm_splitk --help").out
    assert "KBatch" not in cli("run gemm --help").out
