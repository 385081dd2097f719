"""Planning and emitting."""

import pickle

import pytest

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.selection import Selector
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.launch import Runtime
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_selection_emits_no_config(operation, monkeypatch):
    monkeypatch.delattr(LaunchPlan, "emit")
    device = describe("emu:gfx942")
    problem = operation.example.native(device.target)
    offered = catalog().instances(operation.name, device.target, problem.dtype.name)
    [choice], _ = Selector(problem, offered, device).choose("actor_critic", check=False)
    assert choice.candidate.plan.launches


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_every_program_reaches_a_worker_whole(operation):
    """Whatever was planned can be emitted without a refusal."""
    for target in (TARGETS["sm_90a"], TARGETS["gfx942"]):
        problem = operation.example.native(target)
        offered = catalog().instances(operation.name, target, problem.dtype.name)
        programs = [each.program for each in shortlist(problem, offered, target, Options())[0]]
        assert programs
        assert pickle.loads(pickle.dumps(programs)) == programs


def test_a_real_number_is_not_passed_as_an_integer():
    with pytest.raises(InputError, match=r'Runtime\(0.3, "float"\)'):
        Runtime(0.3)
