"""What builds one kind of foreign kernel, and completes its launches."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ckprof.profiler.runtime.compilers.base import Binary, Compiled, Compiler, Identified
from ckprof.registry.core.discovery import discover
from ckprof.registry.core.launch import AnyLaunch, Buffer, ForeignLaunch, Packed, Unit

# No size, stride or usual float looks like an address with these high bits.
_FIRST_MARK, _MARK_STEP = 0x5A00 << 48, 1 << 48


class Language(ABC):
    """`device` is the compiler of our own kernels. A language may use it, or only its target."""

    name: str

    @abstractmethod
    def identity(self, unit: Unit, device: Identified) -> str:
        """All that decides the output besides the target and the unit's text, flags and headers.

        It is asked for with every compile key, so it must be quick.
        """

    @abstractmethod
    def compile(self, unit: Unit, device: Compiler) -> Compiled:
        """Build the target's machine code, or raise `CompileError`. Several threads call this.

        The emulator interprets the `assembly`.
        """

    def complete(self, launch: ForeignLaunch, binary: Binary) -> ForeignLaunch:
        """Fill in what the binary's companion knows, or refuse with `UnsupportedError`."""
        return launch

    def release(self) -> None:  # noqa: B027 - most languages hold nothing.
        """Give back memory that was kept to speed up a batch of compiles."""


def language_of(unit: Unit) -> Language:
    known: Sequence[Language] = discover("ckprof.profiler.runtime.compilers.languages", "LANGUAGES")
    return next(language for language in known if language.name == unit.language)


def completed(launch: AnyLaunch, binary: Binary) -> AnyLaunch:
    """The launch as a device takes it."""
    if isinstance(launch, ForeignLaunch):
        return language_of(launch.unit).complete(launch, binary)
    return launch


def shared_bytes_of(launch: AnyLaunch, binary: Binary) -> int:
    """All shared memory of a block. The compiler's figure replaces a launch's estimate."""
    if isinstance(launch, ForeignLaunch) and binary.shared_bytes is not None:
        return binary.shared_bytes + launch.dynamic_shared_bytes
    return launch.shared_bytes


def packed_by(fill: Callable[[Mapping[str, int]], bytes], buffers: Sequence[Buffer]) -> Packed:
    """A struct that host code fills with addresses, in a form that serves any addresses.

    `fill` is given a made-up address for each buffer, by name. Every aligned word of its result
    that points into one of them becomes a place.
    """
    marks = {buffer.name: _FIRST_MARK + at * _MARK_STEP for at, buffer in enumerate(buffers)}
    content, places = bytearray(fill(marks)), []
    for at, [word] in enumerate(struct.iter_unpack("Q", content[: len(content) // 8 * 8])):
        which, within_bytes = divmod(word - _FIRST_MARK, _MARK_STEP)
        if 0 <= which < len(buffers):
            whole = buffers[which]
            skipped = within_bytes // whole.dtype.bytes
            part = replace(whole, size=whole.size - skipped, offset=whole.offset + skipped)
            places.append((8 * at, part))
            struct.pack_into("Q", content, 8 * at, 0)
    return Packed(bytes(content), tuple(places))
