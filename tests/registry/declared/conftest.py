"""What the tests of declared operations and kernels share."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.worker import Worker
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.profiling import Profiler
from ckprof.registry.catalog import catalog
from tests.profiler.select.store.conftest import own_home  # noqa: F401

EXAMPLE = Path(__file__).parents[3] / "examples" / "new_operation"
EMULATOR = "emu:gfx942"


@pytest.fixture(autouse=True)
def forgotten_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("distances", None)


@pytest.fixture(params=[EMULATOR, pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("gpu").spec if request.param == "gpu" else request.param


@pytest.fixture
def example(tmp_path):
    """A copy of the example's folder, which a test may edit."""
    return shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("__*"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def line_of(path, words):
    """The number of the first line that has these words."""
    return Path(path).read_text().partition(words)[0].count("\n") + 1


def judged(problem, device, instance=None):
    """Like `ckprof.profile`, but the emulator runs in this process, which saves starting others."""
    if device != EMULATOR:
        return ckprof.profile(problem, device, instance=instance)
    info = describe(device)
    instances = catalog().candidates(problem.op, info.target, [instance] if instance else [])
    with (
        closing(Worker(info, in_process=True)) as worker,
        Profiler(info, worker=worker) as profiler,
    ):
        return profiler.profile(problem, instances, Options(resources=False))


def verdicts(report, field):
    return {getattr(each.instance, field): each.status for each in report.results}


def assert_passes(report):
    assert report.results
    assert [(it.status, it.reason) for it in report.results] == [("ok", None)] * len(report.results)
