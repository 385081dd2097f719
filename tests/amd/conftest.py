import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.amd import stand_in

ROOT = Path(__file__).resolve().parents[2]


def run_python(arguments, **variables):
    """hip-python loads its library once, so each runtime needs a process of its own."""
    inherited = {key: value for key, value in os.environ.items() if "VISIBLE_DEVICES" not in key}
    environment = {**inherited, "PYTHONPATH": str(ROOT), "COLUMNS": "200", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="session")
def on_stand_in(tmp_path_factory):
    """Runs Python where the stand-in is the installed ROCm."""
    rocm_path = tmp_path_factory.mktemp("rocm")
    stand_in.install(rocm_path)

    def run(*arguments, gpus="gfx942:sramecc+:xnack-", **variables):
        return run_python(arguments, ROCM_PATH=str(rocm_path), STAND_IN_GPUS=gpus, **variables)

    return run
