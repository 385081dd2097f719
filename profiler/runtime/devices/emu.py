"""`emu:ARCH` runs a target's kernels on the host and checks their accesses. It is synchronous."""

import ctypes
import mmap
import os
from dataclasses import astuple
from operator import add
from pathlib import Path

from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.host import HostCompiler, SanitizingCompiler
from ckprof.profiler.runtime.compilers.source import symbol_of
from ckprof.profiler.runtime.devices.base import Backend, Counts, Device, DeviceInfo
from ckprof.profiler.runtime.devices.emu_lines import explained
from ckprof.profiler.runtime.devices.emu_runtime import KernelError, emulate, load_kernel
from ckprof.profiler.runtime.devices.emu_tensor_map import encoded_map
from ckprof.registry.core.launch import AnyLaunch, Launch, TensorMap
from ckprof.registry.core.problem import Array
from ckprof.registry.errors import DeviceError, OutOfMemoryError, UnsupportedError
from ckprof.registry.hardware.targets import KIB, MIB, TARGETS

_NOTHING = Counts(0, 0, 0, 0, 0)
# Unallocated space after each allocation, so that an overrun does not land in the next one.
_GAP_BYTES = 64 * KIB


class Emulator(Device):
    """Device addresses are host addresses. `launch` raises a fault, and the device stays usable."""

    def __init__(self, info: DeviceInfo, seed: int = 0) -> None:
        self.info = info
        self._seed = seed
        self._counts = _NOTHING
        self._allocations: dict[int, mmap.mmap] = {}
        self._binaries: dict[int, Path] = {}

    def take_counts(self) -> Counts:
        counts, self._counts = self._counts, _NOTHING
        return counts

    def allocate(self, size_bytes: int) -> int:
        free_bytes = self.info.memory_bytes - sum(map(len, self._spans()))
        refusal = f"out of memory: {self.info.spec} cannot allocate {size_bytes / MIB:,.0f} MiB"
        if size_bytes > free_bytes:
            raise OutOfMemoryError(f"{refusal}; {free_bytes / MIB:,.0f} MiB are free")
        try:
            # A page costs memory only once it is touched.
            pages = mmap.mmap(-1, size_bytes + _GAP_BYTES, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise OutOfMemoryError(f"{refusal}: {error.strerror}") from error
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        self._allocations[address] = pages
        return address

    def free(self, address: int) -> None:
        if address not in self._allocations:
            raise DeviceError(f"no allocation starts at address {address:#x}")
        self._allocations.pop(address).close()

    def upload(self, address: int, source: Array) -> None:
        self._require_allocated(address, source.nbytes)
        ctypes.memmove(address, _address_of(source), source.nbytes)

    def download(self, destination: Array, address: int) -> None:
        self._require_allocated(address, destination.nbytes)
        ctypes.memmove(_address_of(destination), address, destination.nbytes)

    def copy(self, destination: int, source: int, size_bytes: int, stream: int = 0) -> None:
        self._require_allocated(destination, size_bytes)
        self._require_allocated(source, size_bytes)
        ctypes.memmove(destination, source, size_bytes)

    def fill(self, address: int, byte: int, size_bytes: int, stream: int = 0) -> None:
        self._require_allocated(address, size_bytes)
        ctypes.memset(address, byte, size_bytes)

    def load(self, binary: Binary, launch: AnyLaunch) -> int:
        if not isinstance(launch, Launch):
            raise UnsupportedError(f"is machine code, which {self.info.spec} cannot run")
        function = load_kernel(binary.path, symbol_of(launch))
        self._binaries[function] = binary.path
        return function

    def launch(self, function: int, launch: AnyLaunch, argument: bytes, stream: int = 0) -> None:
        assert isinstance(launch, Launch)
        # A kernel that depends on the order of its threads then differs from launch to launch.
        self._seed += 1
        try:
            counts = emulate(
                function,
                argument,
                self.info.target,
                blocks=launch.blocks,
                threads=launch.threads,
                shared_bytes=launch.shared_bytes,
                cluster_blocks=launch.cluster_blocks,
                allocations=self._spans(),
                seed=self._seed,
                sanitizes=self.info.sanitized,
            )
        except KernelError as fault:
            if not self.info.sanitized:
                raise
            raise DeviceError(
                explained(fault, self._binaries[function], function, launch)
            ) from None
        self._counts = Counts(*map(add, astuple(self._counts), astuple(counts)))

    def encode_map(self, tensor_map: TensorMap, address: int) -> bytes:
        return encoded_map(tensor_map, address)

    def synchronize(self, stream: int = 0) -> None:
        pass

    def _spans(self) -> list[range]:
        return [
            range(start, start + len(pages) - _GAP_BYTES)
            for start, pages in self._allocations.items()
        ]

    def _require_allocated(self, address: int, size_bytes: int) -> None:
        end = address + size_bytes
        if size_bytes and not any(it.start <= address < end <= it.stop for it in self._spans()):
            raise DeviceError(f"{size_bytes} bytes at address {address:#x} lie in no allocation")


def _address_of(array: Array) -> int:
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise DeviceError("only a contiguous array can be copied to or from a device")
    return array.ctypes.data


def _discover() -> list[DeviceInfo]:
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return [
        DeviceInfo(f"emu:{name}", f"emulated {target.card.name}", target, memory_bytes, True)
        for name, target in TARGETS.items()
    ]


def _compiler(info: DeviceInfo) -> HostCompiler:
    return (SanitizingCompiler if info.sanitized else HostCompiler)(info.target)


BACKENDS = (Backend("emu", preference=9, discover=_discover, open=Emulator, compiler=_compiler),)
