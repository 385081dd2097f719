"""The implicit GEMM of backward data."""

from functools import partial
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Config
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.axis import Axis
from ckprof.registry.ops.conv.implicit_gemm.gemm import (
    IMPLICIT_GEMM_IDENTITY,
    BakeField,
    ConvGemm,
    MergedGroupsField,
    Operands,
    PointwiseField,
    Shape,
)
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, LayoutField
from ckprof.registry.parts.divisor import divisor, number


class ImplicitGemm(PipelinedInstance[ConvBwdDataProblem]):
    """Backward data as one GEMM per stride phase, all in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy. A is dy, gathered on the fly, and B is the weights.
    """

    op = ConvBwdDataProblem.op
    kernel = "implicit_gemm"
    identity = ("dtype", "layout", *IMPLICIT_GEMM_IDENTITY)
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    merged_groups: MergedGroupsField = 1
    pointwise: PointwiseField = False
    bake: BakeField = "layer"

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(True, False))

    @derived
    def _gemm(self) -> ConvGemm:
        return ConvGemm(self.main_loop, self.merged_groups, self.pointwise, self.bake)

    def summary(self) -> str:
        return self._gemm.summary

    def split_choices(self, problem: ConvBwdDataProblem, target: Target) -> tuple[int, ...]:
        tiles = self._gemm.tiles(problem, _shape(problem), problem.n)
        depth = prod(problem.filter) * self.merged_groups * problem.k // problem.phases
        return self.main_loop.split_choices(tiles, depth, target)

    def _plan(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> ProgramPlan:
        return self._gemm.in_any_layout(problem, partial(self._plan_nhwgc, target, split_k))

    def _plan_nhwgc(self, target: Target, split_k: int, problem: ConvBwdDataProblem) -> ProgramPlan:
        gemm, (_, n, k), shape = self._gemm, self.block, _shape(problem)
        gemm.require_geometry(problem, problem.c, n)
        gemm.require_activation_vectors(problem, k=self.a_vector, c=self.c_vector)
        refuse_unless(problem.c % self.b_vector == 0, "C is not a multiple of the vector width")
        steps = prod(problem.filter) * ceil_div(self.merged_groups * problem.k, k)
        refuse_unless(steps <= MAX_BLOCKS, "the reduction has more than 2^31 steps")
        mean_steps = steps / shape.phases
        return gemm.plan_activation(
            self.kernel, _Views, problem, shape, mean_steps, target, split_k
        )


def _shape(problem: ConvBwdDataProblem) -> Shape:
    return Shape(problem.phase_cells, problem.c, problem.phases)


class _Views(NamedTuple):
    operands: Operands

    def config(self) -> Config:
        gemm, problem = self.operands.gemm, self.operands.problem
        return {
            **self.operands.config(),
            "k": number(problem.k, baked=gemm.bakes_layer),
            **{name: self._axis_config(axis) for name, axis in gemm.axes(problem).items()},
        }

    def _axis_config(self, axis: Axis) -> Config:
        layer, geometry = self.operands.gemm.bakes_layer, self.operands.gemm.bakes_filter
        of_filter = ("filter", "stride", "dilation", "left_pad", "tap_step", "output_step")
        return {
            **{name: number(getattr(axis, name), baked=geometry) for name in of_filter},
            "pointwise": geometry and axis.is_pointwise,
            "input": number(axis.input, baked=layer),
            "output": number(axis.output, baked=layer),
            "positions": divisor(axis.cells, baked=layer),
            "phases": divisor(axis.phases, baked=layer or (geometry and axis.stride == 1)),
        }
