"""Builds a CK Tile kernel and its host code, and asks that code how to launch the kernel."""

import ctypes
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Semaphore

from ckprof.profiler.runtime.compilers.base import (
    KERNELS,
    Binary,
    Compiled,
    Compiler,
    Identified,
    RejectedError,
)
from ckprof.profiler.runtime.compilers.ck_toolchains import TUNING_OPTIONS, Toolchain, toolchain
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.language import Language, packed_by
from ckprof.profiler.runtime.compilers.source import argument_of
from ckprof.profiler.runtime.compilers.zig import run_zig
from ckprof.registry.ck_tile.source import HOST_SYMBOL, LANGUAGE
from ckprof.registry.core.launch import Buffer, ForeignLaunch, Unit
from ckprof.registry.errors import CompileError, UnsupportedError

_FLAGS = (
    "-x", "hip", "-std=c++20", "-DNDEBUG", "-fuse-cuid=none", "-w", "-ferror-limit=1",
    # Before ROCm 7, CK truncates to bf16 unless told to round, which no check would pass.
    "-DCK_TILE_FLOAT_TO_BFLOAT16_DEFAULT=0",
)  # fmt: skip
_CODE_OBJECT_VERSION = "-mcode-object-version=5"
_DEVICE_FLAGS = ("--cuda-device-only", "--no-gpu-bundle-output", "-O3", _CODE_OBJECT_VERSION)
_HOST_FLAGS = (
    "--cuda-host-only", "-O1", "-fPIC", "-fvisibility=hidden",
    # The linker drops the host code that only a real runtime could serve.
    "-ffunction-sections", "-fdata-sections",
    # Members that CK leaves unset must not vary from call to call.
    "-ftrivial-auto-var-init=zero",
)  # fmt: skip
_COMPILE_BYTES = 3 * 2**29
_FIRST_ERROR = re.compile(r"^(.*):(\d+):\d+: error: (.*)", re.MULTILINE)
_TOO_MUCH_LDS = re.compile(r"error: .*?(local memory .*)")


class _Answer(ctypes.Structure):
    _fields_ = (
        ("refusal", ctypes.c_char_p),
        ("arguments", ctypes.c_void_p),
        ("size_bytes", ctypes.c_uint),
        ("alignment", ctypes.c_uint),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
    )


class CkTile(Language):
    """The companion of a binary is a library with the kernel's host code."""

    name = LANGUAGE
    # A library keeps its one answer in static memory.
    _asking = Lock()

    def identity(self, unit: Unit, device: Identified) -> str:
        flags = (*_FLAGS, *_DEVICE_FLAGS, *_HOST_FLAGS, *TUNING_OPTIONS)
        return " ".join((toolchain().identity, *flags))

    def compile(self, unit: Unit, device: Compiler) -> Compiled:
        tools, arch = toolchain(), device.target.name
        with _room(), TemporaryDirectory(prefix="ckprof-") as folder:
            text = Path(folder, "kernel.hip")
            text.write_text(unit.text)
            includes = (f"-I{each}" for each in (*unit.folders, KERNELS))
            flags = (*_FLAGS, *tools.flags, *includes, f"--offload-arch={arch}", *unit.flags)
            try:
                # The host code goes first, because it finds many illegal tiles much sooner.
                library = _host_library(tools, text, (*flags, f'-DCKPROF_ARCH="{arch}"'))
                code, assembly = _kernel(tools, text, flags, arch)
            except CompileError as error:
                if reason := _rejection(str(error), (*unit.folders, folder)):
                    raise RejectedError(f"CK rejects it: {reason}") from None
                raise
        kernel = CodeObject.read(code)
        return Compiled(code, kernel.resources, assembly, library, tools.name, kernel.shared_bytes)

    def complete(self, launch: ForeignLaunch, binary: Binary) -> ForeignLaunch:
        answers: list[_Answer] = []

        def fill(addresses: Mapping[str, int]) -> bytes:
            with self._asking:
                answer = _host_function(binary.companion_path)(argument_of(launch, addresses))[0]
                if not answer.arguments:
                    reason = (answer.refusal or b"it gives no reason").decode().rstrip("!")
                    raise UnsupportedError(f"CK's support check refuses it: {reason}")
                answers.append(_Answer.from_buffer_copy(answer))
                return ctypes.string_at(answer.arguments, answer.size_bytes)

        packed = packed_by(fill, [each for each in launch.parameters if isinstance(each, Buffer)])
        [answer] = answers
        parameter = replace(packed, alignment=answer.alignment)
        grid, block = tuple(answer.grid), tuple(answer.block)
        return replace(launch, parameters=(parameter,), grid=grid, block=block)


def _rejection(log: str, folders: tuple[str, ...]) -> str | None:
    """The first error, if it is the tile's fault. One in the system's headers may not be."""
    if (found := _FIRST_ERROR.search(log)) and found[1].startswith(folders):
        return f"{Path(found[1]).name}:{found[2]}: {found[3]}"
    return size[1] if (size := _TOO_MUCH_LDS.search(log)) else None


def _host_library(tools: Toolchain, text: Path, flags: tuple[str, ...]) -> bytes:
    unit, library = text.with_name("host.o"), text.with_name("host.so")
    tools.clang(*flags, *_HOST_FLAGS, "-c", text, "-o", unit)
    tools.link_host(unit, library)
    return library.read_bytes()


def _kernel(tools: Toolchain, text: Path, flags: tuple[str, ...], arch: str) -> tuple[bytes, str]:
    assembly, relocatable, linked = map(text.with_suffix, (".s", ".o", ".hsaco"))
    tools.clang(*flags, *_DEVICE_FLAGS, *tools.tuning, "-S", text, "-o", assembly)
    tools.clang(
        "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", _CODE_OBJECT_VERSION,
        "-c", assembly, "-o", relocatable,
    )  # fmt: skip
    run_zig("ld.lld", "-shared", "--no-undefined", relocatable, "-o", linked)
    return linked.read_bytes(), assembly.read_text()


@cache
def _room() -> Semaphore:
    """Admits as many compiles at once as the free memory holds."""
    found = re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    free_bytes = 1024 * int(found[1]) if found else 0
    # A container's limit may be far below the machine's memory. It reads "max" if there is none.
    with suppress(OSError, ValueError):
        free_bytes = min(free_bytes, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return Semaphore(max(free_bytes // _COMPILE_BYTES, 1))


@cache
def _host_function(library: Path) -> "ctypes._NamedFuncPointer":
    try:
        # The bundled clang leaves `new` and exceptions to the system's library, which NumPy needs.
        ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
        function = ctypes.CDLL(str(library))[HOST_SYMBOL]
    except OSError as error:
        raise CompileError(f"CK's host code cannot be loaded: {error}") from error
    function.argtypes, function.restype = (ctypes.c_char_p,), ctypes.POINTER(_Answer)
    return function


LANGUAGES = (CkTile(),)
