import json
from typing import NamedTuple

import pytest

from ckprof.profiler.cli import app, ck
from tests.registry.catalog.families import base_instance


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def _runner(invoke, capsys, monkeypatch):
    def run(command, *more, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        return Outcome(invoke([*command.split(), *map(str, more)]), *capsys.readouterr())

    return run


@pytest.fixture
def cli(capsys, monkeypatch):
    return _runner(app.invoke, capsys, monkeypatch)


@pytest.fixture
def ckprof_ck(capsys, monkeypatch):
    return _runner(ck.invoke, capsys, monkeypatch)


@pytest.fixture(scope="session")
def uid():
    return base_instance().uid


@pytest.fixture
def dropped_blocks(monkeypatch):
    """Every GEMM runs only its first block."""
    model = type(base_instance())
    whole = model._plan

    def first_block(*arguments):
        plan = whole(*arguments)
        return plan._replace(launches=tuple(each._replace(blocks=1) for each in plan.launches))

    monkeypatch.setattr(model, "_plan", first_block)
