"""Forward convolution and backward data on the Hopper main loop."""

from functools import partial
from itertools import starmap
from math import gcd, prod
from typing import Annotated, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped_results
from ckprof.registry.model import AddedLater, derived
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.batches import batch_parts
from ckprof.registry.ops.conv.definition import definition_config
from ckprof.registry.ops.conv.hopper.weights import weights_of
from ckprof.registry.ops.conv.hopper.window import WindowAxis, mapped_windows, require_channel_rows
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvFwdProblem,
    ConvProblem,
    LayoutField,
)
from ckprof.registry.parts.divisor import divisor

_MOST_POSITIONS = 1024
_IDENTITY = ("dtype", "layout", *HOPPER_IDENTITY, "halo", "planar_result", "planar_source")
HaloField = Annotated[
    bool,
    Field(
        description="Load a tile of the padded image once for all taps, rather than once per tap. "
        "This saves the traffic that limits narrow tiles, but also computes the rows of padding."
    ),
]
PlanarResultField = Annotated[
    bool,
    AddedLater,
    Field(description="Write an NGCHW result in place, and not through a transposed copy."),
]
PlanarSourceField = Annotated[
    bool,
    AddedLater,
    Field(description="Read an NGCHW source in place. It needs `halo`."),
]


class _Form(NamedTuple):
    """The fields that both directions have beside those of the main loop."""

    halo: bool
    planar_source: bool
    planar_result: bool

    def summary(self, loop: HopperLoop) -> str:
        notes = " gather" * self.planar_source + " cf" * self.planar_result
        return f"{'halo' if self.halo else 'tma'} {loop.summary}{notes}"

    def require_target(self, loop: HopperLoop, target: Target) -> None:
        refuse_unless(not self.halo or loop.cluster.n == 1, "blocks cannot share a halo")
        refuse_unless(self.halo or not self.planar_source, "planar_source needs a halo")
        loop.require_target(target, a_slots=2 if self.halo else None)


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
    planar_result: PlanarResultField = False
    planar_source: PlanarSourceField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(True, True), im2col_a=True)

    @property
    def _form(self) -> _Form:
        return _Form(self.halo, self.planar_source, self.planar_result)

    def summary(self) -> str:
        return self._form.summary(self.main_loop)

    def require_target(self, target: Target) -> None:
        self._form.require_target(self.main_loop, target)

    def _plan(self, problem: ConvFwdProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan(self.main_loop, self._form, problem, target, split_k)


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
    planar_result: PlanarResultField = False
    planar_source: PlanarSourceField = False

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous=(True, self.dtype == TF32), im2col_a=True)

    @property
    def _form(self) -> _Form:
        return _Form(self.halo, self.planar_source, self.planar_result)

    def summary(self) -> str:
        return self._form.summary(self.main_loop)

    def require_target(self, target: Target) -> None:
        self._form.require_target(self.main_loop, target)

    def _plan(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> ProgramPlan:
        return _plan(self.main_loop, self._form, problem, target, split_k)


def _plan(
    loop: HopperLoop, form: _Form, problem: ConvProblem, target: Target, split_k: int
) -> ProgramPlan:
    refuse_unless(split_k == 1, "the Hopper schedule does not split this reduction")
    in_place = ("x", "dy") * form.planar_source + ("y", "dx") * form.planar_result
    refuse_unless(not in_place or problem.has_channels_first, "needs the layout NGCHW")
    plan = partial(_plan_nhwgc, loop, form, target)
    return plan_in_nhwgc(problem, plan, pads_channels=not in_place, in_place=in_place)


def _plan_nhwgc(loop: HopperLoop, form: _Form, target: Target, problem: ConvProblem) -> ProgramPlan:
    halo, planar = form.halo, form.planar_result
    require_channel_rows(problem)
    forward = isinstance(problem, ConvFwdProblem)
    depth, height, width = map(
        WindowAxis.forward if forward else WindowAxis.backward, problem.volume
    )
    if halo:
        refuse_unless(height.step == width.step == 1, "a halo needs stride 1")
        refuse_unless(height.reach + width.reach > 0, "the filter has no halo")
        height, width = height.with_halo(), width.with_halo()
    windows = depth, height, width
    halo_lines = height.reach * width.extent + width.reach if halo else 0
    g, k, c, taps = problem.g, problem.k, problem.c, prod(problem.filter)
    source_name, result_name = ("x", "y") if forward else ("dy", "dx")
    sources, results, phases = (c, k, 1) if forward else (k, c, problem.phases)
    has_one_phase = forward or prod(problem.strides) == 1
    refuse_unless(has_one_phase or not planar, "would scatter the stride phases of a planar result")
    # TMA can store the result only if the rows of M are exactly its pixels.
    is_matrix = has_one_phase and not (halo or planar or problem.fused)
    neighbours = 1 if halo else depth.extent * height.extent * width.extent
    weights = weights_of(problem)

    def launch(images: int, tensors: dict[str, Buffer]) -> LaunchPlan:
        rows, result = images * depth.extent * height.extent * width.extent, tensors[result_name]
        source = mapped_windows(tensors[source_name], g * sources, windows[-max(problem.ndim, 2) :])
        matrix_axes = [(results, 1), (rows, g * results), (g, results)]
        matrix = mapped_results(result, matrix_axes) if is_matrix and loop.c_vector == 8 else None
        row_tiles, column_tiles = loop.cluster_tiles(rows, results)
        lines = loop.a_box[1] + halo_lines
        refuse_unless(lines <= _MOST_POSITIONS, "a tile with its halo is too long for TMA")
        tiles = WorkTiles(
            total=phases * column_tiles * g * row_tiles,
            steps=taps * ceil_div(sources, loop.block.k) / phases,
            staged_type=problem.dtype.sum_type if problem.fused else problem.dtype,
            tma_store=matrix is not None,
            memory_bytes=problem.needed_bytes * images / problem.n,
            depth=sources,
            halo_lines=halo_lines,
            steps_per_a=max(prod(problem.filter[-2:]) / phases, 1) if halo else 1,
            longest_vector=gcd(8, neighbours) if planar else 8,
            gathers_a=form.planar_source,
        )
        operands = source, weights.tensor, matrix, tensors["w"], result, tensors.get("bias")
        parts = (
            _Views(loop, problem, windows, lines, *operands, images, form),
            members(groups=g, source_channels=sources, result_channels=results),
            members(phases=phases, column_tiles=column_tiles),
        )
        return loop.launch("hopper/conv_data.hpp", "hopper_conv_data", parts, tiles, target)

    return weights.ahead_of(tuple(starmap(launch, batch_parts(problem))))


class _Views(NamedTuple):
    loop: HopperLoop
    problem: ConvProblem
    windows: tuple[WindowAxis, ...]
    a_lines: int
    source: Mapped
    weights: Mapped
    matrix: Mapped | None
    w: Buffer
    result: Buffer
    bias: Buffer | None
    images: int
    form: _Form

    def config(self) -> Config:
        loop, problem, forward = self.loop, self.problem, isinstance(self.problem, ConvFwdProblem)
        axes = zip(AXIS_NAMES, problem.volume, self.windows, strict=True)
        return {
            "source": self.source.boxed((loop.a_box[0], self.a_lines)),
            "weights": self.weights.boxed(loop.b_box),
            "result": loop.store_map(self.matrix) if self.matrix else None,
            "source_tensor": self.source.buffer,
            "w": self.w,
            "result_tensor": self.result,
            "definition": definition_config(
                problem,
                planar_sources=self.form.planar_source,
                planar_results=self.form.planar_result,
            ),
            "reads_past_dy": not (forward or all(it.is_pointwise for it in problem.axes)),
            "images": Runtime(self.images),
            "volumetric": problem.ndim == 3,
            "bias": self.bias,
            "fusion": problem.fused.config,
            **{name: {**window.config, **_taps(axis, forward)} for name, axis, window in axes},
        }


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
    return {**taps, "filter": axis.filter, "phases": divisor(phases, baked=True), "size": size}
