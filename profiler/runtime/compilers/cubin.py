"""What an NVIDIA cubin says about one of its kernels."""

import io
import struct
from collections.abc import Iterator
from typing import Any

from ckprof.profiler.runtime.compilers.base import Resources

# From sm_90 on, a kernel's shared section starts with the part that the system keeps.
_RESERVED_BYTES = 1024
_HAS_SIZE = 4
_FRAME_BYTES, _REGISTERS = 0x11, 0x2F


def cubin_usage(code: bytes, symbol: str) -> tuple[Resources | None, int]:
    """The kernel's resources and its static shared memory. PTX has neither yet.

    A cubin does not tell spills from local arrays, so both count only as scratch.
    """
    from elftools.elf.elffile import ELFFile  # It is slow to import.

    if not code.startswith(b"\x7fELF"):
        return None, 0
    elf: Any = ELFFile(io.BytesIO(code))
    # The reader refuses some of NVIDIA's own sections, so only their headers are read.
    headers = (elf._get_section_header(index) for index in range(elf.num_sections()))
    sections = {elf._get_section_name(header): header for header in headers}
    names = [each.name for each in elf.get_section_by_name(".symtab").iter_symbols()]
    info = sections[".nv.info"]
    facts = {
        kind: value
        for kind, owner, value in _facts(code[info["sh_offset"] :][: info["sh_size"]])
        if names[owner] == symbol
    }
    shared = sections.get(f".nv.shared.{symbol}")
    resources = Resources(facts[_REGISTERS], scratch_bytes=facts.get(_FRAME_BYTES, 0))
    reserved_bytes = _RESERVED_BYTES * (".nv.shared.reserved.0" in sections)
    return resources, max(shared["sh_size"] - reserved_bytes, 0) if shared else 0


def _facts(info: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, the function's index among the symbols, and the value of each fact that we read."""
    at = 0
    while at < len(info):
        form, kind, size = struct.unpack_from("<BBH", info, at)
        if kind in (_FRAME_BYTES, _REGISTERS):
            yield kind, *struct.unpack_from("<II", info, at + 4)
        at += 4 + size * (form == _HAS_SIZE)
