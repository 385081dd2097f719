"""GEMM on the Hopper schedule."""

from functools import partial

from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.copies import plan_on_transposed_b
from ckprof.registry.ops.gemm.hopper_tiles import (
    hopper_split_choices,
    plan_hopper_gemm,
    plan_on_aligned,
    require_gemm_target,
)
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField, k_contiguous


class HopperGemm(HopperInstance[GemmProblem]):
    """Persistent blocks that stream tiles through Hopper's TMA and wgmma.

    Tiles are rasterised in groups of rows, to share the L2 cache. The slices of split-K keep their
    sums unrounded in the workspace; a second launch adds them in order and applies the epilogue.
    In tf32, wgmma needs a B that runs along K, so any other is first copied.
    """

    op = GemmProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        a_along_k, b_along_k = k_contiguous(self.layout)
        return hopper_loop(self, (a_along_k, b_along_k or self.dtype == TF32), takes_8_bits=True)

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return hopper_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        self.main_loop.require_accuracy(problem, problem.k)
        plan = partial(plan_hopper_gemm, self.main_loop, target=target, split_k=split_k)
        if self.dtype == TF32 and self.layout.endswith("kn"):
            return plan_on_transposed_b(problem, partial(plan_on_aligned, plan=plan))
        return plan_on_aligned(problem, plan)
