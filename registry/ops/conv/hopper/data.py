"""Forward convolution and backward data on the Hopper main loop."""

from functools import partial
from itertools import starmap
from math import prod
from typing import Annotated, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped, mapped_results
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.batches import batch_parts
from ckprof.registry.ops.conv.definition import definition_config
from ckprof.registry.ops.conv.hopper.window import WindowAxis, mapped_windows, require_channel_rows
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvFwdProblem,
    ConvProblem,
    LayoutField,
)

_MOST_POSITIONS = 1024
_IDENTITY = ("dtype", "layout", *HOPPER_IDENTITY, "halo")
HaloField = Annotated[
    bool,
    Field(
        description="Load a tile of the padded image once for all taps, rather than once per tap. "
        "This saves the traffic that limits narrow tiles, but also computes the rows of padding."
    ),
]


class HopperFwd(HopperInstance[ConvFwdProblem]):
    """Forward convolution as a GEMM on Hopper's TMA and wgmma, compiled for one layer.

    M runs over the positions of y, N over its channels, and K over the taps and the channels of x.
    """

    op = ConvFwdProblem.op
    kernel = "hopper"
    identity = _IDENTITY
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    halo: HaloField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(True, True), im2col_a=True)

    def summary(self) -> str:
        return f"{'halo' if self.halo else 'tma'} {self.main_loop.summary}"

    def require_target(self, target: Target) -> None:
        _require_target(self.main_loop, self.halo, target)

    def _plan(self, problem: ConvFwdProblem, target: Target, split_k: int) -> ProgramPlan:
        return plan_in_nhwgc(problem, partial(_plan, self.main_loop, self.halo, target, split_k))


class HopperBwdData(HopperInstance[ConvBwdDataProblem]):
    """Backward data on Hopper's TMA and wgmma, with all stride phases in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy.
    """

    op = ConvBwdDataProblem.op
    kernel = "hopper"
    identity = _IDENTITY
    kind = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    halo: HaloField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(True, False), im2col_a=True)

    def summary(self) -> str:
        return f"{'halo' if self.halo else 'tma'} {self.main_loop.summary}"

    def require_target(self, target: Target) -> None:
        _require_target(self.main_loop, self.halo, target)

    def _plan(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> ProgramPlan:
        return plan_in_nhwgc(problem, partial(_plan, self.main_loop, self.halo, target, split_k))


class _BatchPart(NamedTuple):
    """What is known about one part of the batch before a tile size is chosen."""

    images: int
    rows: int
    phases: int
    channels: tuple[int, int]
    """The channels of one group, in the source and in the result."""
    windows: tuple[WindowAxis, ...]
    halo_lines: int
    source: Mapped
    weights: Mapped
    bias: Buffer | None
    result: Buffer
    matrix: Mapped | None
    """The result as a tensor map, if it is a plain matrix that TMA can store."""


def _require_target(loop: HopperLoop, halo: bool, target: Target) -> None:
    refuse_unless(not halo or loop.cluster.n == 1, "blocks cannot share a halo")
    loop.require_target(target, a_slots=2 if halo else None)


def _plan(
    loop: HopperLoop, halo: bool, target: Target, split_k: int, problem: ConvProblem
) -> ProgramPlan:
    require_channel_rows(problem)
    refuse_unless(split_k == 1, "the Hopper schedule does not split this reduction")

    def launch(part: _BatchPart) -> LaunchPlan:
        source_channels, result_channels = part.channels
        row_tiles, column_tiles = loop.cluster_tiles(part.rows, result_channels)
        refuse_unless(
            loop.a_box[1] + part.halo_lines <= _MOST_POSITIONS,
            "a tile with its halo is too long for TMA",
        )
        matrix = part.matrix if loop.c_vector == 8 else None
        tiles = WorkTiles(
            total=part.phases * column_tiles * problem.g * row_tiles,
            steps=prod(problem.filter) * ceil_div(source_channels, loop.block.k) / part.phases,
            staged_type=problem.dtype.sum_type if problem.fused else problem.dtype,
            tma_store=matrix is not None,
            memory_bytes=problem.needed_bytes * part.images / problem.n,
            depth=source_channels,
            halo_lines=part.halo_lines,
            steps_per_a=max(prod(problem.filter[-2:]) / part.phases, 1) if halo else 1,
        )
        views = (_Views(loop, problem, part, matrix, column_tiles),)
        return loop.launch("hopper/conv_data.hpp", "hopper_conv_data", views, tiles, target)

    return ProgramPlan(tuple(map(launch, _parts(problem, halo))))


class _Views(NamedTuple):
    loop: HopperLoop
    problem: ConvProblem
    part: _BatchPart
    matrix: Mapped | None
    column_tiles: int

    def config(self) -> Config:
        loop, problem, part, matrix, column_tiles = self
        (a_length, a_lines), forward = loop.a_box, isinstance(problem, ConvFwdProblem)
        axes = zip(AXIS_NAMES, problem.volume, part.windows, strict=True)
        return {
            "source": part.source.boxed((a_length, a_lines + part.halo_lines)),
            "weights": part.weights.boxed(loop.b_box),
            "result": loop.store_map(matrix) if matrix else None,
            "source_tensor": part.source.buffer,
            "w": part.weights.buffer,
            "result_tensor": part.result,
            "definition": definition_config(problem),
            "reads_past_dy": not (forward or all(it.is_pointwise for it in problem.axes)),
            "images": Runtime(part.images),
            "volumetric": problem.ndim == 3,
            "bias": part.bias,
            "fusion": problem.fused.config,
            "groups": problem.g,
            "source_channels": part.channels[0],
            "result_channels": part.channels[1],
            "phases": part.phases,
            "column_tiles": column_tiles,
            **{name: {**window.config, **_taps(axis, forward)} for name, axis, window in axes},
        }


@cached
def _parts(problem: ConvProblem, halo: bool) -> list[_BatchPart]:
    forward = isinstance(problem, ConvFwdProblem)
    make = WindowAxis.forward if forward else WindowAxis.backward
    depth, height, width = map(make, problem.volume)
    if halo:
        refuse_unless(height.step == width.step == 1, "a halo needs stride 1")
        refuse_unless(height.reach + width.reach > 0, "the filter has no halo")
        height, width = height.with_halo(), width.with_halo()
    windows = depth, height, width
    g, k, c, taps = problem.g, problem.k, problem.c, prod(problem.filter)
    source, result = ("x", "y") if forward else ("dy", "dx")
    sources, results = (c, k) if forward else (k, c)
    is_matrix = not (halo or problem.fused) and (forward or prod(problem.strides) == 1)

    def part(images: int, tensors: dict[str, Buffer]) -> _BatchPart:
        rows = images * depth.extent * height.extent * width.extent
        matrix = [(results, 1), (rows, g * results), (g, results)]
        return _BatchPart(
            images=images,
            rows=rows,
            phases=1 if forward else problem.phases,
            channels=(sources, results),
            windows=windows,
            halo_lines=height.reach * width.extent + width.reach if halo else 0,
            source=mapped_windows(tensors[source], g * sources, windows[-max(problem.ndim, 2) :]),
            weights=mapped(tensors["w"], [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c)]),
            bias=tensors.get("bias"),
            result=tensors[result],
            matrix=mapped_results(tensors[result], matrix) if is_matrix else None,
        )

    return list(starmap(part, batch_parts(problem)))


def _taps(axis: Axis, forward: bool) -> Config:
    """The members that `decode_phase` reads of an axis.

    Forward convolution is described as backward data with stride 1 and mirrored taps. TMA's window
    applies the real stride.
    """
    if forward:
        mirrored = {"dilation": -axis.dilation, "output_step": -axis.dilation}
        taps = {"stride": 1, "tap_step": 1, "left_pad": -axis.left_pad, **mirrored}
        phases, size = 1, axis.output
    else:
        names = ("stride", "tap_step", "left_pad", "dilation", "output_step")
        taps = {name: getattr(axis, name) for name in names}
        phases, size = axis.phases, axis.input
    return {**taps, "filter": axis.filter, "phases": {"value": phases}, "size": size}
