"""What the bench needs from a peer, which is a vendor library timed beside the candidates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from ckprof.profiler.measure.checking.memory import Region
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.core.problem import Problem


class Peer(Protocol):
    """A library call that uses the same stream and the same buffer sets as the candidates."""

    name: str
    same_answer: bool
    """False if the library only has something similar, whose outputs cannot be checked."""

    def write_outputs(self) -> None:
        """Call the library once, and leave its answer in the outputs of the first buffer set."""

    def capture(self, indices: Sequence[int]) -> Callable[[], None]:
        """Capture a graph of one call on each of these buffer sets, and return its replay."""

    def close(self) -> None:
        """Free the device memory that the library holds."""


PeerFactory: TypeAlias = Callable[
    [Problem, DeviceInfo, int, Sequence[Mapping[str, Region]], int], Peer
]
"""Takes the problem, the device, the stream, the buffer sets and which of the problem's peers is
wanted. It is called in the worker, and raises `UnsupportedError` if there is no fair equivalent.
"""
