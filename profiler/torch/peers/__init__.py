"""The vendor's libraries, called through PyTorch.

Each module here lists its operations in `PEERS`, as `Library` entries. An operation whose problems
can have a `peer_count` of 2 has two entries. Only a worker imports these modules and PyTorch.
"""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from ckprof.profiler.measure.checking.memory import Region
from ckprof.profiler.measure.peer import Peer
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import refuse_unless


def pytorch_peer(
    problem: Problem,
    device: DeviceInfo,
    stream: int,
    sets: Sequence[Mapping[str, Region]],
    number: int,
) -> Peer:
    """The `PeerFactory` to put in `Options.peer`."""
    refuse_unless(bool(find_spec("torch")), "PyTorch is not installed")
    from ckprof.profiler.torch.peers.base import PyTorchPeer

    return PyTorchPeer(problem, device, stream, sets, number)
