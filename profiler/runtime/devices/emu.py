"""`emu:ARCH` runs a target's kernels on the host and checks their accesses. It is synchronous.

One engine runs a kernel's source, compiled for the host. The other interprets gfx942 machine code:
that of foreign kernels always, and on `emu:gfx942:isa` that of ours too.
"""

import ctypes
import mmap
import os
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import lru_cache, partial
from operator import add
from pathlib import Path

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.compilers.base import Binary, Compiler
from ckprof.profiler.runtime.compilers.host import HostCompiler, SanitizingCompiler
from ckprof.profiler.runtime.compilers.source import symbol_of
from ckprof.profiler.runtime.devices.base import Backend, Counts, Device, DeviceInfo
from ckprof.profiler.runtime.devices.emu_lines import explained
from ckprof.profiler.runtime.devices.emu_runtime import KernelError, emulate, load_kernel
from ckprof.profiler.runtime.devices.emu_tensor_map import encoded_map
from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED
from ckprof.profiler.runtime.devices.interpreter.launch import Kernel
from ckprof.registry.core.launch import AnyLaunch, Launch, TensorMap
from ckprof.registry.core.problem import Array
from ckprof.registry.errors import DeviceError, OutOfMemoryError, UnsupportedError
from ckprof.registry.hardware.targets import KIB, MIB, TARGETS

_NOTHING = Counts(0, 0, 0, 0, 0)
# Unallocated space after each allocation, so that an overrun does not land in the next one.
_GAP_BYTES = 64 * KIB

_Runner = Callable[[AnyLaunch, bytes], Counts]


class Emulator(Device):
    """Device addresses are host addresses. `launch` raises a fault, and the device stays usable."""

    def __init__(self, info: DeviceInfo, seed: int = 0) -> None:
        self.info = info
        self._seed = seed
        self._counts = _NOTHING
        self._allocations: dict[int, mmap.mmap] = {}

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

    def load(self, binary: Binary, launch: AnyLaunch) -> _Runner:
        if isinstance(launch, Launch) and not self.info.interprets:
            return partial(
                self._run_source, binary.path, load_kernel(binary.path, symbol_of(launch))
            )
        if self.info.target.name != INTERPRETED.name:
            raise UnsupportedError(
                f"is machine code, which the emulator runs only for {INTERPRETED}"
            )
        return partial(self._interpret, _decoded(binary.assembly_path, symbol_of(launch)))

    def launch(
        self, function: _Runner, launch: AnyLaunch, argument: bytes, stream: int = 0
    ) -> None:
        # A kernel that depends on the order of its threads then differs from launch to launch.
        self._seed += 1
        counts = function(launch, argument)
        self._counts = Counts(*map(add, astuple(self._counts), astuple(counts)))

    def _run_source(self, path: Path, kernel: int, launch: AnyLaunch, argument: bytes) -> Counts:
        assert isinstance(launch, Launch)
        try:
            return emulate(
                kernel,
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
            raise DeviceError(explained(fault, path, kernel, launch)) from None

    def _interpret(self, kernel: Kernel, launch: AnyLaunch, argument: bytes) -> Counts:
        return kernel.run(
            argument,
            grid=launch.grid,
            block=launch.block,
            # Our own kernels declare all of their LDS.
            dynamic_shared_bytes=0 if isinstance(launch, Launch) else launch.dynamic_shared_bytes,
            allocations=self._spans(),
            seed=self._seed,
        )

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


@lru_cache(maxsize=16)
def _decoded(assembly: Path, symbol: str) -> Kernel:
    """A path in the kernel cache names its content, so a kernel is decoded only once."""
    return Kernel(assembly.read_text(), symbol)


def _address_of(array: Array) -> int:
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise DeviceError("only a contiguous array can be copied to or from a device")
    return array.ctypes.data


def _discover() -> list[DeviceInfo]:
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    devices = [
        DeviceInfo(f"emu:{name}", f"emulated {target.card.name}", target, memory_bytes, True)
        for name, target in TARGETS.items()
    ]
    [plain] = (device for device in devices if device.target.name == INTERPRETED.name)
    name = f"{plain.name}, running machine code"
    return [*devices, replace(plain, spec=f"{plain.spec}:isa", name=name, interprets=True)]


def _compiler(info: DeviceInfo) -> Compiler:
    if info.interprets:
        return AmdClang(info.target)
    return (SanitizingCompiler if info.sanitized else HostCompiler)(info.target)


BACKENDS = (Backend("emu", preference=9, discover=_discover, open=Emulator, compiler=_compiler),)
