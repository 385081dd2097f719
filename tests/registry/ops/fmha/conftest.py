import pytest

from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.devices.discovery import open_device
from tests.registry.ops.fmha.support import EMULATOR


@pytest.fixture
def arena():
    with Arena(open_device(EMULATOR), 0) as arena:
        yield arena


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def any_arena(request, gpu):
    with Arena(open_device(gpu if request.param == "gpu" else EMULATOR), 0) as arena:
        yield arena
