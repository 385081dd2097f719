"""Compiles instances for AMD targets, and reads what came out."""

import re

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.hardware.targets import TARGETS

ALL_AMD_TARGETS = [target for target in TARGETS.values() if target.vendor == "amd"]
# Of the targets with the same instructions and registers, one stands for the others.
AMD_TARGETS = list({(it.atoms, it.simd_registers): it for it in ALL_AMD_TARGETS}.values())
MATRIX = re.compile(r"v_(mfma|wmma)_")


class Kernel:
    """The first launch of an instance, from the bundled clang."""

    def __init__(self, instance, problem, target):
        self.launch = instance.program(problem, target).launches[0]
        self.binary = build(cross_compiler(target), self.launch)
        self.text = self.binary.assembly_path.read_text()

    @property
    def instructions(self):
        return instructions(self.text)

    @property
    def blocks(self):
        return re.split(r"^(?=\.LBB\d|; %bb\.)", self.text, flags=re.MULTILINE)

    @property
    def has_waterfall_loop(self):
        """Whether a loop serves lanes in turn, to give an instruction a uniform operand."""
        labels_and_code = re.split(r"^(\.LBB\w+):", self.text, flags=re.MULTILINE)[1:]
        return any(
            re.search(rf"(?s)v_readfirstlane.*s_cbranch_execnz {label}\b", code)
            for label, code in zip(labels_and_code[::2], labels_and_code[1::2], strict=True)
        )

    @property
    def main_loop(self):
        """The blocks of the outermost loop that holds the most arithmetic."""
        # LLVM's comments give each block's loop, and each loop header's parents, outermost first.
        outermost = dict(re.findall(r"^\.L(BB\w+):\s+;\s+Parent Loop (BB\w+)", self.text, re.M))
        loops = {}
        for block in self.blocks:
            header = re.match(
                r"\.L(BB\w+)" if "Loop Header" in block else r"(?s).*?Header=(BB\w+)", block
            )
            if header:
                loops.setdefault(outermost.get(header[1], header[1]), []).extend(
                    instructions(block)
                )
        return max(loops.values(), key=lambda loop: count(r"v_(mfma|wmma|\w*fma)", loop))


def instructions(text):
    return [" ".join(line.split()) for line in re.findall(r"^\t([a-z][^;\n]*)", text, re.MULTILINE)]


def count(pattern, lines):
    return sum(bool(re.match(pattern, line)) for line in lines)
