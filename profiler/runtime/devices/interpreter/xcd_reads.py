"""Records which XCDs of an MI300X load each cache line, while the machine-code engine runs."""

import ctypes
from typing import Self

from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED
from ckprof.registry.arithmetic import ceil_div

LINE_BYTES = 128


class XcdReads(ctypes.Structure):
    """`kernels/arch/interpreter/instruction.hpp` has the same struct."""

    _fields_ = (
        ("readers", ctypes.POINTER(ctypes.c_uint8)),
        ("start", ctypes.c_uint64),
        ("lines", ctypes.c_uint64),
        ("line_bytes", ctypes.c_uint64),
        ("xcds", ctypes.c_uint64),
    )

    @classmethod
    def watching(cls, addresses: range) -> Self:
        """Lines count from the first of the addresses."""
        lines = ceil_div(len(addresses), LINE_BYTES)
        readers = (ctypes.c_uint8 * lines)()
        return cls(readers, addresses.start, lines, LINE_BYTES, INTERPRETED.card.xcds)

    def fetched_bytes(self, addresses: range) -> int:
        """What all L2 caches together fetch of these addresses, if none ever evicts a line."""
        first = (addresses.start - self.start) // LINE_BYTES
        end = ceil_div(addresses.stop - self.start, LINE_BYTES)
        return LINE_BYTES * int.from_bytes(self.readers[first:end]).bit_count()
