"""Turns a listing into the engine's code. An instruction is refused only if a wave reaches it."""

import ctypes
import re
from collections.abc import Callable, Sequence
from functools import cache

from ckprof.profiler.runtime.assembly.listing import Instruction, Listing
from ckprof.profiler.runtime.devices.interpreter import alu, memory
from ckprof.profiler.runtime.devices.interpreter.alu import Modifiers
from ckprof.profiler.runtime.devices.interpreter.encoding import (
    File,
    Kind,
    Step,
    UnknownError,
    engine,
)
from ckprof.profiler.runtime.devices.interpreter.operands import constant, integer, operand

Decoder = Callable[[str, Sequence[str], Modifiers], list[Step]]

# In the order of `Format` in kernels/arch/emulator/interface.hpp, with the end of the name that
# lane_maps.hpp gives to such an instruction.
_MATRIX_TYPES = {
    "f16": (0, ""), "bf16": (1, ""), "f32": (2, ""), "xf32": (2, "_xf32"), "f64": (3, "_f64"),
    "i8": (4, "_i8"), "fp8": (6, "_f8"), "bf8": (8, "_f8"),
}  # fmt: skip
_BRANCHES = {
    "s_branch": (Kind.BRANCH_IF_ZERO, "0"),
    "s_cbranch_scc0": (Kind.BRANCH_IF_ZERO, "scc"),
    "s_cbranch_scc1": (Kind.BRANCH_IF_NONZERO, "scc"),
    "s_cbranch_vccz": (Kind.BRANCH_IF_ZERO, "vcc"),
    "s_cbranch_vccnz": (Kind.BRANCH_IF_NONZERO, "vcc"),
    "s_cbranch_execz": (Kind.BRANCH_IF_ZERO, "exec"),
    "s_cbranch_execnz": (Kind.BRANCH_IF_NONZERO, "exec"),
}
_ENCODING = re.compile(r"_(e32|e64|sdwa|dpp)$")
# The halves of a symbol's address, as they are added to the result of s_getpc, which is 0 here.
_RELOCATION = re.compile(r"([\w.$]+)@(gotpc)?rel32@(lo|hi)([+-]\d+)")
_LONG_BRANCH = re.compile(r"\(([\w.$]+)-\.Lpost_getpc\d+\)(&4294967295|>>32)")


def _matrix(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    _, _, _, shape, *types = name.split("_")
    if not types or not set(types) <= _MATRIX_TYPES.keys():
        raise UnknownError
    (a_format, suffix), (b_format, _) = _MATRIX_TYPES[types[0]], _MATRIX_TYPES[types[-1]]
    if (lane_maps := engine().ckprof_lane_maps(f"mfma_{shape}{suffix}".encode())) < 0:
        raise UnknownError
    result, a, b = map(operand, texts[:3])
    is_double = types == ["f64"]
    if (c := operand(texts[3], "d" if is_double else "f")).file == File.CONSTANT:
        # It stands for every element.
        bits = c.constant if is_double else c.constant % 2**32 * (2**32 + 1)
        c = constant(bits)._replace(words=result.words)
    return [Step(Kind.MATRIX, (result,), (a, b, c), numbers=(lane_maps, a_format + 16 * b_format))]


def _wait(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    modifiers.pop("expcnt", None)
    if texts:
        bits = integer(texts[0])
        return [Step(Kind.WAIT, numbers=(bits & 15 | bits >> 14 << 4, bits >> 8 & 15))]
    vmcnt, lgkmcnt = (int(modifiers.pop(counter, -1)) for counter in ("vmcnt", "lgkmcnt"))
    return [Step(Kind.WAIT, numbers=(vmcnt, lgkmcnt))]


def _only(kind: Kind) -> Decoder:
    def decode(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
        modifiers.clear()
        return [Step(kind)]

    return decode


_DECODERS: dict[str, Decoder] = {
    r"s_nop|v_nop|s_setprio|s_sleep|s_icache_inv|s_dcache_(inv|wb)|buffer_(inv|wbl2)": _only(
        Kind.NOTHING
    ),
    r"s_endpgm": _only(Kind.END),
    r"s_trap": _only(Kind.TRAP),
    r"s_barrier": _only(Kind.BARRIER),
    r"s_waitcnt": _wait,
    r"s_getpc_b64": lambda name, texts, modifiers: alu.plain("s_mov_b64", [*texts, "0"], modifiers),
    r"s_setreg_imm32_b32": alu.set_mode,
    r"s_load_\w+": memory.scalar_load,
    r"buffer_(load|store|atomic)_\w+": memory.buffer,
    r"(global|flat|scratch)_(load|store|atomic)_\w+": memory.flat,
    r"ds_b?permute_b32": memory.permute,
    r"ds_swizzle_b32": memory.swizzle,
    r"ds_\w+": memory.lds,
    r"v_mfma_\w+_\w+": _matrix,
    r"[sv]_cmp[kx]?_[a-z]+_[a-z\d]+": alu.comparison,
    r"s_\w+_saveexec_b64": alu.save_exec,
    r"v_(read|readfirst|write)lane_b32": alu.lane_move,
    r"v_swap_b32": alu.swap,
    r"v_pk_\w+": alu.packed,
    r"v_fma_mix\w+": alu.mixed,
    r"v_cvt_pk_f32_(fp8|bf8)": alu.unpack_bytes,
    r"[sv]_\w+": alu.plain,
}


@cache
def _decoder_of(mnemonic: str) -> tuple[str, Decoder]:
    name = _ENCODING.sub("", mnemonic)
    for pattern, decoder in _DECODERS.items():
        if re.fullmatch(pattern, name):
            return name, decoder
    raise UnknownError


class Code:
    """The engine's instructions in the listing's order, followed by the second halves."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.data: dict[str, ctypes.Array[ctypes.c_char]] = {}
        """The memory of the constants and variables that the code refers to."""
        self.unknown: dict[int, str] = {}
        """What the engine lacks, by the line that needs it."""
        self.vector_registers = 1
        firsts, seconds = [], list[bytes]()
        decoded: dict[str, list[Step]] = {}
        for instruction, line in zip(listing.instructions, listing.lines, strict=True):
            try:
                if instruction.text not in decoded:
                    decoded[instruction.text] = self._decode(instruction)
                first, *second = decoded[instruction.text]
            except UnknownError as error:
                part = f"{error} of " * bool(error.args)
                self.unknown[line] = part + _ENCODING.sub("", instruction.mnemonic)
                first, second = Step(Kind.UNKNOWN), []
            place = len(listing.instructions) + 1 + len(seconds)
            firsts.append(first.pack(line, place if second else 0))
            seconds += [half.pack(line) for half in second]
        past_the_end = Step(Kind.TRAP).pack(max(listing.lines, default=0))
        self.packed = b"".join([*firsts, past_the_end, *seconds])

    def _decode(self, instruction: Instruction) -> list[Step]:
        mnemonic, texts, written_modifiers, text = instruction
        if mnemonic in _BRANCHES:
            kind, condition = _BRANCHES[mnemonic]
            return [Step(kind, (), (operand(condition),), numbers=(self._label(texts[0]), 0))]
        if mnemonic in ("s_setpc_b64", "s_swappc_b64"):
            *link, target = map(operand, texts)
            count = len(self._listing.instructions)
            return [Step(Kind.JUMP, tuple(link), (target,), numbers=(count, 0))]
        if "@" in text or ".L" in text:
            texts = tuple(map(self._relocated, texts))
        name, decoder = _decoder_of(mnemonic)
        try:
            steps = decoder(name, texts, modifiers := dict(written_modifiers))
        except ValueError:  # The assembler took these operands, so it is of another form.
            raise UnknownError from None
        if modifiers:
            raise UnknownError(f"the modifier {next(iter(modifiers))}")
        for step in steps:
            for each in (*step.results, *step.sources):
                if each.file == File.VECTOR:
                    self.vector_registers = max(self.vector_registers, each.register + each.words)
        return steps

    def _label(self, name: str) -> int:
        if name not in self._listing.labels:
            raise UnknownError(f"the symbol {name}")
        return self._listing.labels[name]

    def _relocated(self, text: str) -> str:
        if found := _LONG_BRANCH.fullmatch(text):
            return "0" if found[2] == ">>32" else str(self._label(found[1]))
        if not (found := _RELOCATION.fullmatch(text)):
            return text
        name, indirect, half, addend = found.groups()
        content = self._listing.data.get(name)
        address = self._address(name, content) if content else self._label(name)
        if indirect:
            address = self._address(f"{name}@got", address.to_bytes(8, "little"))
        # The addends include the distance from s_getpc's result to the literal.
        if half == "lo":
            return str((address + int(addend) - 4) % 2**32)
        return str(address + int(addend) - 12 >> 32)

    def _address(self, name: str, content: bytes | bytearray) -> int:
        if name not in self.data:
            self.data[name] = padded(content)
        return ctypes.addressof(self.data[name])


def padded(content: bytes | bytearray) -> "ctypes.Array[ctypes.c_char]":
    """A copy with room behind it, since the compiler widens scalar loads to up to 64 bytes."""
    return ctypes.create_string_buffer(bytes(content), len(content) + 64)
