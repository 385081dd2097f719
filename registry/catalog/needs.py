"""The capabilities that a family asks of a target, so that it need not list targets by name."""

from typing import Literal

from pydantic import Field

from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.targets import KIB, Target, TargetField
from ckprof.registry.model import Model


class Needs(Model):
    """A target must meet every condition that is given."""

    vendor: Literal["amd", "nvidia"] | None = Field(default=None, description="Who makes it.")
    wave_size: Literal[32, 64] | None = Field(
        default=None, description="Threads in one wave (warp)."
    )
    atom: AtomField | None = Field(default=None, description="A matrix instruction that it has.")
    without_atom: AtomField | None = Field(
        default=None, description="A matrix instruction that it lacks. Fallbacks use this."
    )
    fp8: Literal["fp8", "fp8_fnuz"] | None = Field(
        default=None, description="The flavour of fp8 that is native to it."
    )
    shared_kib: int = Field(
        default=0, ge=0, description="The least shared memory (LDS) that one block may use, in KiB."
    )
    simd_registers: int = Field(
        default=0, ge=0, description="The least registers per lane that the waves of a SIMD share."
    )
    not_on: list[TargetField] = Field(
        default=[], description="Targets to leave out, such as one on which a tile spills."
    )

    def met_by(self, target: Target) -> bool:
        return (
            self.vendor in (None, target.vendor)
            and self.wave_size in (None, target.wave_size)
            and (not self.atom or self.atom.name in target.atoms)
            and (not self.without_atom or self.without_atom.name not in target.atoms)
            and self.fp8 in (None, target.fp8.name)
            and target.shared_bytes >= self.shared_kib * KIB
            and target.simd_registers >= self.simd_registers
            and target not in self.not_on
        )
