"""Backward weight on the Hopper main loop."""

from functools import partial
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.core.problem import Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32, TF32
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
from ckprof.registry.parts.modes import copied_modes
from ckprof.registry.parts.permute import Permutation, permute_launch
from ckprof.registry.parts.workspace import Workspace

_SECTOR_BYTES = 32


class HopperBwdWeight(HopperInstance[ConvBwdWeightProblem]):
    """Backward weight as a GEMM on Hopper's TMA and wgmma, compiled for one layer.

    M runs over the channels of dy, N over the taps and the channels of x, and K over the positions
    of dy. The slices of split-K write fp32 copies of dw, which a second launch adds in order. In
    tf32, M and N change places, and dy is first copied so that its positions are contiguous.
    """

    op = ConvBwdWeightProblem.op
    kernel = "hopper"
    identity = (*WEIGHT_KIND, *HOPPER_IDENTITY)
    kind = WEIGHT_KIND

    layout: LayoutField = "NHWGC"
    fp32_weights: Fp32WeightsField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(False, self.dtype == TF32))

    def require_target(self, target: Target) -> None:
        refuse_unless(self.c_vector == 8, "always stores through TMA, so c_vector must be 8")
        self.main_loop.require_target(target)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(_dw_tiles(self.main_loop, problem))
        return self.main_loop.split_choices(tiles, problem.reduction_length, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        return plan_weight_gradient(problem, partial(self._plan_images, target, split_k))

    def _plan_images(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        if self.dtype == TF32:
            plan = partial(self._plan_on_copy, target, split_k, problem.y)
            return plan_in_nhwgc(problem, plan, in_place="dy")
        return plan_in_nhwgc(
            problem, partial(self._plan_nhwgc, target, split_k), pads_channels=True
        )

    def _plan_on_copy(
        self, target: Target, split_k: int, dy: Tensor, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        """The copy of dy lies in the workspace after those of dw."""
        require_channel_rows(problem)
        [(_, x), *others] = _operands(problem)
        refuse_unless(not others, "dy is too large to copy at once")
        workspace = Workspace(copies_of_dw(problem, split_k).size * FP32.bytes * (split_k > 1))
        copying, planes = _planar_copy(dy, workspace)
        launches = self._plan_parts(problem, target, split_k, [(planes, x)]).launches
        return ProgramPlan((copying, *launches), workspace.size_bytes)

    def _plan_nhwgc(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        require_channel_rows(problem)
        return self._plan_parts(problem, target, split_k, _operands(problem))

    def _plan_parts(
        self,
        problem: ConvBwdWeightProblem,
        target: Target,
        split_k: int,
        parts: list[tuple[Mapped, Mapped]],
    ) -> ProgramPlan:
        if split_k == len(parts) == 1:
            dw = mapped_gradient(problem, 1, None)
            return ProgramPlan((self._launch(problem, target, *parts[0], dw),))
        launches = [
            self._launch(problem, target, *part, mapped_gradient(problem, split_k, index * split_k))
            for index, part in enumerate(parts)
        ]
        return sum_copies(launches, problem, split_k * len(parts))

    def _launch(
        self, problem: ConvBwdWeightProblem, target: Target, dy: Mapped, x: Mapped, dw: Mapped
    ) -> LaunchPlan:
        loop, images = self.main_loop, x.sizes[-1]
        steps = ceil_div(images * prod(problem.output), self.block.k)
        part = problem if images == problem.n else problem.with_batch(images)
        tiles = gradient_tiles(loop, part, dw, prod(_dw_tiles(loop, problem)), steps)
        views = (_Views(loop, problem, dy, x, dw, steps),)
        return loop.launch("hopper/conv_weight.hpp", "hopper_conv_weight", views, tiles, target)


def gradient_tiles(
    loop: HopperLoop, problem: ConvBwdWeightProblem, dw: Mapped, group_tiles: int, steps: int
) -> WorkTiles:
    """Each group has `group_tiles` tiles, whose `steps` are shared among the slices of `dw`."""
    slices = dw.sizes[-1]
    return WorkTiles(
        total=group_tiles * problem.g * slices,
        steps=steps / slices,
        staged_type=dw.buffer.dtype,
        tma_store=True,
        memory_bytes=problem.needed_bytes + (slices - 1) * problem.w.size * FP32.bytes,
        depth=loop.block.k,
    )


def _planar_copy(dy: Tensor, workspace: Workspace) -> tuple[LaunchPlan, Mapped]:
    """Copy dy, in any layout, so that each channel's positions in all images form one line."""
    (g, n, k), pixels = dy.shape[:3], prod(dy.shape[3:])
    line = round_up(n * pixels, _SECTOR_BYTES // dy.element.bytes)
    copy = workspace.take(dy.element, g * k * line)
    old, new = (*dy.strides[:3], dy.strides[-1]), (k * line, pixels, line, 1)
    permutation = Permutation.of(copied_modes(zip((g, n, k, pixels), old, new, strict=True)))
    launch = permute_launch(permutation, dy.buffer("dy"), copy)
    return launch, mapped(copy, [(n * pixels, 1), (k, line), (g, k * line)])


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
        dy_box, x_box = _boxes(loop)
        return {
            "gradient": dy.boxed(dy_box),
            "source": x.boxed(x_box),
            "result": loop.store_map(dw, transposed=loop.element == TF32),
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


def _boxes(loop: HopperLoop) -> tuple[tuple[int, int], tuple[int, int]]:
    """The boxes of dy and of x."""
    return (loop.b_box, loop.a_box) if loop.element == TF32 else (loop.a_box, loop.b_box)


def _padded_channels(loop: HopperLoop, problem: ConvBwdWeightProblem) -> int:
    _, (channels, _) = _boxes(loop)
    return round_up(problem.c, channels)


def _dw_tiles(loop: HopperLoop, problem: ConvBwdWeightProblem) -> tuple[int, int]:
    sides = problem.k, prod(problem.filter) * _padded_channels(loop, problem)
    return loop.cluster_tiles(*(sides[::-1] if loop.element == TF32 else sides))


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


def mapped_gradient(problem: ConvBwdWeightProblem, slices: int, first_copy: int | None) -> Mapped:
    """The tensor map of one copy of dw for each slice or, without `first_copy`, of dw itself."""
    g, k, c, taps, dw = problem.g, problem.k, problem.c, prod(problem.filter), problem.w
    buffer = dw.buffer("dw") if first_copy is None else copies_of_dw(problem, slices, first_copy)
    axes = [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c), (slices, dw.size)]
    return mapped_results(buffer, axes)


def _axis_config(axis: Axis) -> Config:
    return {**WindowAxis.forward(axis).config, "filter": axis.filter, "dilation": axis.dilation}
