"""A compiled program, before and after it is loaded on a device."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from ckprof.profiler.runtime.compilers.base import Binary, Compiler
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.compilers.source import packer_of
from ckprof.profiler.runtime.devices.base import Device
from ckprof.registry.core.launch import Program


@dataclass(frozen=True)
class Executable:
    """A program with one binary for each launch. It is plain data, so a worker can receive it."""

    program: Program
    binaries: tuple[Binary, ...]

    @classmethod
    def build(cls, compiler: Compiler, program: Program) -> Self:
        return cls(program, tuple(build(compiler, launch) for launch in program.launches))


class Loaded:
    """An executable on a device. `enqueue` neither loads nor allocates, so it can be captured."""

    def __init__(self, device: Device, executable: Executable) -> None:
        launches = list(map(completed, executable.program.launches, executable.binaries))
        functions = list(map(device.load, executable.binaries, launches))
        packers = [packer_of(launch, device.encode_map) for launch in launches]

        # Packing the arguments takes longer than launching, and callers usually reuse their
        # buffers.
        @lru_cache(maxsize=256)
        def bound(names: tuple[str, ...], *addresses: int) -> list[Callable[[int], None]]:
            named = dict(zip(names, addresses, strict=True))
            return list(map(device.bound, functions, launches, (pack(named) for pack in packers)))

        self.bound = bound
        """Gives the launches for the named buffers at these addresses. Each takes a stream."""

    def enqueue(self, addresses: Mapping[str, int], stream: int = 0) -> None:
        for launch in self.bound(tuple(addresses), *addresses.values()):
            launch(stream)
