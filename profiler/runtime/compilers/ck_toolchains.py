"""The compilers that build CK Tile: that of the user's ROCm, or else the bundled clang.

One toolchain builds both a kernel and its host code. They must share a C++ library, because the
layout of CK's arguments depends on it.
"""

import hashlib
import platform
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from ckprof.profiler.runtime.compilers.base import HIP_STAND_IN, KERNELS
from ckprof.profiler.runtime.compilers.zig import run_zig, zig_library, zig_version
from ckprof.registry.ck_tile.headers import rocm_folder
from ckprof.registry.errors import CompileError

_STAND_IN = KERNELS / "ck_glue" / "stand_in"
# CK's build adds each of these if the compiler takes it.
_TUNING = (
    ("-fno-offload-uniform-block",),
    ("-mllvm", "--lsr-drop-solution=1"),
    ("-mllvm", "-enable-post-misched=0"),
    ("-mllvm", "-amdgpu-coerce-illegal-types=1"),
)
# CK's kernels rely on having every call inlined. Only AMD's clang finishes with CK's way to ask.
_AMD_INLINING = (
    "-mllvm",
    "-amdgpu-early-inline-all=true",
    "-mllvm",
    "-amdgpu-function-calls=false",
)
_UPSTREAM_INLINING = ("-fgpu-inline-threshold=100000", "-mllvm", "-amdgpu-inline-max-bb=100000")
TUNING_OPTIONS = (*chain(*_TUNING), *_AMD_INLINING, *_UPSTREAM_INLINING)
"""All that a toolchain may choose from. The compile key has these, since choosing takes time."""
# zig passes these to its copy of libc++, which has no file of settings.
_LIBCXX_SETTINGS = (
    "ABI_VERSION=1", "ABI_NAMESPACE=__1", "HAS_THREADS", "HAS_MONOTONIC_CLOCK", "HAS_TERMINAL",
    "HAS_MUSL_LIBC=0", "DISABLE_VISIBILITY_ANNOTATIONS", "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "HAS_FILESYSTEM", "HAS_RANDOM_DEVICE", "HAS_LOCALIZATION", "HAS_UNICODE", "HAS_WIDE_CHARACTERS",
    "HAS_TIME_ZONE_DATABASE", "PSTL_BACKEND_SERIAL", "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)  # fmt: skip


class Toolchain(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """The compiler and its version, as the results show them."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """What tells it, and its headers of HIP, from any other."""

    @property
    @abstractmethod
    def flags(self) -> tuple[str, ...]:
        """Where it finds HIP's headers and the C++ library."""

    @abstractmethod
    def clang(self, *arguments: str | Path) -> str:
        """Run the compiler, or raise `CompileError` with all that it printed."""

    @abstractmethod
    def link_host(self, unit: Path, library: Path) -> None:
        """Make a library that needs no HIP runtime."""

    @cached_property
    def tuning(self) -> tuple[str, ...]:
        """The options with which CK builds its kernels."""
        inlining = _AMD_INLINING if self.name.startswith("AMD") else _UPSTREAM_INLINING
        return (*(word for it in _TUNING if self._takes(it) for word in it), *inlining)

    def _takes(self, option: Sequence[str]) -> bool:
        try:
            self.clang(*option, "-x", "c++", "-S", "-o", "-", "-")
        except CompileError:
            return False
        return True


class Bundled(Toolchain):
    """It has a stand-in for HIP's headers, and the headers of libc++ without the library."""

    @property
    def name(self) -> str:
        return f"bundled clang (zig {zig_version()})"

    @cached_property
    def identity(self) -> str:
        paths = (*sorted(_STAND_IN.rglob("*.h*")), HIP_STAND_IN / "hip" / "hip_runtime.h")
        return f"{self.name} {hashlib.sha256(b''.join(map(Path.read_bytes, paths))).hexdigest()}"

    @property
    def flags(self) -> tuple[str, ...]:
        machine = platform.machine().removesuffix("_64")
        of_libc = (f"{machine}-linux-gnu", "generic-glibc", f"{machine}-linux-any", "any-linux-any")
        folders = ("libcxx/include", "include", *(f"libc/include/{name}" for name in of_libc))
        return (
            f"--target={platform.machine()}-linux-gnu", "-nogpulib", "-nogpuinc", "-nostdinc",
            "-fdeclspec", f"-I{_STAND_IN}", "-D__GLIBC_MINOR__=31",
            *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS),
            *(f"-isystem{zig_library() / folder}" for folder in folders),
        )  # fmt: skip

    def clang(self, *arguments: str | Path) -> str:
        return run_zig("clang", *arguments)

    def link_host(self, unit: Path, library: Path) -> None:
        run_zig("ld.lld", "-shared", "--gc-sections", "--threads=1", unit, "-o", library)


class Rocm(Toolchain):
    """It builds CK as the user's own projects do, with HIP's headers and the system's library."""

    def __init__(self, root: Path, compiler: Path) -> None:
        self._root, self._compiler = root, compiler

    @cached_property
    def name(self) -> str:
        return self.clang("--version").partition("\n")[0].partition(" (")[0]

    @cached_property
    def identity(self) -> str:
        hip_version = self._root / "include" / "hip" / "hip_version.h"
        return f"{self.clang('--version').splitlines()[0]} {hip_version.read_text()}"

    @property
    def flags(self) -> tuple[str, ...]:
        return (f"--rocm-path={self._root}",)

    def clang(self, *arguments: str | Path) -> str:
        try:
            finished = subprocess.run(
                [self._compiler, *arguments], input="", capture_output=True, errors="replace"
            )
        except OSError as error:
            raise CompileError(f"cannot start {self._compiler}: {error}") from error
        if finished.returncode:
            ending = f"{self._compiler} ended with status {finished.returncode}"
            raise CompileError(finished.stderr.strip() or ending)
        return finished.stdout

    def link_host(self, unit: Path, library: Path) -> None:
        self.clang("-shared", "-Wl,--gc-sections", unit, "-o", library)


def toolchain() -> Toolchain:
    return _toolchain_of(rocm_folder())


@cache
def _toolchain_of(root: Path) -> Toolchain:
    if (root / "include" / "hip" / "hip_version.h").is_file():
        for name in ("bin/amdclang++", "llvm/bin/clang++", "lib/llvm/bin/clang++", "bin/clang++"):
            if (root / name).is_file():
                return Rocm(root, root / name)
    return Bundled()
