"""Translates the return addresses in a sanitized kernel to the lines of its source."""

import linecache
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ckprof.profiler.runtime.compilers.base import KERNELS
from ckprof.profiler.runtime.compilers.host import UNIT_NAME
from ckprof.profiler.runtime.compilers.source import symbol_of
from ckprof.profiler.runtime.devices.emu_runtime import KernelError
from ckprof.registry.core.launch import Launch

_MOST_CHARACTERS = 100


def explained(fault: KernelError, binary: Path, kernel: int, launch: Launch) -> str:
    """The fault with each chain of calls, innermost first. `kernel` is the loaded entry."""
    from elftools.elf.elffile import ELFFile  # It is slow to import.

    with binary.open("rb") as stream:
        elf: Any = ELFFile(stream)
        [entry] = elf.get_section_by_name(".dynsym").get_symbol_by_name(symbol_of(launch))
        rows = list(_rows(elf.get_dwarf_info()))
    base, lines = kernel - entry["st_value"], [str(fault)]
    for heading, calls in (("at", fault.calls), ("the other is at", fault.other_calls)):
        # A return address belongs to the instruction after the call.
        places = _places(rows, [address - base - 1 for address in calls])
        for depth, (name, number) in enumerate(places):
            words = "  called from" if depth else heading
            lines.append(f"  {words} {name}:{number}  {_text(name, number, launch)}".rstrip())
    return "\n".join(lines)


def _rows(dwarf: Any) -> Iterator[tuple[range, str, int]]:
    """The file and line of each run of addresses."""
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        folders = [b"", *program["include_directory"]]
        names = [
            str(Path(*(part.decode(errors="replace") for part in (folders[it.dir_index], it.name))))
            for it in program["file_entry"]
        ]
        states = (entry.state for entry in program.get_entries() if entry.state)
        for state, following in pairwise(states):
            if not state.end_sequence:
                yield range(state.address, following.address), names[state.file - 1], state.line


def _places(rows: Sequence[tuple[range, str, int]], offsets: list[int]) -> list[tuple[str, int]]:
    """The file and line of each frame, except those of the runtime and the generated entry."""
    return [
        (name, number)
        for offset in offsets
        for addresses, name, number in rows
        if offset in addresses and name != UNIT_NAME
    ]


def _text(name: str, number: int, launch: Launch) -> str:
    for folder in ((KERNELS / launch.header).parent, KERNELS):
        linecache.checkcache(str(folder / name))
        if text := linecache.getline(str(folder / name), number):
            return text.strip()[:_MOST_CHARACTERS]
    return ""
