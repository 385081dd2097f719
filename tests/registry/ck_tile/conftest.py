import os
import shutil
from pathlib import Path

import pytest

from ckprof.registry.ck_tile.adaptor import adaptors
from tests.profiler.cli.conftest import ckprof_ck, cli  # noqa: F401
from tests.profiler.runtime.amd.conftest import on_stand_in, rocm_path  # noqa: F401


@pytest.fixture(autouse=True)
def no_rocm(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))


@pytest.fixture
def ck(monkeypatch):
    """The real headers, which `CKPROF_CK` named when the tests started."""
    if not (headers := os.environ.get("CKPROF_TEST_CK")):
        pytest.skip("needs CK's headers in CKPROF_CK")
    monkeypatch.setenv("CKPROF_CK", headers)
    return headers


@pytest.fixture
def hollow(tmp_path):
    """A ROCm with headers that pass the probe. They serve planning, and nothing could compile."""
    include = tmp_path / "rocm" / "include"
    for name, words in {"ck_tile/core.hpp": (), **adaptors()[0].contents.probe}.items():
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(" ".join(words))
    return include


@pytest.fixture
def imitation(monkeypatch, tmp_path):
    """A tiny release of our own, with the adaptor that a user would write for it."""
    folder = shutil.copytree(Path(__file__).parent / "imitation", tmp_path / "imitation")
    monkeypatch.setenv("CKPROF_CK_ADAPTOR", str(folder / "adaptor.yaml"))
    return folder
