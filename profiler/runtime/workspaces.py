"""Provides the workspace when the caller of a plan gives none."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from ckprof.profiler.runtime.devices.base import Device, Gpu
from ckprof.profiler.runtime.executable import Loaded
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.errors import DeviceError

MOST_STREAMS = 16
# In CUDA and in HIP, this one handle means a different stream in each thread.
_PER_THREAD_STREAM = 2


class _Block(NamedTuple):
    address: int
    size_bytes: int


class Workspaces:
    """One block of memory for each stream, shared by all plans of a device.

    That is safe because calls on one stream run one after another. Cached plans therefore hold no
    memory of their own. The blocks are freed when the last plan is gone.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._blocks: OrderedDict[object, _Block] = OrderedDict()
        self._lock = threading.Lock()
        weakref.finalize(self, _free_blocks, device, self._blocks).atexit = False

    def enqueue(
        self, loaded: Loaded, addresses: Mapping[str, int], size_bytes: int, stream: int
    ) -> None:
        # The lock keeps the launches of two calls from interleaving over one block.
        with self._lock:
            loaded.enqueue({**addresses, WORKSPACE: self._address(size_bytes, stream)}, stream)

    def _address(self, size_bytes: int, stream: int) -> int:
        key = (stream, threading.get_ident()) if stream == _PER_THREAD_STREAM else stream
        blocks = self._blocks
        # Freeing waits for the work that may still use a block.
        if key in blocks and blocks[key].size_bytes < size_bytes:
            self._device.free(blocks.pop(key).address)
        if key not in blocks:
            if len(blocks) == MOST_STREAMS:
                self._device.free(blocks.popitem(last=False)[1].address)
            blocks[key] = _Block(self._device.allocate(size_bytes), size_bytes)
        blocks.move_to_end(key)
        return blocks[key].address


_shared: weakref.WeakValueDictionary[Device, Workspaces] = weakref.WeakValueDictionary()


def workspaces_of(device: Device) -> Workspaces:
    return _shared.setdefault(device, Workspaces(device))


def enqueue_in_graph(
    gpu: Gpu, loaded: Loaded, addresses: Mapping[str, int], size_bytes: int, stream: int
) -> None:
    """Enqueue during a capture, so that the graph allocates and frees its own workspace.

    The graph shares that memory with no other graph or call, and stays valid without the plan.
    """
    address = gpu.allocate_in_order(size_bytes, stream)
    try:
        loaded.enqueue({**addresses, WORKSPACE: address}, stream)
    finally:
        gpu.free_in_order(address, stream)


def free_all(device: Device, addresses: Iterable[int]) -> None:
    # After a fault freeing fails too, and must not hide the fault.
    with suppress(DeviceError):
        for address in addresses:
            device.free(address)


def _free_blocks(device: Device, blocks: Mapping[object, _Block]) -> None:
    free_all(device, (block.address for block in blocks.values()))
