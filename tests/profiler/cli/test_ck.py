import re

import pytest

import ckprof
from tests.profiler.cli.support import EMULATOR, LINE, TAIL
from tests.registry.catalog.families import OP, base_instance


def numbered(text):
    return {name: int(number) for number, name in re.findall(r"(?m)^\[(\d+)\] (.*)", text)}


@pytest.fixture
def number(ckprof_ck):
    return numbered(ckprof_ck(f"{OP} 1 1 2 --instances {EMULATOR}").out)[
        base_instance().type_string
    ]


def test_instances_are_numbered_from_0_whatever_the_problem(ckprof_ck):
    every = numbered(ckprof_ck(f"{OP} 1 1 2 --instances {EMULATOR}").out)
    valid = numbered(ckprof_ck(f"{LINE} --list-instances {EMULATOR}").out)
    halves = [each for each in ckprof.instances(OP, "gfx942") if each.dtype.name == "fp16"]
    assert every == {each.type_string: number for number, each in enumerate(halves)}
    assert valid
    assert valid.items() <= every.items()


def test_one_instance_runs_and_its_time_is_marked_as_an_estimate(ckprof_ck, number):
    outcome = ckprof_ck(f"{OP}_tile 1 1 1 1 0 1 {TAIL} 1 --instance {number} {EMULATOR}")
    name = f"{base_instance().type_string} (estimated)"
    assert outcome.status == 0
    assert outcome.out.splitlines()[0].endswith(f" ms, {name} (instance {number}), SplitK 1")
    assert f"\tname: {name} (instance {number})\n" in outcome.out


def test_a_mismatch_is_status_1(ckprof_ck, number, dropped_blocks):
    outcome = ckprof_ck(f"{LINE} --instance {number} {EMULATOR}")
    assert outcome.status == 1
    assert "Error: Incorrect results!" in outcome.out
    assert "Best" not in outcome.out


@pytest.mark.parametrize(
    ("command", "status", "stream", "text"),
    [
        ("", 0, "out", OP),
        ("gemm_reduce 1", 1, "err", "cannot find operation: gemm_reduce"),
        (f"{OP} 1 1", 1, "out", "dtype layout verify"),
        (
            f"grouped_conv_fwd 4 1 0 1 1 0 1 {TAIL}",
            1,
            "out",
            "this data_type & layout is not implemented",
        ),
        (f"{LINE} --instance 99999", 1, "err", "--instance is 99999"),
        (f"{LINE} 60000 {EMULATOR} --instance", 1, "err", "--instance needs a value"),
    ],
)
def test_cks_statuses(ckprof_ck, command, status, stream, text):
    outcome = ckprof_ck(command)
    assert (outcome.status, text in getattr(outcome, stream)) == (status, True)
