"""Configs that are made when they are read."""

import pickle

import pytest

from ckprof.profiler.candidates import shortlist
from ckprof.profiler.options import Options
from ckprof.registry.catalog import catalog
from ckprof.registry.launch import Deferred, Runtime
from ckprof.registry.operation import operations
from ckprof.registry.targets import TARGETS


def test_a_deferred_config_is_made_once_and_not_before_it_is_read():
    members, made = {"steps": Runtime(3), "tile": {"extent": 64}}, []
    config = Deferred(lambda: made.append(1) or members)
    assert not made
    assert config == members == {**config}
    assert config != {**members, "steps": Runtime(4)}
    assert made == [1]


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_every_program_reaches_a_worker_whole(operation):
    """Pickling reads every config, so none of them may refuse."""
    for target in (TARGETS["sm_90a"], TARGETS["gfx942"]):
        problem = operation.example.native(target)
        offered = catalog().instances(operation.name, target, problem.dtype.name)
        programs = [each.program for each in shortlist(problem, offered, target, Options())[0]]
        assert programs
        assert pickle.loads(pickle.dumps(programs)) == programs
