import pytest

from tests.profiler.cli.conftest import ckprof_ck, cli
from tests.registry.ops.lines.support import EMULATORS

__all__ = ["ckprof_ck", "cli"]


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def devices(request):
    """Every test that takes this has a twin on the GPU."""
    return EMULATORS if request.param == "emulator" else [request.getfixturevalue("gpu")]
