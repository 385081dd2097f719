import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.profiler.runtime.amd import stand_in

ROOT = Path(__file__).resolve().parents[4]


def run_python(arguments, **variables):
    """hip-python loads its library once, so each runtime needs a process of its own."""
    inherited = {key: value for key, value in os.environ.items() if "VISIBLE_DEVICES" not in key}
    environment = {**inherited, "PYTHONPATH": str(ROOT), "COLUMNS": "200", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def succeeded(finished):
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def has_rocm_wheel():
    torch = find_spec("torch")
    return bool(find_spec("rocm_sdk")) or bool(
        torch and any(Path(torch.origin).parent.glob("lib/libamdhip64*"))
    )


@pytest.fixture(scope="session")
def rocm_path(tmp_path_factory):
    """A folder that holds the stand-in, laid out as ROCm is."""
    if has_rocm_wheel():
        pytest.skip("the ROCm of PyTorch's wheel would be taken in place of the stand-in")
    folder = tmp_path_factory.mktemp("rocm")
    stand_in.install(folder)
    return folder


@pytest.fixture(scope="session")
def on_stand_in(rocm_path):
    """Runs Python where the stand-in is the installed ROCm."""

    def run(*arguments, gpus="gfx942:sramecc+:xnack-", **variables):
        return run_python(
            arguments, **{"ROCM_PATH": str(rocm_path), **variables}, STAND_IN_GPUS=gpus
        )

    return run
