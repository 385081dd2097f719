"""`--sanitize` names the lines of kernels that are broken on purpose."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.emu import Emulator
from ckprof.profiler.select.store.database import Store
from ckprof.registry.core.launch import Runtime
from ckprof.registry.errors import DeviceError
from tests.kernels.faults.support import SANITIZER

BROKEN = Path(__file__).with_name("broken.hpp")
EXAMPLE = Path(__file__).parents[3] / "examples" / "own_kernel" / "few_rows"


def line_of(mark):
    lines = enumerate(BROKEN.read_text().splitlines(), 1)
    [number] = [number for number, text in lines if text.endswith(f"// {mark}")]
    return number


def chains_of(message):
    """The lines of broken.hpp that each side's calls pass through, innermost first."""
    sides = message.split("the other is at")
    found = (re.findall(r"(?:^| at| from) \S*broken\.hpp:(\d+)", side) for side in sides)
    return [list(map(int, numbers)) for numbers in found]


@pytest.fixture
def broken(run):
    def broken(flaw, seed=0, device=SANITIZER, blocks=1):
        members = {"flaw": Runtime(flaw), "data": np.ones(128, np.float32)}
        sizes = {"shared_bytes": 1024, "blocks": blocks, "headers": [BROKEN]}
        run("broken(config);", Emulator(device, seed), **sizes, **members)

    return broken


@pytest.mark.parametrize(
    ("flaw", "kind", "sides"),
    [
        (1, "global access out of bounds", [["fetch", "past the tensor"]]),
        (2, "shared access out of bounds", [["put", "past the block"]]),
        (3, "unwritten shared memory", [["get", "unwritten"]]),
        (4, "unwritten shared memory", [["unwritten index"]]),
        (5, "missing barrier", [["put", "own word"], ["get", "too early"]]),
        (6, "missing barrier", [["get", "neighbour's word"], ["put", "overwrite"]]),
        (7, "missing barrier", [["even byte"], ["even byte"]]),
        (8, "copy in flight", [["get", "before the wait"], ["copy"]]),
        (9, "global race", [["own element"], ["fetch", "neighbour's element"]]),
        (10, "global race", [["clear"], ["add"]]),
        (11, "register index out of bounds", [["register"]]),
        (12, "divergent barrier", [["one barrier"], ["another barrier"]]),
    ],
)
def test_each_side_is_named_with_its_calls_in_any_order(broken, flaw, kind, sides):
    for seed in range(3):
        with pytest.raises(DeviceError, match=f"^{kind} in block") as caught:
            broken(flaw, seed, blocks=2 if flaw == 10 else 1)
        expected = [list(map(line_of, marks)) for marks in sides]
        assert sorted(chains_of(str(caught.value))) == sorted(expected)


def test_ordered_accesses_and_atomics_pass(broken):
    broken(0, blocks=2)


def test_the_ordinary_emulator_allows_an_unwritten_read(broken):
    broken(3, device=replace(SANITIZER, sanitized=False))


def test_a_users_own_header_on_the_command_line(cli, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "my kernels")
    header = folder / "few_rows.hpp"
    header.write_text(header.read_text().replace("k, row < config.m);", "k, true);"))
    [number] = [n for n, it in enumerate(header.read_text().split("\n"), 1) if "k, true" in it]
    stored = len(list(Store().lines()))
    words = ["run", "gemm", "--m", "3", "--n", "8", "--k", "64", "--device", "emu:sm_89"]
    words += ["--instances", folder / "model.py", "--instance", "*.few_rows<*", "--top", "1"]
    outcome = cli(*words, "--sanitize")
    assert outcome.status == 1
    assert f"at few_rows.hpp:{number}  const auto a = load_global" in outcome.err
    assert len(list(Store().lines())) == stored


def test_on_a_gpu_it_says_where_to_turn(cli, monkeypatch):
    gpu = replace(SANITIZER, spec="cuda:0", emulated=False, sanitized=False)
    monkeypatch.setattr("ckprof.profiler.cli.run.choose_device", lambda spec, **_: gpu)
    outcome = cli("run", "gemm", "--sanitize")
    assert (outcome.status, outcome.out) == (2, "")
    assert "--device emu:sm_89" in outcome.err
    assert "compute-sanitizer" in outcome.err
