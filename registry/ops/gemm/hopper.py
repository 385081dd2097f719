"""GEMM on the Hopper schedule."""

from functools import partial

from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import BF16, TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.copies import plan_on_padded, plan_on_transposed_b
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
    In tf32, wgmma needs a B that runs along K, so any other is first copied. An instance for fp8 or
    bf8 with a 16-bit instruction multiplies copies in bf16, whose sums are not coarse.
    """

    op = GemmProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        a_along_k, b_along_k = k_contiguous(self.layout)
        along_k = a_along_k, b_along_k or self.dtype == TF32
        widens = self.dtype.is_fp8 and BF16 in self.atom.dtypes
        return hopper_loop(self, along_k, takes_8_bits=True, element=BF16 if widens else None)

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return hopper_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        self.main_loop.require_accuracy(problem, problem.k)
        plan = partial(plan_hopper_gemm, self.main_loop, target=target, split_k=split_k)
        if self.main_loop.element != self.dtype:
            refuse_unless(problem.k > 0, "leaves an empty reduction to kernels that copy nothing")
            return plan_on_padded(problem, ("a", "b"), plan, self.main_loop.element)
        if self.dtype == TF32 and self.layout.endswith("kn"):
            return plan_on_transposed_b(problem, partial(plan_on_aligned, plan=plan))
        return plan_on_aligned(problem, plan)
