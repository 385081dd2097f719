"""Decoded instructions, as `kernels/arch/interpreter/instruction.hpp` declares them."""

import ctypes
import struct
from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from itertools import count
from typing import NamedTuple

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.host import RuntimeCompiler
from ckprof.profiler.runtime.devices.emu_runtime import open_library
from ckprof.registry.core.launch import Launch
from ckprof.registry.hardware.targets import TARGETS

INTERPRETED = TARGETS["gfx942"]

_RUNTIME = Launch("arch/interpreter/runtime.hpp", "interpret", {}, blocks=1, threads=1)
_OPERAND = struct.Struct("3QH5B2?0Q")
_REST_OF_STEP = struct.Struct("P4i5B2?Q64s")

File = IntEnum("File", "NONE CONSTANT SCALAR VECTOR LANE", start=0)
Rest = IntEnum("Rest", "ZEROED SIGN_EXTENDED PRESERVED", start=0)
Action = IntEnum("Action", "LOAD STORE ATOMIC LOAD_TO_LDS", start=0)
Kind = IntEnum(
    "Kind",
    "NOTHING UNKNOWN END TRAP BARRIER WAIT BRANCH_IF_ZERO BRANCH_IF_NONZERO JUMP SCALAR_ALU "
    "VECTOR_ALU READ_LANE WRITE_LANE MATRIX PERMUTE BACKWARD_PERMUTE SCALAR_MEMORY BUFFER GLOBAL "
    "SCRATCH LDS",
    start=0,
)


class UnknownError(Exception):
    """The engine does not model an instruction. The message names the part that it lacks."""


class Operand(NamedTuple):
    constant: int = 0
    cleared: int = 0
    flipped: int = 0
    register: int = 0
    file: File = File.NONE
    words: int = 0
    shift: int = 0
    bits: int = 0
    rest: Rest = Rest.ZEROED
    is_mask: bool = False
    widens: bool = False


NONE = Operand()


class Step(NamedTuple):
    """A decoded instruction, or one half of a packed one."""

    kind: Kind
    results: tuple[Operand, ...] = ()
    sources: tuple[Operand, ...] = ()
    function: int = 0
    numbers: tuple[int, int] = (0, 0)
    action: Action = Action.LOAD
    parts: int = 1
    size_bytes: int = 0
    clamped_bytes: int = 0
    has_dpp: bool = False
    zeroes_missing_lanes: bool = False
    enabled_lanes: int = 0
    source_lanes: tuple[int, ...] = ()

    def pack(self, line: int, second_half: int = 0) -> bytes:
        operands = (*self.results, NONE, NONE)[:2] + (*self.sources, *[NONE] * 5)[:5]
        return b"".join(map(_packed, operands)) + _REST_OF_STEP.pack(
            self.function, *self.numbers, line, second_half, self.kind, self.action, self.parts,
            self.size_bytes, self.clamped_bytes, self.has_dpp, self.zeroes_missing_lanes,
            self.enabled_lanes, bytes(lane % 256 for lane in self.source_lanes),
        )  # fmt: skip


@cache
def _packed(operand: Operand) -> bytes:
    return _OPERAND.pack(*operand)


class Operation(NamedTuple):
    """A row of `operations.hpp`. Its types are letters of the `struct` module."""

    function: int
    results: str
    sources: str


class _Row(ctypes.Structure):
    _fields_ = (
        ("names", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("results", ctypes.c_char * 3),
        ("sources", ctypes.c_char * 5),
    )


@cache
def engine() -> ctypes.CDLL:
    """The engine's library, which is built on first use."""
    return open_library(build(RuntimeCompiler(INTERPRETED), _RUNTIME).path, ctypes.RTLD_LOCAL)


@cache
def operations() -> Mapping[str, Operation]:
    engine().ckprof_operations.restype = ctypes.POINTER(_Row)
    rows, found = engine().ckprof_operations(), dict[str, Operation]()
    for index in count():
        if not (row := rows[index]).names:
            break
        operation = Operation(row.function, row.results.decode(), row.sources.decode())
        found.update(dict.fromkeys(row.names.decode().split(), operation))
    return found


def operation_named(name: str) -> Operation:
    if name not in operations():
        raise UnknownError
    return operations()[name]
