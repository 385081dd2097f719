"""AMD code objects from the installed ROCm's own compiler."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.profiler.compilers.amd_clang import AmdClang, amd_flags
from ckprof.profiler.compilers.base import KERNELS, Compiled, Compiler
from ckprof.profiler.compilers.code_object import CodeObject
from ckprof.profiler.compilers.source import source_of
from ckprof.registry.errors import CompileError
from ckprof.registry.launch import Launch
from ckprof.registry.targets import Target

_PROCESS = Path(__file__).with_name("hiprtc_process.py")
_EMPTY_KERNEL = Launch("arch/amd_probe.hpp", "probe", {}, blocks=1, threads=64)


class Hiprtc(Compiler):
    """Raises `CompileError` where hiprtc is absent, too old, or does not know the target."""

    def __init__(self, target: Target, target_id: str = "") -> None:
        self.target = target
        self._flags = amd_flags(target, target_id)
        # hiprtcVersion is the same in many releases, but a code object names its compiler's build.
        self._toolchain = CodeObject.read(self._code(source_of(_EMPTY_KERNEL, target))).toolchain

    @property
    def identity(self) -> str:
        return " ".join(("hiprtc", self._toolchain, *self._flags))

    def compile(self, source: str) -> Compiled:
        code = self._code(source)
        return Compiled(code, CodeObject.read(code).resources)

    def _code(self, source: str) -> bytes:
        with TemporaryDirectory(prefix="ckprof-") as folder:
            output = Path(folder, "kernel.hsaco")
            finished = subprocess.run(
                [sys.executable, "-P", _PROCESS, output, *self._flags, f"-I{KERNELS}"],
                input=source,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if finished.returncode or not output.exists():
                raise CompileError(
                    finished.stderr.strip() or f"hiprtc ended with status {finished.returncode}"
                )
            return output.read_bytes()


@cache
def best_amd_compiler(target: Target, target_id: str) -> Compiler:
    """hiprtc where it can build for the target, and otherwise the bundled clang."""
    try:
        return Hiprtc(target, target_id)
    except CompileError:
        return AmdClang(target, target_id)
