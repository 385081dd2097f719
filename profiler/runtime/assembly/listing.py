"""Parses LLVM's assembly for any AMD target. It knows the syntax, and no instruction's meaning."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from ckprof.registry.errors import CompileError

_CODE = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^;/]|/(?!/))*')
_LABEL = re.compile(r"([\w.$]+):(?:\s+|$)")
_TOKEN = re.compile(r"(,?)\s*((?:\[[^\]]*\]|\([^)]*\)|[^\s,])+)")
_MODIFIER = re.compile(r"(\w+):(.+)|(\w+cnt)\((\d+)\)")
# The assembler lets the comma before an operand be left out.
_OPERAND = re.compile(r"[sva][\d[].*|m0|(vcc|exec)(_..)?|off|-?\d.*")
_METADATA = re.compile(r"(?ms)^\s*\.amdgpu_metadata\s*$(.*?)^\s*\.end_amdgpu_metadata")
_NUMBER_BYTES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}


class Instruction(NamedTuple):
    """As in `ds_read_b64 v[0:1], v2 offset:8`."""

    mnemonic: str
    operands: tuple[str, ...]
    modifiers: Mapping[str, str]
    """One without a value, such as `offen`, maps to an empty string. `vmcnt(1)` is a modifier."""
    text: str


@dataclass
class Listing:
    """One file, which may hold several kernels and the functions that they call."""

    instructions: list[Instruction] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Each instruction's line in the file, from 1."""
    labels: dict[str, int] = field(default_factory=dict)
    """The index of the instruction that follows each label."""
    data: dict[str, bytearray] = field(default_factory=dict)
    """The constants and variables, by their labels."""
    descriptors: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each kernel's `.amdhsa_` directives, without that prefix."""
    metadata_text: str = ""

    def metadata(self, symbol: str) -> dict[str, Any]:
        """The kernel's entry in the note by which HIP launches it."""
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        note = yaml.load(self.metadata_text, loader) or {}
        for kernel in note.get("amdhsa.kernels", ()):
            if kernel[".symbol"] == f"{symbol}.kd":
                return dict(kernel)
        raise CompileError(f"the assembly has no kernel {symbol}")


def parse(text: str) -> Listing:
    listing = Listing()
    if metadata := _METADATA.search(text):
        listing.metadata_text = metadata[1]
        text = text.replace(metadata[0], "\n" * metadata[0].count("\n"))
    label = kernel = ""
    for number, whole in enumerate(text.split("\n"), 1):
        line = code[0].strip() if (code := _CODE.match(whole)) else ""
        while found := _LABEL.match(line):
            label, line = found[1], line[found.end() :]
            listing.labels[label] = len(listing.instructions)
        word, _, rest = line.replace("\t", " ").partition(" ")
        if word == ".amdhsa_kernel":
            listing.descriptors[kernel := rest.strip()] = {}
        elif word.startswith(".amdhsa_") and kernel:
            listing.descriptors[kernel][word.removeprefix(".amdhsa_")] = rest.strip()
        elif word == ".size":
            label = ""
        elif word.startswith("."):
            if label and (content := _data(word, rest.strip())):
                listing.data.setdefault(label, bytearray()).extend(content)
        elif word:
            label = ""
            listing.instructions.append(_instruction(word, rest.strip()))
            listing.lines.append(number)
    return listing


@lru_cache(maxsize=2**14)
def _instruction(mnemonic: str, rest: str) -> Instruction:
    operands, modifiers = [], {}
    for place, (comma, token) in enumerate(_TOKEN.findall(rest)):
        if found := _MODIFIER.fullmatch(token):
            modifiers[found[1] or found[3]] = found[2] or found[4]
        elif comma or not place or _OPERAND.fullmatch(token):
            operands.append(token)
        elif token != "&":
            modifiers[token] = ""
    return Instruction(mnemonic, tuple(operands), modifiers, f"{mnemonic} {rest}".strip())


def _data(directive: str, rest: str) -> bytes:
    """The bytes that a directive emits. A value that only the linker knows is left as zeros."""
    if size := _NUMBER_BYTES.get(directive):
        value = int(rest, 0) if re.fullmatch(r"-?(0x[\da-f]+|[1-9]\d*)", rest) else 0
        return (value % (1 << 8 * size)).to_bytes(size, "little")
    if directive in (".ascii", ".asciz"):
        text: bytes = codecs.escape_decode(rest[1:-1])[0]
        return text + b"\0" * (directive == ".asciz")
    if directive == ".zero":
        count, _, value_text = rest.partition(",")
        return bytes([int(value_text or "0", 0)]) * int(count, 0)
    return b""
