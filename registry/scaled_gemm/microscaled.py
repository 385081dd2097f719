"""Scaled GEMM on gfx950's scaled matrix instructions."""

from math import lcm
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.dtypes import E8M0, FP8, DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm_block import Operand
from ckprof.registry.launch import Program, Work
from ckprof.registry.model import derived
from ckprof.registry.scaled_gemm.portable import ScaledPortable
from ckprof.registry.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.scaled_gemm.scales import MX_DEPTH
from ckprof.registry.targets import Target


class Microscaled(ScaledPortable):
    """The instruction reads packed numbers and their E8M0 scales, so nothing is unpacked."""

    kernel = "microscaled"
    word = "mx"
    takes_scaled_atoms = True

    layout: Literal["mk_nk"] = Field(default="mk_nk", description="Both operands run along K.")
    a_vector: Literal[4, 8, 16] = Field(default=16, description="Bytes per global load of A.")
    b_vector: Literal[4, 8, 16] = Field(default=16, description="The same for B.")
    a_pack: Literal[16] = Field(default=16, description="Bytes of A that the swizzle keeps whole.")
    b_pack: Literal[16] = Field(default=16, description="The same for B.")
    scheduler: Literal["intrawave"] = Field(default="intrawave", description="There is no other.")

    @model_validator(mode="after")
    def _instruction_reads_both(self) -> Self:
        for source in self._sources:
            if source not in self.atom.dtypes:
                raise ValueError(f"{self.atom} does not read {source}")
        return self

    @property
    def _element(self) -> DType:
        """Tiles are counted in bytes."""
        return FP8

    @derived
    def _operands(self) -> tuple[Operand, Operand]:
        a, b = super()._operands
        return a._replace(bits=self.dtype.bits), b._replace(bits=self.b_dtype.bits)

    @property
    def _scale_grain(self) -> int:
        return MX_DEPTH

    def _group(self, problem: ScaledGemmProblem) -> int:
        return MX_DEPTH

    def _elements_per_load(self, name: str) -> int:
        """The fewest that make whole loads."""
        bits = (self.dtype if name == "a" else self.b_dtype).bits
        return lcm(8 * super()._elements_per_load(name), bits) // bits

    def _program(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> Program:
        along_k = [scales.element for scales in problem.scales.values() if scales.depth]
        refuse_unless(set(along_k) <= {E8M0}, "takes blocks of scales only in e8m0")
        return super()._program(problem, target, split_k)

    def _scaled_work(self, work: Work, steps: float, scale_group: int) -> Work:
        share = (self.dtype.bits + self.b_dtype.bits) / 16
        scales = sum(self.block[:2]) * self.block.k / MX_DEPTH * steps * bool(scale_group)
        return work._replace(
            instructions=work.instructions + 10 * scales,
            cache_bytes=work.cache_bytes * share,
            shared_bytes=work.shared_bytes * share,
        )
