import pytest

import ckprof.profiler.select.profiling  # noqa: F401 (it must take the real Worker before that is replaced)
from ckprof.registry.home import home
from tests.profiler.cli.conftest import cli  # noqa: F401
from tests.profiler.select.store.support import Scripted


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """An empty store, beside the compiled kernels that all tests share."""
    (folder := tmp_path / "home").mkdir()
    for name in ("kernels-2", "zig"):
        (home() / name).mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(home() / name)
    monkeypatch.setenv("CKPROF_HOME", str(folder))
    return folder


@pytest.fixture
def worker(monkeypatch):
    scripted = Scripted()
    for module in ("select.profiling", "measure.worker"):
        monkeypatch.setattr(f"ckprof.profiler.{module}.Worker", lambda device, **how: scripted)
    return scripted
