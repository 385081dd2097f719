"""Scaled GEMM for a few rows, as when a language model decodes."""

from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.skinny import SKINNY_IDENTITY, SkinnyInstance
from ckprof.registry.ops.gemm.skinny_loop import SkinnyLoop
from ckprof.registry.ops.scaled_gemm.problem import (
    SCALED_KIND,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)


class Skinny(SkinnyInstance[ScaledGemmProblem]):
    """The waves of a block take turns along K, and load A and B straight into their fragments.

    Weights are unpacked in registers, and may be preshuffled or not. Even a narrow B fills the
    device in one launch.
    """

    op = ScaledGemmProblem.op
    keeps_subnormals = False
    kernel = "skinny"
    identity = ("layout", "dtype", "b_dtype", *SKINNY_IDENTITY)
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField

    @derived
    def main_loop(self) -> SkinnyLoop:
        if self.b_dtype.bits not in (4, 8):
            raise ValueError("b_dtype must have 4 or 8 bits")
        tile = self.atom, self.block, self.waves, self.blocks_per_unit
        return SkinnyLoop(self.dtype, self.b_dtype, *tile)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        k, preshuffled = self.block.k, problem.preshuffle
        refuse_unless(problem.scales.depth % k == 0, f"needs scale blocks of {k} along K")
        kernel = "scaled_gemm/skinny.hpp", "skinny_gemm"
        parts = problem.scales.reachable(), members(preshuffled=preshuffled)
        return self.main_loop.plan(
            problem, target, split_k, kernel, *parts, preshuffled=preshuffled
        )
