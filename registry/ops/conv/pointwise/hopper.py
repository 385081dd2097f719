"""Pointwise layers on the Hopper main loop; see `kernels/hopper/conv_pointwise.hpp`."""

from functools import partial
from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Runtime
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    plan_weight_gradient,
    sum_copies,
)
from ckprof.registry.ops.conv.hopper.weight import gradient_tiles, mapped_gradient
from ckprof.registry.ops.conv.hopper.weights import weights_of
from ckprof.registry.ops.conv.pointwise.layer import PlanarLayoutField, Pointwise, require_pointwise
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.parts.divisor import divisor

_KERNEL, _HEADER = "hopper_pointwise", "hopper/conv_pointwise.hpp"


class HopperPointwiseFwd(HopperInstance[ConvFwdProblem]):
    """A 1x1 forward convolution in which TMA reads and writes channels-first tensors in place.

    M runs over the channels of y and N over the pixels of an image. In tf32 the two change places.
    """

    op = ConvFwdProblem.op
    kernel = _KERNEL
    identity = ("dtype", "layout", *HOPPER_IDENTITY)
    kind = ("dtype", "layout")

    layout: PlanarLayoutField = "NGCHW"

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, (False, True) if self.dtype == TF32 else (True, False))

    def summary(self) -> str:
        return f"1x1 cf {super().summary()}"

    def require_target(self, target: Target) -> None:
        _require_target(self.main_loop, target)

    def _plan(self, problem: ConvFwdProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan_activation(self.main_loop, problem, target, split_k)


class HopperPointwiseBwdData(HopperInstance[ConvBwdDataProblem]):
    """Backward data of a 1x1 convolution, in which TMA reaches channels-first tensors in place.

    M runs over the channels of dx and N over the pixels of an image. In tf32 the two change places.
    """

    op = ConvBwdDataProblem.op
    kernel = _KERNEL
    identity = ("dtype", "layout", *HOPPER_IDENTITY)
    kind = ("dtype", "layout")

    layout: PlanarLayoutField = "NGCHW"

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(False, self.dtype == TF32))

    def summary(self) -> str:
        return f"1x1 cf {super().summary()}"

    def require_target(self, target: Target) -> None:
        _require_target(self.main_loop, target)

    def _plan(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan_activation(self.main_loop, problem, target, split_k)


class HopperPointwiseBwdWeight(HopperInstance[ConvBwdWeightProblem]):
    """Backward weight of a 1x1 convolution, in which TMA reads channels-first tensors in place.

    M runs over the channels of dy, N over those of x, and K over the pixels of each image. The
    slices of split-K write fp32 copies of dw, which a second launch adds in order.
    """

    op = ConvBwdWeightProblem.op
    kernel = _KERNEL
    identity = (*WEIGHT_KIND, *HOPPER_IDENTITY)
    kind = WEIGHT_KIND

    layout: PlanarLayoutField = "NGCHW"
    fp32_weights: Fp32WeightsField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(True, True))

    def summary(self) -> str:
        return f"1x1 cf {super().summary()}"

    def require_target(self, target: Target) -> None:
        _require_target(self.main_loop, target)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(self.main_loop.cluster_tiles(problem.k, problem.c))
        return self.main_loop.split_choices(tiles, problem.reduction_length, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        require_pointwise(problem)
        return plan_weight_gradient(problem, partial(self._plan_slices, target, split_k))

    def _plan_slices(
        self, target: Target, slices: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        loop, dy, x = self.main_loop, _planes(problem, "dy"), _planes(problem, "x")
        dw = mapped_gradient(problem, slices, None if slices == 1 else 0)
        image_steps = ceil_div(prod(problem.input), self.block.k)
        steps = problem.n * image_steps
        refuse_unless(steps < 2**31, "the reduction has more than 2^31 steps")
        row_tiles, column_tiles = loop.cluster_tiles(problem.k, problem.c)
        views = members(
            dy=dy.boxed(loop.a_box),
            x=x.boxed(loop.b_box),
            dw=loop.store_map(dw),
            steps=Runtime(steps),
            slices=Runtime(slices),
            image_steps=divisor(image_steps, baked=False),
            groups=divisor(problem.g, baked=False),
            row_tiles=divisor(row_tiles, baked=False),
            column_tiles=divisor(column_tiles, baked=False),
        )
        tiles = gradient_tiles(loop, problem, dw, row_tiles * column_tiles, steps)
        launch = loop.launch(_HEADER, f"{_KERNEL}_gradient", (views,), tiles, target)
        return ProgramPlan((launch,)) if slices == 1 else sum_copies([launch], problem, slices)


def _require_target(loop: HopperLoop, target: Target) -> None:
    refuse_unless(loop.c_vector == 8, "always stores through TMA, so c_vector must be 8")
    refuse_unless(loop.cluster_blocks == 1, "has no form for clusters")
    loop.require_target(target)


@cached
def _planes(problem: ConvProblem, name: str) -> Mapped:
    """An activation, whose axes are the pixels, a group's channels, the groups and the images."""
    tensor, pixels = problem.tensors[name], prod(problem.input)
    group_axis, image_axis, channel_axis, *_ = zip(tensor.shape, tensor.strides, strict=True)
    axes = [(pixels, 1), channel_axis, group_axis, image_axis]
    return mapped(tensor.buffer(name), axes + [(1, 0)] * (name in problem.outputs))


def _plan_activation(
    loop: HopperLoop, problem: ConvProblem, target: Target, split_k: int
) -> ProgramPlan:
    require_pointwise(problem)
    refuse_unless(split_k == 1, "does not split K")
    layer, pixels_are_rows = Pointwise.of(problem), loop.element == TF32
    source, result = _planes(problem, layer.source), _planes(problem, layer.result)
    weights, order = weights_of(problem), -1 if pixels_are_rows else 1
    channel_tiles, pixel_tiles = loop.cluster_tiles(*(layer.results, layer.pixels)[::order])[
        ::order
    ]
    weight_box, pixel_box = (loop.a_box, loop.b_box)[::order]
    bias = problem.inputs.get("bias")
    views = members(
        weights=weights.tensor.boxed(weight_box),
        source=source.boxed(pixel_box),
        result=loop.store_map(result, transposed=pixels_are_rows),
        bias=bias.buffer("bias") if bias else None,
        fusion=problem.fused.config,
        pixels_are_rows=pixels_are_rows,
        sources=Runtime(layer.sources),
        results=Runtime(layer.results),
        groups=divisor(problem.g, baked=False),
        channel_tiles=divisor(channel_tiles, baked=False),
        pixel_tiles=divisor(pixel_tiles, baked=False),
    )
    tiles = WorkTiles(
        total=channel_tiles * pixel_tiles * problem.g * problem.n,
        steps=ceil_div(layer.sources, loop.block.k),
        staged_type=problem.dtype,
        tma_store=True,
        memory_bytes=problem.needed_bytes,
        depth=loop.block.k,
    )
    return weights.ahead_of((loop.launch(_HEADER, _KERNEL, (views,), tiles, target),))
