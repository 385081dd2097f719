"""Which of ckProfiler's operations ckprof has."""

from ckprof.profiler.io.formats.ckprofiler import CK_OPERATIONS
from ckprof.registry.catalog.operations import operations


def ck_coverage() -> dict[str, str | None]:
    """For each of ckProfiler's names, the operation that runs it, or None if it is not built."""
    ours = {name: it.name for it in operations() for name in (it.name, *it.aliases)}
    return {name: ours.get(name) for name in sorted(CK_OPERATIONS)}
