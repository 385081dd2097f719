"""NVIDIA's run-time compiler. It needs no GPU and no driver.

NVRTC holds process-wide locks for parts of a compile, so threads alone would not fill many cores.
Each compile runs in a helper process instead, and helpers are kept for the next one.
"""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ckprof.profiler.runtime.compilers.base import KERNELS, Compiled, Compiler, Resources
from ckprof.profiler.runtime.compilers.helpers import Helpers
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.targets import Target

# NVRTC's own cache is off, because a hit in it comes without the resource report.
_FLAGS = ("-std=c++20", "-default-device", "-minimal", "-no-cache", "--ptxas-options=-v")


class Nvrtc(Compiler):
    """`target_id` names a chip, such as `sm_110`, that takes the kernels of an older `target`."""

    def __init__(self, target: Target, target_id: str = "") -> None:
        self.target = target
        self._chip = target_id or target.name

    @cached_property
    def _flags(self) -> tuple[str, ...]:
        newest = max(_call("nvrtcGetSupportedArchs")[0])
        known = int(self._chip.removeprefix("sm_").removesuffix("a")) <= newest
        # For a chip newer than NVRTC, the driver finishes the compile from PTX.
        return (f"-arch={self._chip if known else f'compute_{newest}'}", *_FLAGS)

    @cached_property
    def version(self) -> str:
        """NVRTC's version with its build number, which only the header of generated PTX gives."""
        return _helpers.ask(_Helper.version)

    @property
    def identity(self) -> str:
        return " ".join(("nvrtc", self.version, *self._flags))

    @property
    def unused_headers(self) -> tuple[str, ...]:
        return (*super().unused_headers, "arch/emulator.hpp")

    def compile(self, source: str, flags: Sequence[str] = ()) -> Compiled:
        return _helpers.ask(_Helper.compile, source, (*self._flags, *flags, f"-I{KERNELS}"))

    def release(self) -> None:
        _helpers.release()


def nvrtc_release() -> int:
    """The major number of the CUDA release that NVRTC belongs to, or `CompileError`."""
    return int(_call("nvrtcVersion")[0])


def _call(function: str, *arguments: object) -> list[Any]:
    try:
        from cuda.bindings import nvrtc

        status, *results = getattr(nvrtc, function)(*arguments)
    except (ImportError, RuntimeError) as error:
        raise CompileError(
            "NVRTC is not installed, and NVIDIA targets need it. Install ckprof's cuda extra."
        ) from error
    if status:
        raise CompileError(f"{function} failed with {status.name}")
    return list(results)


def _fetch(program: object, part: str) -> bytes:
    [size] = _call(f"nvrtcGet{part}Size", program)
    content = bytearray(size)
    if size:
        _call(f"nvrtcGet{part}", program, content)
    return bytes(content)


def _text(content: bytes) -> str:
    return content.rstrip(b"\0").decode(errors="replace")


def _resources(log: str) -> Resources | None:
    registers = re.search(r"Used (\d+) registers", log)
    stack = re.search(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
    if not (registers and stack):
        return None
    return Resources(int(registers[1]), spills=int(stack[2]) // 4, scratch_bytes=int(stack[1]))


class _Helper:
    """The object that lives in a helper process."""

    def __init__(self) -> None:
        os.nice(5)  # A worker that is timing kernels must not wait for a core.

    def version(self) -> str:
        ptx = self.compile("", ("-minimal", "-no-cache")).assembly
        return " ".join(re.findall(r"V\d+\.\d+\.\d+", ptx) or map(str, _call("nvrtcVersion")))

    def compile(self, source: str, flags: tuple[str, ...]) -> Compiled:
        [program] = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
        try:
            _call("nvrtcCompileProgram", program, len(flags), [flag.encode() for flag in flags])
            ptx, log = _fetch(program, "PTX"), _text(_fetch(program, "ProgramLog"))
            return Compiled(_fetch(program, "CUBIN") or ptx, _resources(log), _text(ptx))
        except CompileError as error:
            raise CompileError(_text(_fetch(program, "ProgramLog")).strip() or str(error)) from None
        finally:
            _call("nvrtcDestroyProgram", program)


_helpers = Helpers(_Helper, "NVRTC")
