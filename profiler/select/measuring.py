"""The lock that a selection holds while it runs kernels."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError

# A search or a check would spoil the times of another search on the same device.
_LOCK = threading.Lock()


class CaptureError(CkprofError):
    """The choice needs a check or a search, but a graph is being captured."""


@contextmanager
def measuring(problem: Problem, device: DeviceInfo, stream: int) -> Iterator[None]:
    """Raises `CaptureError` if `stream`, or PyTorch's current stream, is being captured."""
    if _is_capturing(device, stream):
        raise CaptureError(
            f"a graph is being captured, so no kernel can be checked or timed for "
            f"{problem.op}, {problem.describe()}.\n"
            "  Make the same call once before the capture begins."
        )
    with _LOCK:
        yield


def _is_capturing(device: DeviceInfo, stream: int) -> bool:
    """No driver call tells whether any stream is being captured, so each one has to be asked."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    return bool(stream) and isinstance(gpu := open_device(device), Gpu) and gpu.is_capturing(stream)
