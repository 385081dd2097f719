"""A compiled program, before and after it is loaded on a device."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from ckprof.profiler.runtime.compilers.base import Binary, Compiler
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.compilers.source import MAP_BYTES, blank_argument, write_address
from ckprof.profiler.runtime.devices.base import Bound, Device
from ckprof.registry.core.launch import Buffer, Program

_MOST_ADDRESSES = 256
"""A tensor map remembers its encoding for this many addresses."""


@dataclass(frozen=True)
class Executable:
    """A program with one binary for each launch. It is plain data, so a worker can receive it."""

    program: Program
    binaries: tuple[Binary, ...]

    @classmethod
    def build(cls, compiler: Compiler, program: Program) -> Self:
        return cls(program, tuple(build(compiler, launch) for launch in program.launches))


class Loaded:
    """An executable on a device. `enqueue` neither loads nor allocates, so it can be captured.

    Each launch keeps its arguments, and a call writes only the addresses into them. New addresses
    thus cost little more than known ones, which matters since an allocator moves a model's tensors.
    """

    def __init__(
        self, device: Device, executable: Executable, indices: Mapping[str, int] | None = None
    ) -> None:
        """With `indices`, addresses are given as a list, where each name has this index."""
        self._pointers: list[tuple[Any, int, bytearray, int]] = []
        self._maps: list[tuple[Any, int, bytearray, slice, Callable[[int], bytes]]] = []
        self._lock = threading.Lock()
        launches = []
        for described, binary in zip(executable.program.launches, executable.binaries, strict=True):
            launch = completed(described, binary)
            blank, places = blank_argument(launch)
            argument = bytearray(blank)
            launches.append(Bound(device.load(binary, launch), launch, argument))
            for offset, value in places:
                buffer = value if isinstance(value, Buffer) else value.buffer
                key = buffer.name if indices is None else indices[buffer.name]
                if isinstance(value, Buffer):
                    self._pointers.append((key, buffer.start_bytes, argument, offset))
                else:
                    span = slice(offset, offset + MAP_BYTES)
                    encode = lru_cache(_MOST_ADDRESSES)(device.map_encoder(value))
                    self._maps.append((key, buffer.start_bytes, argument, span, encode))
        self._start = device.bound(launches)

    def enqueue(self, addresses: Mapping[str, int] | Sequence[int], stream: int = 0) -> None:
        with self._lock:
            for key, start, argument, offset in self._pointers:
                write_address(argument, offset, addresses[key] + start)
            for key, start, argument, span, encode in self._maps:
                argument[span] = encode(addresses[key] + start)
            self._start(stream)
