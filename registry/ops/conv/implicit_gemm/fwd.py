"""The implicit GEMM of forward convolution."""

from functools import partial
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.implicit_gemm.gemm import (
    IMPLICIT_GEMM_IDENTITY,
    BakeField,
    ConvGemm,
    MergedGroupsField,
    Operands,
    PointwiseField,
    Shape,
)
from ckprof.registry.ops.conv.problem import ConvFwdProblem, LayoutField


class ImplicitGemmFwd(PipelinedInstance[ConvFwdProblem]):
    """Forward convolution as one GEMM for each set of merged groups.

    M runs over the output positions, N over the channels of y, and K over the taps and the channels
    of x as one index. A is x, gathered on the fly, and B is the weights.
    """

    op = ConvFwdProblem.op
    keeps_subnormals = False
    kernel = "implicit_gemm"
    identity = ("dtype", "layout", *IMPLICIT_GEMM_IDENTITY)
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    merged_groups: MergedGroupsField = 1
    pointwise: PointwiseField = False
    bake: BakeField = "layer"

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(True, True))

    @derived
    def _gemm(self) -> ConvGemm:
        return ConvGemm(self.main_loop, self.merged_groups, self.pointwise, self.bake)

    def summary(self) -> str:
        return self._gemm.summary

    def split_choices(self, problem: ConvFwdProblem, target: Target) -> tuple[int, ...]:
        tiles = self._gemm.tiles(problem, _shape(problem), problem.n)
        return self.main_loop.split_choices(tiles, self._gemm.im2col_columns(problem), target)

    def _plan(self, problem: ConvFwdProblem, target: Target, split_k: int) -> ProgramPlan:
        return self._gemm.in_any_layout(problem, partial(self._plan_nhwgc, target, split_k))

    def _plan_nhwgc(self, target: Target, split_k: int, problem: ConvFwdProblem) -> ProgramPlan:
        gemm, (_, n, k) = self._gemm, self.block
        gemm.require_geometry(problem, problem.k, n)
        gemm.require_activation_vectors(problem, k=self.c_vector, c=self.a_vector)
        gemm.require_im2col(problem, self.b_vector)
        refuse_unless(split_k == 1 or not problem.fused, "a fused epilogue needs the whole sum")
        steps = ceil_div(gemm.im2col_columns(problem), k)
        shape = _shape(problem)
        return gemm.plan_activation(
            "implicit_gemm_fwd", _Views, problem, shape, steps, target, split_k
        )


def _shape(problem: ConvFwdProblem) -> Shape:
    return Shape(prod(problem.output), problem.k)


class _Views(NamedTuple):
    operands: Operands

    def config(self) -> Config:
        gemm, problem = self.operands.gemm, self.operands.problem
        tap_columns = gemm.merged_groups * problem.c
        return {
            "bias": Buffer("w", problem.dtype, 0),
            **self.operands.config(),
            **gemm.im2col_config(problem),
            "steps_fit_taps": gemm.bakes_layer and tap_columns % gemm.loop.block.k == 0,
            "fusion": problem.fused.config,
        }
