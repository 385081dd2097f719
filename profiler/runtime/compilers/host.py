"""The bundled clang, compiling for the host: kernels for the emulator, and its runtime."""

import platform
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.profiler.runtime.compilers.base import KERNELS, Compiled, Compiler
from ckprof.profiler.runtime.compilers.zig import run_zig, zig_version
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.targets import Target

UNIT_NAME = "kernel.cpp"
_MACHINES = ("x86_64", "aarch64")
_OWN_FOLDER = re.compile(r'(?<=#include ")/[^"]*(?=/)')

_FLAGS = (
    # With the baseline instruction set and no fused multiply-adds, a cached binary gives the same
    # results on every machine of its architecture.
    f"--target={platform.machine()}-linux-gnu", "-ffp-contract=off",
    "-std=c++20", "-nostdinc", "-fno-exceptions", "-fno-rtti", "-fno-strict-aliasing", "-fwrapv",
    "-fPIC", "-fno-plt", "-fvisibility=hidden", "-fno-asynchronous-unwind-tables",
    # The runtime tells a wave's instructions apart by walking the chain of calls.
    "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls",
    "-DCKPROF_EMULATOR",
)  # fmt: skip

_KERNEL_FLAGS = (
    # -O0 halves the compile time but doubles the run time. -Og and -Os gain nothing.
    "-O1", "-fno-finite-loops",
    # As on a GPU, one call in the source must not become two that different lanes reach.
    "-fconvergent-functions",
    # The runtime turns these into faults.
    "-fsanitize=integer-divide-by-zero,array-bounds", "-fsanitize-minimal-runtime",
    "-fno-sanitize-recover=all", "-fstrict-flex-arrays=3",
)  # fmt: skip


class HostCompiler(Compiler):
    """Makes a shared library whose calls the emulator's runtime resolves."""

    flags: tuple[str, ...] = (*_FLAGS, *_KERNEL_FLAGS)

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def identity(self) -> str:
        return " ".join(("zig", zig_version(), *self.flags))

    @property
    def unused_headers(self) -> tuple[str, ...]:
        return ("arch/amd.hpp", "arch/nvidia.hpp")

    def compile(self, source: str) -> Compiled:
        if sys.platform != "linux" or platform.machine() not in _MACHINES:
            raise CompileError(
                f"the emulator needs Linux on {' or '.join(_MACHINES)}, "
                f"but this is {platform.system()} on {platform.machine()}"
            )
        # With separate compile and link steps, zig does not build a C library of its own first.
        with TemporaryDirectory(prefix="ckprof-") as folder:
            text, unit, library = (
                Path(folder, name) for name in (UNIT_NAME, "kernel.o", "kernel.so")
            )
            text.write_text(source, encoding="utf-8")
            # No folder is part of the compile key, so none may be part of a fault's message.
            folders = (folder, KERNELS, *_OWN_FOLDER.findall(source))
            paths = (f"-I{KERNELS}", *(f"-ffile-prefix-map={each}/=" for each in folders))
            run_zig("clang", *self.flags, *paths, "-c", text, "-o", unit)
            run_zig("ld.lld", "-shared", "-Bsymbolic", "--threads=1", unit, "-o", library)
            return Compiled(library.read_bytes(), resources=None)


class SanitizingCompiler(HostCompiler):
    """Nothing is inlined, so each return address on the stack leads to one line of the source."""

    flags = (
        *HostCompiler.flags,
        "-O0", "-gline-tables-only", "-gdwarf-4", "-fdebug-compilation-dir=.", "-DCKPROF_SANITIZE",
    )  # fmt: skip


class RuntimeCompiler(HostCompiler):
    """The runtime is built once for all targets and does most of the work, so it is optimised."""

    flags = (*_FLAGS, "-O2")
