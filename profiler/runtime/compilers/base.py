"""What a compiler provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ckprof.registry.core.package import PACKAGE
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.targets import Target

KERNELS = PACKAGE / "kernels"
HIP_STAND_IN = KERNELS / "arch" / "stand_in"
"""The include folder whose `hip/hip_runtime.h` takes the place of ROCm's."""


class RejectedError(CompileError):
    """The source itself is at fault, and compiling it is slow. The cache keeps this answer."""


@dataclass(frozen=True)
class Resources:
    """The resources that one kernel uses. Register counts are per lane."""

    registers: int
    """All vector registers, accumulators included."""
    accumulator_registers: int = 0
    scalar_registers: int = 0
    spills: int = 0
    """Spilled registers."""
    scratch_bytes: int = 0


@dataclass(frozen=True)
class Compiled:
    """A compiler's output."""

    code: bytes
    resources: Resources | None
    """None for the emulator's host code."""
    assembly: str = ""
    companion: bytes = b""
    """What a `Language` needs to complete a launch, such as metadata or a host library."""
    compiler: str = ""
    """For a foreign kernel, the compiler's name and version as the results show them."""
    shared_bytes: int | None = None
    """For a foreign kernel, the shared memory that the compiler has laid out."""


@dataclass(frozen=True)
class Binary:
    """A compiled kernel in the cache."""

    key: str
    """The compile key: a hash of source, headers, flags, target and compiler version."""
    path: Path
    """The loadable file."""
    resources: Resources | None
    compiler: str = ""
    shared_bytes: int | None = None

    @property
    def companion_path(self) -> Path:
        """The file exists only if the compiler gave a companion."""
        return self.path.with_name("companion.bin")

    @property
    def source_path(self) -> Path:
        return self.path.with_name("source.cpp")

    @property
    def assembly_path(self) -> Path:
        """PTX for NVIDIA targets. The file is empty for the emulator's host code."""
        return self.path.with_name("assembly.txt")


class Identified(Protocol):
    """The parts of a `Compiler` that a compile key depends on."""

    @property
    def target(self) -> Target: ...

    @property
    def identity(self) -> str: ...

    @property
    def unused_headers(self) -> tuple[str, ...]: ...


class Compiler(ABC):
    """Turns a translation unit into loadable code. `compile` is called from several threads."""

    target: Target

    @property
    @abstractmethod
    def identity(self) -> str:
        """Everything but source and headers that decides the output: version, flags, target."""

    @property
    def unused_headers(self) -> tuple[str, ...]:
        """Headers that an `#if` hides from this compiler. Editing them recompiles nothing."""
        return ("arch/nvidia.hpp",) if self.target.vendor == "amd" else ("arch/amd.hpp",)

    @abstractmethod
    def compile(self, source: str) -> Compiled:
        """Compile with `KERNELS` on the include path, or raise `CompileError`."""

    def release(self) -> None:  # noqa: B027 - most compilers hold nothing.
        """Give back memory that was kept to speed up a batch of compiles. It stays usable."""
