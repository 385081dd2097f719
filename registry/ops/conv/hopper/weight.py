"""Backward weight on the Hopper main loop."""

from functools import partial
from math import prod
from typing import Annotated, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.core.problem import Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32, TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped, mapped_results
from ckprof.registry.model import AddedLater, cached, derived
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.batches import batch_parts
from ckprof.registry.ops.conv.copies import (
    WEIGHT_KIND,
    Fp32WeightsField,
    copies_of_dw,
    plan_weight_gradient,
    sum_copies,
)
from ckprof.registry.ops.conv.definition import definition_config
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
    identity = (*WEIGHT_KIND, *HOPPER_IDENTITY, "stacked_rows")
    kind = WEIGHT_KIND

    layout: LayoutField = "NHWGC"
    fp32_weights: Fp32WeightsField = False
    stacked_rows: Annotated[bool, AddedLater] = Field(
        default=False,
        description="Stack the filter's rows along M, by shifting dy instead of x. A layer with "
        "few channels of dy then fills a tall tile, and loads x less often.",
    )

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(False, self.dtype == TF32))

    def summary(self) -> str:
        return super().summary() + " stacked" * self.stacked_rows

    def require_target(self, target: Target) -> None:
        refuse_unless(not self.stacked_rows or self.dtype != TF32, "stacks rows only in 16 bits")
        refuse_unless(self.c_vector == 8, "always stores through TMA, so c_vector must be 8")
        self.main_loop.require_target(target)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(_dw_tiles(self.main_loop, problem, self.stacked_rows))
        return self.main_loop.split_choices(tiles, problem.reduction_length, target)

    def _plan(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> ProgramPlan:
        if self.stacked_rows:
            _, height, _ = problem.volume
            refuse_unless(height.filter > 1, "the filter has no rows to stack")
            refuse_unless(height.stride == 1, "stacked rows need stride 1 down the image")
        return plan_weight_gradient(problem, partial(self._plan_images, target, split_k))

    def _plan_images(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        if self.dtype == TF32:
            plan = partial(self._plan_on_copy, target, split_k, problem.y)
            return plan_in_nhwgc(problem, plan, in_place=("dy",))
        return plan_in_nhwgc(
            problem, partial(self._plan_nhwgc, target, split_k), pads_channels=True
        )

    def _plan_on_copy(
        self, target: Target, split_k: int, dy: Tensor, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        """The copy of dy lies in the workspace after those of dw."""
        require_channel_rows(problem)
        [(_, x), *others] = _operands(problem, False)
        refuse_unless(not others, "dy is too large to copy at once")
        workspace = Workspace(copies_of_dw(problem, split_k).size * FP32.bytes * (split_k > 1))
        copying, planes = _planar_copy(dy, workspace)
        launches = self._plan_parts(problem, target, split_k, [(planes, x)]).launches
        return ProgramPlan((copying, *launches), workspace.size_bytes)

    def _plan_nhwgc(
        self, target: Target, split_k: int, problem: ConvBwdWeightProblem
    ) -> ProgramPlan:
        require_channel_rows(problem)
        return self._plan_parts(problem, target, split_k, _operands(problem, self.stacked_rows))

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
        loop, images, stacked = self.main_loop, x.sizes[-1], self.stacked_rows
        positions = images * prod(axis.extent for axis in _x_windows(problem, stacked))
        steps = ceil_div(positions, self.block.k)
        part = problem if images == problem.n else problem.with_batch(images)
        tiles = gradient_tiles(loop, part, dw, prod(_dw_tiles(loop, problem, stacked)), steps)
        views = (_Views(loop, problem, dy, x, dw, steps, stacked),)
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
    stacked: bool

    def config(self) -> Config:
        loop, problem, dy, x, dw, steps, stacked = self
        row_tiles, column_tiles = _dw_tiles(loop, problem, stacked)
        dy_box, x_box = _boxes(loop)
        axes = zip(AXIS_NAMES, problem.volume, _x_windows(problem, stacked), strict=True)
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
            **{name: _axis_config(axis, window) for name, axis, window in axes},
            **(self._stack_config() if stacked else {"stack": None}),
        }

    def _stack_config(self) -> Config:
        """How dy is shifted, and what the repair of NaNs reads."""
        problem, (_, height, _) = self.problem, self.problem.volume
        windows = zip(AXIS_NAMES, _dy_windows(problem), strict=True)
        return {
            "stack": {
                "rows": height.filter,
                "dilation": height.dilation,
                "padded_filters": _padded_filters(self.loop, problem),
                "volumetric": problem.ndim == 3,
                "results": self.dw.buffer,
                **{name: window.config for name, window in windows},
            },
            "definition": definition_config(problem),
            "source_tensor": self.x.buffer,
            "result_tensor": self.dy.buffer,
            "images": Runtime(self.x.sizes[-1]),
        }


def _boxes(loop: HopperLoop) -> tuple[tuple[int, int], tuple[int, int]]:
    """The boxes of dy and of x."""
    return (loop.b_box, loop.a_box) if loop.element == TF32 else (loop.a_box, loop.b_box)


def _padded_channels(loop: HopperLoop, problem: ConvBwdWeightProblem) -> int:
    _, (channels, _) = _boxes(loop)
    return round_up(problem.c, channels)


def _padded_filters(loop: HopperLoop, problem: ConvBwdWeightProblem) -> int:
    (filters, _), _ = _boxes(loop)
    return round_up(problem.k, filters)


def _dw_tiles(loop: HopperLoop, problem: ConvBwdWeightProblem, stacked: bool) -> tuple[int, int]:
    sides = problem.k, prod(problem.filter) * _padded_channels(loop, problem)
    if stacked:
        rows = problem.volume[1].filter
        sides = rows * _padded_filters(loop, problem), sides[1] // rows
    return loop.cluster_tiles(*(sides[::-1] if loop.element == TF32 else sides))


def _x_windows(problem: ConvBwdWeightProblem, stacked: bool) -> tuple[WindowAxis, ...]:
    depth, height, width = map(WindowAxis.forward, problem.volume)
    return depth, WindowAxis.unshifted(height.source) if stacked else height, width


def _dy_windows(problem: ConvBwdWeightProblem) -> tuple[WindowAxis, ...]:
    """With stacked rows, there is one window for each row of x."""
    depth, _, width = (WindowAxis.unshifted(axis.output) for axis in problem.volume)
    return depth, WindowAxis.backward(problem.volume[1]), width


@cached
def _operands(problem: ConvBwdWeightProblem, stacked: bool) -> list[tuple[Mapped, Mapped]]:
    """The tensor maps of dy and x, for each part of the batch."""
    g, k, rank = problem.g, problem.k, max(problem.ndim, 2)

    def mapped_dy(dy: Buffer) -> Mapped:
        if stacked:
            return mapped_windows(dy, g * k, _dy_windows(problem)[-rank:])
        return mapped(dy, [(k, 1), (dy.size // (g * k), g * k), (g, k)])

    windows = _x_windows(problem, stacked)[-rank:]
    return [
        (mapped_dy(tensors["dy"]), mapped_windows(tensors["x"], g * problem.c, windows))
        for _, tensors in batch_parts(problem)
    ]


def mapped_gradient(problem: ConvBwdWeightProblem, slices: int, first_copy: int | None) -> Mapped:
    """The tensor map of one copy of dw for each slice or, without `first_copy`, of dw itself."""
    g, k, c, taps, dw = problem.g, problem.k, problem.c, prod(problem.filter), problem.w
    buffer = dw.buffer("dw") if first_copy is None else copies_of_dw(problem, slices, first_copy)
    axes = [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c), (slices, dw.size)]
    return mapped_results(buffer, axes)


def _axis_config(axis: Axis, window: WindowAxis) -> Config:
    """An axis whose windows reach nowhere has only one tap along N."""
    return {
        **window.config,
        "filter": axis.filter if window.reach else 1,
        "dilation": axis.dilation,
    }
