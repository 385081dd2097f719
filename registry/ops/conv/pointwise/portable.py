"""Pointwise layers on the portable main loop; see `kernels/conv/pointwise.hpp`."""

from functools import partial
from itertools import starmap
from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import (
    TILE_IDENTITY,
    PipelinedInstance,
    pipelined_loop,
)
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.batches import batch_parts, bytes_of
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    gradient_split_choices,
    plan_weight_gradient,
    plan_weight_slices,
)
from ckprof.registry.ops.conv.pointwise.layer import PlanarLayoutField, Pointwise, require_pointwise
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.parts.divisor import divisor

_HEADER = "conv/pointwise.hpp"
_LOOP_IDENTITY = (*PIPELINE_IDENTITY, *TILE_IDENTITY, "offset_bits")


class PointwiseFwd(PipelinedInstance[ConvFwdProblem]):
    """A 1x1 forward convolution that reads and writes channels-first tensors in place.

    M runs over the channels of y, N over the pixels of all images, and K over the channels of x.
    """

    op = ConvFwdProblem.op
    keeps_subnormals = False
    kernel = "pointwise"
    identity = ("dtype", "layout", *_LOOP_IDENTITY)
    kind = ("dtype", "layout")

    layout: PlanarLayoutField = "NGCHW"

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(True, False))

    def summary(self) -> str:
        return _summary(self.main_loop)

    def _plan(self, problem: ConvFwdProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan_activation(self.main_loop, problem, target, split_k)


class PointwiseBwdData(PipelinedInstance[ConvBwdDataProblem]):
    """Backward data of a 1x1 convolution, which reads and writes channels-first tensors in place.

    M runs over the channels of dx, N over the pixels of all images, and K over the channels of dy.
    """

    op = ConvBwdDataProblem.op
    kernel = "pointwise"
    identity = ("dtype", "layout", *_LOOP_IDENTITY)
    kind = ("dtype", "layout")

    layout: PlanarLayoutField = "NGCHW"

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(False, False))

    def summary(self) -> str:
        return _summary(self.main_loop)

    def _plan(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan_activation(self.main_loop, problem, target, split_k)


class PointwiseBwdWeight(PipelinedInstance[ConvBwdWeightProblem]):
    """Backward weight of a 1x1 convolution, which reads channels-first tensors in place.

    M runs over the channels of dy, N over those of x, and K over the pixels of all images. With
    split-K each slice writes an fp32 copy of dw, and a second launch adds them.
    """

    op = ConvBwdWeightProblem.op
    kernel = "pointwise"
    identity = (*WEIGHT_KIND, *_LOOP_IDENTITY)
    kind = WEIGHT_KIND

    layout: PlanarLayoutField = "NGCHW"
    fp32_weights: Fp32WeightsField = False

    @derived
    def main_loop(self) -> PipelinedLoop:
        return pipelined_loop(self, k_contiguous=(True, True))

    def summary(self) -> str:
        return _summary(self.main_loop)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(self._tile_counts(problem))
        return gradient_split_choices(self.main_loop, problem, tiles, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        _require_vectors(self.main_loop, problem, (self.a_vector, self.b_vector), self.c_vector)
        return plan_weight_gradient(problem, partial(self._plan_slices, target, split_k))

    def _tile_counts(self, problem: ConvBwdWeightProblem) -> tuple[int, int]:
        return ceil_div(problem.k, self.block.m), ceil_div(problem.c, self.block.n)

    def _plan_slices(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        loop, pixels = self.main_loop, prod(problem.input)
        row_tiles, column_tiles = self._tile_counts(problem)

        def launch(slices: int, images: int, tensors: dict[str, Buffer]) -> LaunchPlan:
            views = members(
                **tensors,
                groups=divisor(problem.g, baked=False),
                pixels=divisor(pixels, baked=False),
                all_pixels=Runtime(images * pixels),
                k=Runtime(problem.k),
                c=Runtime(problem.c),
                row_tiles=divisor(row_tiles, baked=False),
                column_tiles=divisor(column_tiles, baked=False),
                slices=Runtime(slices),
            )
            blocks = row_tiles * column_tiles * problem.g * slices
            steps = ceil_div(images * pixels, self.block.k) / slices
            work = loop.work(target, blocks, steps, bytes_of(tensors))
            output = tensors["dw"].dtype
            return loop.launch(_HEADER, "pointwise_gradient", (views,), blocks, work, output=output)

        return plan_weight_slices(loop, problem, split_k, launch)


def _summary(loop: PipelinedLoop) -> str:
    vectors = f"v{loop.a.vector},{loop.b.vector},{loop.c_vector}"
    return f"1x1 cf {loop.block} {loop.pipeline_summary} {vectors}"


def _require_vectors(
    loop: PipelinedLoop, problem: ConvProblem, along_pixels: tuple[int, int], along_c: int
) -> None:
    require_pointwise(problem)
    refuse_unless(loop.offset_bits == 32, "has only 32-bit offsets")
    refuse_unless(
        prod(problem.input) % max(along_pixels) == 0,
        "an image's pixels are not a multiple of the vector width",
    )
    refuse_unless(problem.c % along_c == 0, "C is not a multiple of the vector width")


def _plan_activation(
    loop: PipelinedLoop, problem: ConvProblem, target: Target, split_k: int
) -> ProgramPlan:
    _require_vectors(loop, problem, (loop.b.vector, loop.c_vector), loop.a.vector)
    refuse_unless(split_k == 1, "does not split K")
    layer = Pointwise.of(problem)
    row_tiles, steps = ceil_div(layer.results, loop.block.m), ceil_div(layer.sources, loop.block.k)

    def launch(images: int, tensors: dict[str, Buffer]) -> LaunchPlan:
        views = members(
            w=tensors["w"],
            source=tensors[layer.source],
            result=tensors[layer.result],
            bias=tensors.get("bias"),
            fusion=problem.fused.config,
            groups=divisor(problem.g, baked=False),
            pixels=divisor(layer.pixels, baked=False),
            all_pixels=Runtime(images * layer.pixels),
            sources=Runtime(layer.sources),
            results=Runtime(layer.results),
            row_tiles=divisor(row_tiles, baked=False),
        )
        blocks = row_tiles * problem.g * ceil_div(images * layer.pixels, loop.block.n)
        work = loop.work(target, blocks, steps, bytes_of(tensors))
        output, fused = tensors[layer.result].dtype, bool(problem.fused)
        return loop.launch(_HEADER, "pointwise", (views,), blocks, work, output=output, fused=fused)

    return ProgramPlan(tuple(starmap(launch, batch_parts(problem))))
