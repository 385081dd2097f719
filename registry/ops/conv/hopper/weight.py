"""Backward weight on the Hopper main loop."""

from functools import partial
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped, mapped_results
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.batches import batch_parts
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    copies_of_dw,
    plan_weight_gradient,
    sum_copies,
)
from ckprof.registry.ops.conv.hopper.window import WindowAxis, mapped_windows, require_channel_rows
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem, LayoutField


class HopperBwdWeight(HopperInstance[ConvBwdWeightProblem]):
    """Backward weight as a GEMM on Hopper's TMA and wgmma, compiled for one layer.

    M runs over the channels of dy, N over the taps and the channels of x, and K over the positions
    of dy. The slices of split-K write fp32 copies of dw, which a second launch adds in order.
    """

    op = ConvBwdWeightProblem.op
    kernel = "hopper"
    identity = (*WEIGHT_KIND, *HOPPER_IDENTITY)
    kind = WEIGHT_KIND

    layout: LayoutField = "NHWGC"
    fp32_weights: Fp32WeightsField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(False, False))

    def require_target(self, target: Target) -> None:
        refuse_unless(self.c_vector == 8, "always stores through TMA, so c_vector must be 8")
        self.main_loop.require_target(target)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(_dw_tiles(self.main_loop, problem))
        return self.main_loop.split_choices(tiles, problem.reduction_length, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        plan = partial(self._plan_nhwgc, target, split_k)
        return plan_weight_gradient(problem, partial(plan_in_nhwgc, plan=plan, pads_channels=True))

    def _plan_nhwgc(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        require_channel_rows(problem)
        parts = _operands(problem)
        if split_k == len(parts) == 1:
            return ProgramPlan(
                (self._launch(problem, target, *parts[0], _result(problem, 1, None)),)
            )
        launches = [
            self._launch(problem, target, *part, _result(problem, split_k, index * split_k))
            for index, part in enumerate(parts)
        ]
        return sum_copies(launches, problem, split_k * len(parts))

    def _launch(
        self, problem: ConvBwdWeightProblem, target: Target, dy: Mapped, x: Mapped, dw: Mapped
    ) -> LaunchPlan:
        (_, positions, g), slices = dy.sizes, dw.sizes[-1]
        steps = ceil_div(positions, self.block.k)
        row_tiles, column_tiles = _dw_tiles(self.main_loop, problem)
        tiles = WorkTiles(
            total=row_tiles * column_tiles * g * slices,
            steps=steps / slices,
            staged_type=dw.buffer.dtype,
            tma_store=True,
            memory_bytes=problem.needed_bytes * dy.buffer.size / problem.y.size
            + (slices - 1) * problem.w.size * FP32.bytes,
            depth=self.block.k,
        )
        views = (_Views(self.main_loop, problem, dy, x, dw, steps),)
        header = "hopper/conv_weight.hpp"
        return self.main_loop.launch(header, "hopper_conv_weight", views, tiles, target)


class _Views(NamedTuple):
    loop: HopperLoop
    problem: ConvBwdWeightProblem
    dy: Mapped
    x: Mapped
    dw: Mapped
    steps: int

    def config(self) -> Config:
        loop, problem, dy, x, dw, steps = self
        row_tiles, column_tiles = _dw_tiles(loop, problem)
        return {
            "gradient": dy.boxed(loop.a_box),
            "source": x.boxed(loop.b_box),
            "result": loop.store_map(dw),
            "steps": Runtime(steps),
            "slices": Runtime(dw.sizes[-1]),
            "volumetric": problem.ndim == 3,
            "groups": problem.g,
            "channels": problem.c,
            "padded_channels": _padded_channels(loop, problem),
            "row_tiles": row_tiles,
            "column_tiles": column_tiles,
            **dict(zip(AXIS_NAMES, map(_axis_config, problem.volume), strict=True)),
        }


def _padded_channels(loop: HopperLoop, problem: ConvBwdWeightProblem) -> int:
    return round_up(problem.c, loop.b_box[0])


def _dw_tiles(loop: HopperLoop, problem: ConvBwdWeightProblem) -> tuple[int, int]:
    return loop.cluster_tiles(problem.k, prod(problem.filter) * _padded_channels(loop, problem))


@cached
def _operands(problem: ConvBwdWeightProblem) -> list[tuple[Mapped, Mapped]]:
    """The tensor maps of dy and x, for each part of the batch."""
    g, k = problem.g, problem.k
    windows = tuple(map(WindowAxis.forward, problem.volume[-max(problem.ndim, 2) :]))
    return [
        (
            mapped(tensors["dy"], [(k, 1), (tensors["dy"].size // (g * k), g * k), (g, k)]),
            mapped_windows(tensors["x"], g * problem.c, windows),
        )
        for _, tensors in batch_parts(problem)
    ]


def _result(problem: ConvBwdWeightProblem, slices: int, first_copy: int | None) -> Mapped:
    """The tensor map of one copy of dw for each slice or, without `first_copy`, of dw itself."""
    g, k, c, taps, dw = problem.g, problem.k, problem.c, prod(problem.filter), problem.w
    buffer = dw.buffer("dw") if first_copy is None else copies_of_dw(problem, slices, first_copy)
    axes = [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c), (slices, dw.size)]
    return mapped_results(buffer, axes)


def _axis_config(axis: Axis) -> Config:
    return {**WindowAxis.forward(axis).config, "filter": axis.filter, "dilation": axis.dilation}
