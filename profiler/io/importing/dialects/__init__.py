"""CK's strings and files by operation. Each module here lists its own in `DIALECTS`."""

from ckprof.profiler.io.importing.forms import Dialect
from ckprof.registry.core.discovery import discover


def dialects() -> tuple[Dialect, ...]:
    return discover(__name__, "DIALECTS")
