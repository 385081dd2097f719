from tests.cli.conftest import cli
from tests.emulator.conftest import run

__all__ = ["cli", "run"]
