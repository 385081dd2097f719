"""Forward convolution and backward data on the Hopper schedule."""

from math import prod
from typing import ClassVar, Generic

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.hopper_window import WindowAxis, window_map
from ckprof.registry.conv.instance import (
    AXIS_NAMES,
    Conv,
    ConvBwdDataInstance,
    ConvFwdInstance,
    ConvInstance,
    batch_parts,
)
from ckprof.registry.conv.problem import ConvBwdDataProblem, ConvFwdProblem, ConvProblem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hopper_block import HopperBlock, Schedule
from ckprof.registry.hopper_parts import tensor_map
from ckprof.registry.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target


class _HopperData(HopperBlock, ConvInstance[Conv], Generic[Conv]):
    kernel = "hopper"
    forward: ClassVar[bool]

    halo: bool = Field(
        default=False,
        description="Load a run of the padded image once for all taps, rather than once per tap. "
        "It saves traffic, which bounds narrow tiles, and wastes the rows of the padding.",
    )

    def summary(self) -> str:
        return f"{'halo' if self.halo else 'tma'} {self._hopper_words()}"

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return True, self.forward

    @property
    def _tiled_a(self) -> bool:
        return False

    def require_target(self, target: Target) -> None:
        refuse_unless(not self.halo or self.cluster.n == 1, "blocks cannot share a halo")
        self._require_hopper_target(target, a_slots=2 if self.halo else None)

    def _program(self, problem: Conv, target: Target, split_k: int) -> Program:
        self._require_rows(problem.k, problem.c)
        refuse_unless(split_k == 1, "the Hopper schedule does not split this reduction")
        windows, axes = _windows(problem, self.forward, self.halo)
        return Program(
            tuple(
                self._launch(problem, target, windows, axes, images, tensors)
                for images, tensors in batch_parts(problem)
            )
        )

    def _launch(
        self,
        problem: Conv,
        target: Target,
        windows: tuple[WindowAxis, ...],
        axes: Config,
        images: int,
        tensors: dict[str, Buffer],
    ) -> Launch:
        g, k, c, taps = problem.g, problem.k, problem.c, prod(problem.filter)
        source, result = ("x", "y") if self.forward else ("dy", "dx")
        source_channels, result_channels = (c, k) if self.forward else (k, c)
        phases = 1 if self.forward else problem.phases
        rows = images * prod(window.extent for window in windows)
        row_tiles, column_tiles = self._cluster_tiles(rows, result_channels)
        _, height, width = windows
        halo_lines = height.reach * width.extent + width.reach if self.halo else 0
        (a_length, a_lines), b_box = self._boxes
        in_order = not self.halo and (self.forward or prod(problem.strides) == 1)
        by_engine = in_order and self.c_vector == 8 and not problem.fused
        matrix = [(result_channels, 1), (rows, g * result_channels), (g, result_channels)]
        config: Config = {
            "source": window_map(
                tensors[source],
                g * source_channels,
                windows[-max(problem.ndim, 2) :],
                (a_length, a_lines + halo_lines),
            ),
            "weights": tensor_map(
                tensors["w"], [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c)], b_box
            ),
            "result": self._store_map(tensors[result], matrix) if by_engine else tensors[result],
            "images": Runtime(images),
            "volumetric": problem.ndim == 3,
            **({"bias": tensors["bias"]} if "bias" in tensors else {}),
            "fusion": problem.fused.config,
            "groups": g,
            "source_channels": source_channels,
            "result_channels": result_channels,
            "phases": phases,
            "column_tiles": column_tiles,
            **axes,
        }
        plane_taps = max(prod(problem.filter[-2:]) / phases, 1)
        schedule = Schedule(
            jobs=phases * column_tiles * g * row_tiles,
            steps=taps * ceil_div(source_channels, self.block.k) / phases,
            staged=self.dtype.sum_type if problem.fused else self.dtype,
            by_engine=by_engine,
            memory_bytes=problem.needed_bytes * images / problem.n,
            depth=source_channels,
            halo_lines=halo_lines,
            steps_per_a=plane_taps if self.halo else 1,
        )
        return self._hopper_launch(
            "hopper/conv_data.hpp", "hopper_conv_data", config, schedule, target
        )


@remembered
def _windows(
    problem: ConvProblem, forward: bool, halo: bool
) -> tuple[tuple[WindowAxis, ...], Config]:
    """Depth, height and width, and their configs."""
    make = WindowAxis.forward if forward else WindowAxis.backward
    depth, height, width = map(make, problem.volume)
    if halo:
        refuse_unless(height.step == width.step == 1, "a halo needs stride 1")
        refuse_unless(height.reach + width.reach > 0, "the filter has no halo")
        height, width = height.with_halo(), width.with_halo()
    windows = depth, height, width
    return windows, {
        name: {**window.config, **_taps(axis, forward)}
        for name, axis, window in zip(AXIS_NAMES, problem.volume, windows, strict=True)
    }


def _taps(axis: Axis, forward: bool) -> Config:
    """For `take_phase`. Forward is its mirror image at stride 1; the window strides."""
    if forward:
        mirrored = {"dilation": -axis.dilation, "output_step": -axis.dilation}
        taps = {"stride": 1, "tap_step": 1, "left_pad": -axis.left_pad, **mirrored}
        phases, size = 1, axis.output
    else:
        names = ("stride", "tap_step", "left_pad", "dilation", "output_step")
        taps = {name: getattr(axis, name) for name in names}
        phases, size = axis.phases, axis.input
    return {**taps, "filter": axis.filter, "phases": {"value": phases}, "size": size}


class HopperFwd(_HopperData[ConvFwdProblem], ConvFwdInstance):
    """Forward convolution as a GEMM on Hopper's TMA and wgmma, compiled for one layer.

    M runs over the positions of y, N over its channels, and K over the taps and the channels of x.
    Where a group's channels do not fill the last step, a NaN can reach a neighbouring group.
    """

    forward = True
    fuses = True


class HopperBwdData(_HopperData[ConvBwdDataProblem], ConvBwdDataInstance):
    """Backward data on Hopper's TMA and wgmma, with all stride phases in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy. Where a group's channels do not fill the last step, a NaN can reach the
    neighbouring groups.
    """

    forward = False
