"""The implicit GEMM of backward weight."""

from functools import partial
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Buffer, Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import PipelinedInstance, pipelined_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    gradient_split_choices,
    plan_weight_gradient,
    plan_weight_slices,
)
from ckprof.registry.ops.conv.implicit_gemm.gemm import (
    IMPLICIT_GEMM_IDENTITY,
    BakeField,
    ConvGemm,
    MergedGroupsField,
    PointwiseField,
)
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem, LayoutField
from ckprof.registry.parts.divisor import divisor

# Finding a row's window takes two divisions, for every load of x.
_GATHER_COST = 1.6


class ImplicitGemmBwdWeight(PipelinedInstance[ConvBwdWeightProblem]):
    """Backward weight as one GEMM for each set of merged groups.

    M runs over the channels of dy, N over the taps and the channels of x as one index, and K over
    the output positions. A is dy, and B is x, gathered on the fly. With split-K each slice writes
    an fp32 copy of dw, and a second launch adds them. Merged groups never mix.
    """

    op = ConvBwdWeightProblem.op
    kernel = "implicit_gemm"
    identity = (*WEIGHT_KIND, *IMPLICIT_GEMM_IDENTITY)
    kind = WEIGHT_KIND

    layout: LayoutField = "NHWGC"
    fp32_weights: Fp32WeightsField = False
    merged_groups: MergedGroupsField = 1
    pointwise: PointwiseField = False
    bake: BakeField = "layer"

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(False, False))

    @derived
    def _gemm(self) -> ConvGemm:
        return ConvGemm(self.main_loop, self.merged_groups, self.pointwise, self.bake)

    def summary(self) -> str:
        return self._gemm.summary

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = prod(self._tile_counts(problem)) * self._gemm.group_sets(problem)
        return gradient_split_choices(self.main_loop, problem, tiles, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        plan = partial(self._plan_nhwgc, target, split_k)
        return plan_weight_gradient(problem, partial(self._gemm.in_any_layout, plan=plan))

    def _plan_nhwgc(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        self._gemm.require_geometry(problem, problem.k, self.block.m)
        self._gemm.require_activation_vectors(problem, k=self.a_vector, c=self.b_vector)
        self._gemm.require_im2col(problem, self.c_vector)
        launch = partial(self._launch, problem, target)
        return plan_weight_slices(self.main_loop, problem, split_k, launch)

    def _tile_counts(self, problem: ConvBwdWeightProblem) -> tuple[int, int]:
        rows, columns = self.merged_groups * problem.k, self._gemm.im2col_columns(problem)
        return ceil_div(rows, self.block.m), ceil_div(columns, self.block.n)

    def _launch(
        self,
        problem: ConvBwdWeightProblem,
        target: Target,
        slices: int,
        images: int,
        tensors: dict[str, Buffer],
    ) -> LaunchPlan:
        row_tiles, column_tiles = self._tile_counts(problem)
        rows = images * prod(problem.output)
        steps = ceil_div(rows, self.block.k)
        refuse_unless(steps <= MAX_BLOCKS, "the reduction has more than 2^31 steps")
        views = _Views(self._gemm, problem, tensors, rows, row_tiles, column_tiles, steps, slices)
        blocks = row_tiles * column_tiles * self._gemm.group_sets(problem) * slices
        work = self._gemm.work(target, blocks, steps / slices, tensors)
        if not self.pointwise:
            work = work._replace(instructions=_GATHER_COST * work.instructions)
        entry = "implicit_gemm_bwd_weight"
        return self.main_loop.launch(
            f"conv/{entry}.hpp", entry, (views,), blocks, work, output=tensors["dw"].dtype
        )


class _Views(NamedTuple):
    gemm: ConvGemm
    problem: ConvBwdWeightProblem
    tensors: dict[str, Buffer]
    rows: int
    row_tiles: int
    column_tiles: int
    steps: int
    slices: int

    def config(self) -> Config:
        return {
            **self.tensors,
            **self.gemm.groups_config(self.problem, self.rows, self.column_tiles),
            **self.gemm.im2col_config(self.problem),
            "row_tiles": divisor(self.row_tiles, baked=self.gemm.bakes_layer),
            "steps": Runtime(self.steps),
            "slices": Runtime(self.slices),
        }
