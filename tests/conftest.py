"""What every test folder shares."""

import os
import tempfile
from functools import cache
from pathlib import Path

import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import extensions
from ckprof.registry.catalog.operations import DECLARED


def pytest_configure(config):
    """Give the run one kernel cache. xdist's workers start later, and inherit the variable."""
    # CK Tile's kernels would join every search. Only the tests that ask for them get the headers.
    if headers := os.environ.pop("CKPROF_CK", None):
        os.environ["CKPROF_TEST_CK"] = headers
    if not os.environ.get("CKPROF_HOME"):
        folder = tempfile.TemporaryDirectory(prefix="ckprof-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["CKPROF_HOME"] = folder.name


@cache
def _default_device():
    return describe(None, fall_back=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and _default_device().emulated:
        pytest.skip(_default_device().fallback_reason or "needs a GPU")
    wants_slow = "slow" in item.config.option.markexpr or os.environ.get("CKPROF_TEST_ALL")
    if item.get_closest_marker("slow") and not wants_slow:
        pytest.skip("is slow; pass `-m slow`")


@pytest.fixture(autouse=True)
def forgotten_kernels():
    """Unregister the kernels and operations that a test loaded, since another may load a copy."""
    before = {op: dict(models) for op, models in extensions._models.items()}
    yield
    DECLARED.clear()
    if any(models != before.get(op, {}) for op, models in extensions._models.items()):
        extensions._models.clear()
        extensions._models.update(before)
        extensions._run.cache_clear()


@pytest.fixture(scope="session")
def gpu():
    """The first GPU's description, for tests marked `gpu`."""
    return _default_device()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files from CK, MIOpen and hipTensor, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
