"""Scaled GEMM on gfx950's scaled matrix instructions."""

from dataclasses import replace
from math import lcm
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import E8M0, FP8
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.portable import gemm_split_choices
from ckprof.registry.ops.scaled_gemm.portable import (
    SCALED_IDENTITY,
    plan_scaled_tiles,
    require_shuffled_vectors,
    validate_scaled_loop,
)
from ckprof.registry.ops.scaled_gemm.problem import (
    SCALED_KIND,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)
from ckprof.registry.ops.scaled_gemm.scales import MX_DEPTH


class Microscaled(PipelinedInstance[ScaledGemmProblem]):
    """The instruction reads packed numbers and their E8M0 scales, so nothing is unpacked."""

    op = ScaledGemmProblem.op
    kernel = "microscaled"
    identity = SCALED_IDENTITY
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField
    layout: Literal["mk_nk"] = Field(default="mk_nk", description="Both operands run along K.")
    a_vector: Literal[4, 8, 16] = Field(default=16, description="Bytes per global load of A.")
    b_vector: Literal[4, 8, 16] = Field(default=16, description="The same for B.")
    a_pack: Literal[16] = Field(default=16, description="Bytes of A that the swizzle keeps whole.")
    b_pack: Literal[16] = Field(default=16, description="The same for B.")
    scheduler: Literal["intrawave"] = Field(default="intrawave", description="There is no other.")

    @derived
    def main_loop(self) -> PipelinedLoop:
        """The loop counts tiles in bytes, so its element is an 8-bit type."""
        loop = pipelined_loop(self, (True, True), FP8, (self.dtype, self.b_dtype))
        a, b = loop.a._replace(bits=self.dtype.bits), loop.b._replace(bits=self.b_dtype.bits)
        return replace(loop, a=a, b=b, scaled_atom=True)

    @model_validator(mode="after")
    def _instruction_reads_both(self) -> Self:
        validate_scaled_loop(self.kernel, self.main_loop)
        for source in self.main_loop.sources:
            if source not in self.atom.dtypes:
                raise ValueError(f"{self.atom} does not read {source}")
        return self

    def summary(self) -> str:
        return f"mx {self.block} {self.main_loop.pipeline.summary}"

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return gemm_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        along_k = [scales.element for scales in problem.scales.values() if scales.depth]
        refuse_unless(set(along_k) <= {E8M0}, "takes blocks of scales only in e8m0")
        loop = self.main_loop
        if problem.preshuffle:
            require_shuffled_vectors(loop)
        # A line must hold whole loads, which are counted in bytes here.
        a, b = (lcm(8 * it.vector, it.bits) // it.bits for it in (loop.a, loop.b))
        return plan_scaled_tiles(
            self.kernel,
            loop,
            problem,
            target,
            split_k,
            group=MX_DEPTH,
            load_widths=(a, b),
            scaled_work=_work,
        )


def _work(loop: PipelinedLoop, work: Work, steps: float, group: int) -> Work:
    share = (loop.a.bits + loop.b.bits) / 16
    scales = sum(loop.block[:2]) * loop.block.k / MX_DEPTH * steps * bool(group)
    return work._replace(
        instructions=work.instructions + 10 * scales,
        cache_bytes=work.cache_bytes * share,
        shared_bytes=work.shared_bytes * share,
    )
