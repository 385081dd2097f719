from tests.profiler.cli.conftest import ckprof_ck, cli
from tests.profiler.io.importing.conftest import family, imported, saved

__all__ = ["ckprof_ck", "cli", "family", "imported", "saved"]
