"""Scaled GEMM that unpacks its operands on their way to shared memory."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.portable import gemm_split_choices
from ckprof.registry.ops.gemm.problem import LayoutField, k_contiguous
from ckprof.registry.ops.scaled_gemm.portable import (
    SCALED_IDENTITY,
    plan_scaled_tiles,
    require_shuffled_vectors,
    scale_group,
    unpacked_type,
    unpacking_work,
    validate_scaled_loop,
)
from ckprof.registry.ops.scaled_gemm.problem import (
    SCALED_KIND,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)
from ckprof.registry.ops.scaled_gemm.scales import MX_DEPTH

LoadWidth = Literal[1, 2, 4, 8, 16, 32]


class Unpacking(PipelinedInstance[ScaledGemmProblem]):
    """Operands are unpacked in registers on their way to shared memory, once for all waves.

    Each block of scales is summed apart, and added to the total in fp32.
    """

    op = ScaledGemmProblem.op
    keeps_subnormals = False
    kernel = "unpacking"
    identity = SCALED_IDENTITY
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField
    layout: LayoutField = "mk_nk"
    a_vector: LoadWidth = Field(description="Elements per global load of A.")  # type: ignore[assignment]
    b_vector: LoadWidth = Field(description="Elements per global load of B.")  # type: ignore[assignment]

    @derived
    def main_loop(self) -> PipelinedLoop:
        element = unpacked_type(self.dtype, self.b_dtype, self.atom)
        return pipelined_loop(self, k_contiguous(self.layout), element, (self.dtype, self.b_dtype))

    @model_validator(mode="after")
    def _loads_are_whole(self) -> Self:
        loop = self.main_loop
        validate_scaled_loop(self.kernel, loop)
        for name, source, operand in zip("ab", loop.sources, (loop.a, loop.b), strict=True):
            least = 8 if source.bits < loop.element.bits == 8 else source.whole_bytes
            if operand.vector < least:
                raise ValueError(f"{name}_vector must be at least {least} for {source}")
        if self.block.k % MX_DEPTH:
            raise ValueError(f"block K must be a multiple of {MX_DEPTH}, as blocks of scales are")
        return self

    def summary(self) -> str:
        return f"unpack {self.block} {self.main_loop.pipeline_summary}"

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return gemm_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        loop = self.main_loop
        group = scale_group(loop, problem.scales, grain=self.atom.k * loop.steps_per_read)
        if problem.preshuffle:
            require_shuffled_vectors(loop)
        return plan_scaled_tiles(
            self.kernel,
            loop,
            problem,
            target,
            split_k,
            group=group,
            load_widths=(self.a_vector, self.b_vector),
            scaled_work=unpacking_work,
        )
