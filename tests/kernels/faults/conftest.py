from tests.kernels.emulator.conftest import run
from tests.profiler.cli.conftest import cli

__all__ = ["cli", "run"]
