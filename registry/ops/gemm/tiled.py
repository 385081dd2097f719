"""The kernels in which a block computes a whole tile, or one slice of its reduction."""

from typing import Literal

from pydantic import Field

from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.copies import plan_on_padded, unaligned_operands
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.portable import (
    GEMM_IDENTITY,
    gemm_loop,
    gemm_split_choices,
    gemm_summary,
    plan_tiles,
    require_matrices,
)
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField, k_contiguous
from ckprof.registry.ops.gemm.table import grouped_tables, product_table
from ckprof.registry.parts.vectors import widest_vector


class Tiled(PipelinedInstance[GemmProblem]):
    """One block for each tile of C, or with split-K for each slice of a tile's reduction.

    Slices keep their sums unrounded in the workspace. A last launch rounds them, and applies the
    epilogue once. The epilogue is compiled in; sizes, strides and scalars are passed at launch.
    """

    op = GemmProblem.op
    kernel = "tiled"
    identity = (*GEMM_IDENTITY, "reduction")
    kind = ("dtype", "layout")

    layout: LayoutField
    reduction: Literal["two_stage", "atomic"] = Field(
        default="two_stage",
        description="two_stage: slices are stored apart and added in order, which repeats bit for "
        "bit. atomic: they add into one cleared copy, which needs less workspace.",
    )

    @derived
    def main_loop(self) -> PipelinedLoop:
        return gemm_loop(self, self.layout)

    def summary(self) -> str:
        return gemm_summary(self.main_loop, "atomic" * (self.reduction == "atomic"))

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return gemm_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        loop, is_atomic = self.main_loop, self.reduction == "atomic"
        # Instances with narrower loads are there to read such matrices in place.
        is_wide = self.a_vector == self.b_vector == widest_vector(self.dtype)
        padded = unaligned_operands(problem) if is_wide else ()

        def plan(inner: GemmProblem) -> ProgramPlan:
            require_matrices(loop, inner, padded)
            table = product_table(inner, self.block, offset_bits=self.offset_bits)
            return plan_tiles(loop, table, target, split_k, atomic=is_atomic)

        return plan_on_padded(problem, padded, plan)


class Grouped(PipelinedInstance[GroupedGemmProblem]):
    """The tiles of up to 32 groups in one launch, whose argument lists their tensors."""

    op = GroupedGemmProblem.op
    kernel = "tiled"
    identity = (*GEMM_IDENTITY, "persistent")
    kind = ("dtype", "layout")

    layout: LayoutField
    persistent: bool = Field(
        default=False, description="Launch only as many blocks as can be active, and let them loop."
    )

    @derived
    def main_loop(self) -> PipelinedLoop:
        return gemm_loop(self, self.layout)

    def summary(self) -> str:
        return gemm_summary(self.main_loop, "loop" * self.persistent)

    def split_choices(self, problem: GroupedGemmProblem, target: Target) -> tuple[int, ...]:
        return gemm_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GroupedGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        loop = self._unpacking_loop(problem.b_dtype) if problem.b_dtype else self.main_loop
        require_matrices(loop, problem)
        # A kernel's argument may have 4 KiB.
        capacity = 32 if len(problem.fusion.tensors) < 2 else 24
        tables = grouped_tables(problem, self.block, capacity, offset_bits=self.offset_bits)
        plans = [
            plan_tiles(loop, table, target, split_k, persistent=self.persistent) for table in tables
        ]
        return ProgramPlan.in_turn(plans)

    def _unpacking_loop(self, b_dtype: DType) -> PipelinedLoop:
        """B is converted to A's type in registers, on its way to shared memory."""
        loop = pipelined_loop(self, k_contiguous(self.layout), sources=(self.dtype, b_dtype))
        try:
            loop.validate()
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
        return loop
