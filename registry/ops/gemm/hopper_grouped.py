"""Grouped GEMM on the Hopper schedule."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.hopper_tiles import (
    hopper_split_choices,
    plan_hopper_gemm,
    require_gemm_target,
)
from ckprof.registry.ops.gemm.problem import LayoutField, k_contiguous
from ckprof.registry.ops.gemm.table import ProductTable, grouped_tables

# Each group has three TMA descriptors in the kernel's argument. With few groups that stays near
# 4 KiB, and with many it takes half of the 32 KiB that CUDA allows.
_FEW_GROUPS, _MANY_GROUPS = 8, 32


class HopperGrouped(HopperInstance[GroupedGemmProblem]):
    """GEMM's Hopper kernel, whose persistent blocks take the tiles of up to 32 groups in turn."""

    op = GroupedGemmProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous(self.layout), takes_8_bits=True)

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: GroupedGemmProblem, target: Target) -> tuple[int, ...]:
        return hopper_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GroupedGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.b_dtype, "does not convert the type of B")
        # The check's tolerance follows the longest reduction, and so do the largest errors.
        self.main_loop.require_accuracy(problem, problem.reduction_length)
        capacity = _FEW_GROUPS if len(problem.m) <= _FEW_GROUPS else _MANY_GROUPS
        tables = grouped_tables(problem, self.block, capacity, stacked=self.cluster.m)
        return ProgramPlan.in_turn([self._plan_table(it, target, split_k) for it in tables])

    def _plan_table(self, table: ProductTable, target: Target, split_k: int) -> ProgramPlan:
        """Tiles differ in length, and no launch is shorter than its longest tile."""
        plan = plan_hopper_gemm(self.main_loop, table, target, split_k)
        multiply, *finish = plan.launches
        assert isinstance(multiply, LaunchPlan)
        longest = max(table.problem.members[index].k for index in table.tile_counts)
        share = table.steps * table.tiles * split_k / multiply.blocks
        least = min(share / ceil_div(longest, self.block.k), multiply.work.utilisation)
        multiply = multiply._replace(work=multiply.work._replace(utilisation=least))
        return plan._replace(launches=(multiply, *finish))
