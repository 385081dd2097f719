"""Scaled GEMM that loads preshuffled weights straight into a lane's fragments."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import require_multiple
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import INT4
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.portable import gemm_split_choices
from ckprof.registry.ops.gemm.problem import LayoutField, k_contiguous
from ckprof.registry.ops.scaled_gemm.portable import (
    SCALED_IDENTITY,
    plan_scaled_tiles,
    scale_group,
    unpacked_type,
    unpacking_work,
    validate_scaled_loop,
)
from ckprof.registry.ops.scaled_gemm.problem import (
    CHUNK_BYTES,
    PANEL_CHUNKS,
    SCALED_KIND,
    STRIP,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)
from ckprof.registry.ops.scaled_gemm.scales import MX_DEPTH


class Preshuffled(PipelinedInstance[ScaledGemmProblem]):
    """Only A passes through shared memory. Each wave loads and unpacks its own columns of B.

    That suits few rows, where B is nearly all of the traffic.
    """

    op = ScaledGemmProblem.op
    keeps_subnormals = False
    kernel = "preshuffled"
    identity = SCALED_IDENTITY
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField
    layout: LayoutField = "mk_nk"
    # These four have one possible value each, and stay because released UIDs include them.
    b_vector: Literal[1] = Field(default=1, description="B is always loaded in chunks of 16 bytes.")
    b_pack: Literal[1] = Field(default=1, description="B is never read from shared memory.")
    b_pad: Literal[0] = Field(default=0, description="B has no lines in shared memory to pad.")
    scheduler: Literal["intrawave"] = Field(default="intrawave", description="There is no other.")

    @derived
    def main_loop(self) -> PipelinedLoop:
        element = unpacked_type(self.dtype, self.b_dtype, self.atom)
        loop = pipelined_loop(self, k_contiguous(self.layout), element, (self.dtype, self.b_dtype))
        return replace(loop, b=loop.b._replace(bits=0))

    @model_validator(mode="after")
    def _steps_are_whole_panels(self) -> Self:
        validate_scaled_loop(self.kernel, self.main_loop)
        if self.b_dtype.bits == 6 or self.layout != "mk_nk":
            raise ValueError(
                "preshuffled needs the layout mk_nk, and a b_dtype that fills 16 bytes"
            )
        require_multiple("block K", self.block.k, of=self._panel_depth, because="panels of B")
        require_multiple("block N", self.block.n, of=STRIP, because="strips of B")
        if self.a_pack * self.main_loop.element.bytes != CHUNK_BYTES:
            raise ValueError(f"a_pack must make {CHUNK_BYTES} bytes")
        return self

    @property
    def _panel_depth(self) -> int:
        return PANEL_CHUNKS * CHUNK_BYTES * 8 // self.b_dtype.bits

    def summary(self) -> str:
        return f"shuffled {self.block} {self.main_loop.pipeline.summary}"

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return gemm_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(problem.preshuffle, "needs preshuffled weights")
        loop, grain = self.main_loop, MX_DEPTH if self.b_dtype == INT4 else self._panel_depth
        return plan_scaled_tiles(
            self.kernel,
            loop,
            problem,
            target,
            split_k,
            group=scale_group(loop, problem.scales, grain),
            load_widths=(self.a_vector, self.b_vector),
            scaled_work=_work,
        )


def _work(loop: PipelinedLoop, work: Work, steps: float, group: int) -> Work:
    """Every row of waves loads B for itself, and none stores or reads it in shared memory."""
    work, b_type = unpacking_work(loop, work, steps, group), loop.sources[1]
    numbers, rows = loop.block.n * loop.block.k * steps, loop.waves.m
    loads = numbers * rows * b_type.bits / (8 * CHUNK_BYTES)
    again = 2 * numbers * (rows - 1) if b_type != loop.element else 0
    return work._replace(
        instructions=work.instructions + 10 * (loads - numbers / loop.b.vector) + again,
        shared_bytes=work.shared_bytes - numbers * (rows + 1) * loop.element.bytes,
    )
