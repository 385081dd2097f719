"""Decodes one operand: registers or a constant, with the modifiers that are written around it."""

import re
import struct
from functools import cache

from ckprof.profiler.runtime.devices.interpreter.encoding import (
    NONE,
    File,
    Operand,
    Rest,
    UnknownError,
)

FIRST_AGPR = 256

_REGISTERS = re.compile(r"([sva])(?:(\d+)|\[(\d+)(?::(\d+))?\])")
_FILES = {
    "s": (File.SCALAR, 0, 102),
    "v": (File.VECTOR, 0, 256),
    "a": (File.VECTOR, FIRST_AGPR, 256),
}
# The hardware's operand number, and the size in words. MODE has none, and takes a free one.
_SPECIAL = {
    "vcc": (106, 2), "vcc_lo": (106, 1), "vcc_hi": (107, 1), "m0": (124, 1),
    "exec": (126, 2), "exec_lo": (126, 1), "exec_hi": (127, 1), "scc": (253, 1),
    "src_scc": (253, 1), "mode": (254, 1),
}  # fmt: skip
_WRAPPED = re.compile(r"(neg|abs|sext)\((.+)\)|(-)([^\d].*)|(\|)(.+)\|")
_FLOAT_OF_BYTES = {2: "e", 4: "f", 8: "d"}


def size_of(letter: str) -> int:
    """The bytes of a type in an `Operation`. A flag is a mask of 64 lanes."""
    return 8 if letter == "?" else struct.calcsize(letter)


def constant(bits: int) -> Operand:
    return Operand(bits % 2**64, file=File.CONSTANT)


@cache
def operand(text: str, letter: str = "I") -> Operand:
    """The operand, where the instruction reads it as the type `letter`."""
    sign = 1 << 8 * size_of(letter) - 1
    if found := _WRAPPED.fullmatch(text):
        how, inside = filter(None, found.groups())
        inner = operand(inside, letter)
        if how == "sext":
            return inner._replace(rest=Rest.SIGN_EXTENDED)
        return inner._replace(flipped=sign) if how in ("neg", "-") else inner._replace(cleared=sign)
    if text == "off":
        return NONE
    return _plain(text, letter)._replace(is_mask=letter == "?")


def _plain(text: str, letter: str) -> Operand:
    if text in _SPECIAL:
        number, words = _SPECIAL[text]
        return Operand(register=number, file=File.SCALAR, words=words)
    if found := _REGISTERS.fullmatch(text):
        file, start, size = _FILES[found[1]]
        first = int(found[2] or found[3])
        if first <= (last := int(found[4] or first)) < size:
            return Operand(register=start + first, file=file, words=last - first + 1)
    if re.fullmatch(r"-?\d+\.\d+", text):
        packed = struct.pack(_FLOAT_OF_BYTES[size_of(letter)], float(text))
        return constant(int.from_bytes(packed, "little"))
    value = integer(text)
    # A literal has 32 bits, which in fp64 are the upper ones. Small integers are no literals.
    return constant(value << 32 if letter == "d" and 64 < value < 2**32 else value)


def integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise UnknownError(f"the operand {text}") from None


def part_of(whole: Operand, shift: int, bits: int) -> Operand:
    return whole._replace(shift=shift, bits=bits)


def words_of(whole: Operand, first: int, count: int) -> Operand:
    """Some registers of a range, or the same words of a constant."""
    if whole.file == File.CONSTANT:
        return whole._replace(constant=whole.constant >> 32 * first)
    return whole._replace(register=whole.register + first, words=count)
