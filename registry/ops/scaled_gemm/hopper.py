"""Scaled GEMM in 8-bit floats on the Hopper schedule."""

from math import gcd
from typing import Self

from pydantic import model_validator

from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, Scaled
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.hopper_tiles import (
    hopper_split_choices,
    plan_hopper_gemm,
    require_gemm_target,
)
from ckprof.registry.ops.gemm.problem import LayoutField, k_contiguous
from ckprof.registry.ops.scaled_gemm.problem import (
    SCALED_KIND,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)
from ckprof.registry.ops.scaled_gemm.scales import OperandScales

# A lane holds one factor for each run of columns that share a scale, so runs must not be short.
_FEWEST_SCALE_COLUMNS = 32
_LONGEST_STEP = 128


class HopperScaledGemm(HopperInstance[ScaledGemmProblem]):
    """GEMM's Hopper kernel, which multiplies each step's products by their scales as it adds them.

    Scales that do not change along K are applied once, to the finished sums.
    """

    op = ScaledGemmProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout", "b_dtype")
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField
    layout: LayoutField

    @model_validator(mode="after")
    def _operands_are_byte_floats(self) -> Self:
        if not all(it.is_fp8 and it in self.atom.dtypes for it in (self.dtype, self.b_dtype)):
            raise ValueError("dtype and b_dtype must each be fp8 or bf8")
        return self

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous(self.layout), takes_8_bits=True)

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return hopper_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.preshuffle, "TMA arranges the weights itself; drop preshuffle")
        columns = scale_columns(self.main_loop, problem.scales)
        self.main_loop.require_accuracy(problem, problem.k, what_is_scaled(problem.scales))
        return plan_hopper_gemm(
            self.main_loop,
            problem,
            target,
            split_k,
            kernel="scaled_gemm",
            scales=(members(Right=self.b_dtype), problem.scales.reachable()),
            scale_columns=columns,
        )


def what_is_scaled(scales: OperandScales) -> Scaled:
    """Which of wgmma's errors the scales can magnify."""
    is_brief = all(0 < each.depth <= _LONGEST_STEP for each in scales.values())
    return "nothing" if not scales else "steps" if is_brief else "lines"


def scale_columns(loop: HopperLoop, scales: OperandScales, column_run: int = 0) -> int:
    """`WorkTiles.scale_columns`. `column_run` is that of `ScaleView`, if it is not the tile's N."""
    if not scales.depth:
        return 0
    refuse_unless(scales.depth % loop.block.k == 0, "a step spans several scales along K")
    of_b = scales.get("b")
    columns = gcd(loop.part_columns, *((of_b.lines, column_run) if of_b and of_b.depth else ()))
    refuse_unless(
        columns >= _FEWEST_SCALE_COLUMNS, "the blocks of b_scale are too narrow for its parts"
    )
    return columns
