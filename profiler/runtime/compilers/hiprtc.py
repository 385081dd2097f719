"""AMD code objects from the installed ROCm's own compiler."""

import logging
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang, amd_flags
from ckprof.profiler.runtime.compilers.base import KERNELS, Compiled, Compiler
from ckprof.profiler.runtime.compilers.code_object import CodeObject, resources_in
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.rocm import find_runtime, library_in
from ckprof.registry.core.launch import Launch
from ckprof.registry.errors import CompileError, DeviceError
from ckprof.registry.hardware.targets import Target

_PROCESS = Path(__file__).with_name("hiprtc_process.py")
_EMPTY_KERNEL = Launch("arch/amd_probe.hpp", "probe", {}, blocks=1, threads=64)
_FROM_OUTSIDE = (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class RejectedError(CompileError):
    """hiprtc rejected the source, and would do so again. It was not killed from outside."""


class Hiprtc(Compiler):
    """Raises `CompileError` where hiprtc is absent, too old, or does not know the target."""

    def __init__(self, target: Target, target_id: str = "") -> None:
        self.target = target
        self._library, self._flags = _library(), amd_flags(target, target_id)
        # hiprtcVersion is the same in many releases, but a code object names its compiler's build.
        self._toolchain = CodeObject.read(self._code(source_of(_EMPTY_KERNEL, target))).toolchain

    @property
    def identity(self) -> str:
        return " ".join(("hiprtc", self._toolchain, *self._flags))

    def compile(self, source: str, flags: Sequence[str] = ()) -> Compiled:
        code = self._code(source, flags)
        return Compiled(code, resources_in(code))

    def _code(self, source: str, flags: Sequence[str] = ()) -> bytes:
        with TemporaryDirectory(prefix="ckprof-") as folder:
            output = Path(folder, "kernel.hsaco")
            options = (*self._flags, *flags, f"-I{KERNELS}")
            finished = subprocess.run(
                [sys.executable, "-P", _PROCESS, self._library, output, *options],
                input=source,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if finished.returncode or not output.exists():
                raise (CompileError if -finished.returncode in _FROM_OUTSIDE else RejectedError)(
                    finished.stderr.strip() or f"hiprtc ended with status {finished.returncode}"
                )
            return output.read_bytes()


def _library() -> Path:
    """The hiprtc of the same ROCm as the runtime."""
    try:
        folder = find_runtime().parent
    except DeviceError as error:
        raise CompileError(str(error)) from error
    if not (library := library_in(folder, "libhiprtc.so")):
        raise CompileError(f"there is no libhiprtc.so in {folder}")
    return library


class HiprtcOrClang(Compiler):
    """hiprtc, and the bundled clang for each kernel that hiprtc rejects.

    The identity names both, so a compile key still decides which of them builds a kernel, and how.
    """

    def __init__(self, hiprtc: Hiprtc, clang: AmdClang) -> None:
        self.target = hiprtc.target
        self._hiprtc, self._clang = hiprtc, clang

    @property
    def identity(self) -> str:
        return f"{self._hiprtc.identity}; for kernels that it rejects, {self._clang.identity}"

    def compile(self, source: str, flags: Sequence[str] = ()) -> Compiled:
        try:
            return self._hiprtc.compile(source, flags)
        except RejectedError as error:
            rejection = str(error)
        try:
            compiled = self._clang.compile(source, flags)
        except CompileError as error:
            raise CompileError(f"{rejection}\nThe bundled clang rejects it too:\n{error}") from None
        logging.getLogger("ckprof").info(
            "the bundled clang built a kernel that hiprtc rejects: %s", rejection
        )
        return compiled


@cache
def best_amd_compiler(target: Target, target_id: str) -> Compiler:
    """hiprtc with the bundled clang, or only clang if hiprtc cannot build an empty kernel."""
    clang = AmdClang(target, target_id)
    try:
        return HiprtcOrClang(Hiprtc(target, target_id), clang)
    except CompileError:
        return clang
