"""What an AMD code object says about its kernels."""

import io
from dataclasses import dataclass
from typing import Any, Self

from ckprof.profiler.runtime.compilers.base import Resources
from ckprof.registry.errors import CompileError


@dataclass(frozen=True)
class CodeObject:
    """The kernel's entry in the `AMDGPU` note, which is also what HIP launches it by."""

    symbol: str
    target_id: str
    threads: int
    shared_bytes: int
    arguments: tuple[tuple[int, int], ...]
    """Offset and size in bytes of each argument, without the hidden ones that HIP fills in."""
    resources: Resources
    toolchain: str
    """The version strings of the compiler and the linker that made it."""

    @classmethod
    def read(cls, code: bytes, symbol: str | None = None) -> Self:
        """The kernel of this name, or else the only one."""
        found = [kernel for kernel in cls.read_all(code) if symbol in (None, kernel.symbol)]
        if len(found) != 1:
            raise CompileError(f"not an AMD code object with {symbol or 'one kernel'}")
        return found[0]

    @classmethod
    def read_all(cls, code: bytes) -> list[Self]:
        # These libraries are slow to import, and a run that finds its kernels cached needs neither.
        import msgpack
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        try:
            elf: Any = ELFFile(io.BytesIO(code))
            notes = (note for it in elf.iter_sections("SHT_NOTE") for note in it.iter_notes())
            [packed] = (note["n_descdata"] for note in notes if note["n_name"] == "AMDGPU")
            metadata = msgpack.unpackb(packed)
            comment = elf.get_section_by_name(".comment")
        except (ELFError, ValueError) as error:
            raise CompileError(f"not an AMD code object: {error}") from error
        return [
            cls(
                symbol=kernel[".name"],
                target_id=metadata["amdhsa.target"].removeprefix("amdgcn-amd-amdhsa--"),
                threads=kernel[".max_flat_workgroup_size"],
                shared_bytes=kernel[".group_segment_fixed_size"],
                arguments=tuple(
                    (argument[".offset"], argument[".size"])
                    for argument in kernel.get(".args", ())
                    if not argument[".value_kind"].startswith("hidden_")
                ),
                resources=Resources(
                    # On CDNA this count includes the accumulators, which share the register file.
                    registers=kernel[".vgpr_count"],
                    accumulator_registers=kernel.get(".agpr_count", 0),
                    scalar_registers=kernel[".sgpr_count"],
                    spills=kernel[".vgpr_spill_count"] + kernel[".sgpr_spill_count"],
                    scratch_bytes=kernel[".private_segment_fixed_size"],
                ),
                toolchain=comment.data().replace(b"\0", b" ").decode().strip() if comment else "",
            )
            for kernel in metadata["amdhsa.kernels"]
        ]


def resources_in(code: bytes) -> Resources | None:
    """The resources of a code object's kernel, or None if it has several."""
    kernels = CodeObject.read_all(code)
    return kernels[0].resources if len(kernels) == 1 else None
