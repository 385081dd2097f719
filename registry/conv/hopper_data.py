"""Forward convolution and backward data on the Hopper schedule."""

from itertools import starmap
from math import inf, prod
from typing import ClassVar, Generic, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.definition import definition_config
from ckprof.registry.conv.hopper_window import WindowAxis, mapped_windows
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
from ckprof.registry.hopper_parts import Mapped, mapped, mapped_results
from ckprof.registry.launch import Buffer, Config, Deferred, Launch, Program, Runtime
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target

_MOST_POSITIONS = 1024


class _Part(NamedTuple):
    """A part of the batch, as far as all tiles agree on it."""

    images: int
    rows: int
    phases: int
    channels: tuple[int, int]
    """Of one group, in the source and in the result."""
    windows: tuple[WindowAxis, ...]
    halo_lines: int
    source: Mapped
    weights: Mapped
    bias: Buffer | None
    result: Buffer
    matrix: Mapped | None
    """The result, if tiles of sums are plain boxes of it."""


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

    @property
    def _most_steps_per_a(self) -> float:
        return inf if self.halo else 1

    def require_target(self, target: Target) -> None:
        refuse_unless(not self.halo or self.cluster.n == 1, "blocks cannot share a halo")
        self._require_hopper_target(target, a_slots=2 if self.halo else None)

    def split_choices(self, problem: Conv, target: Target) -> tuple[int, ...]:
        return (1,)

    def _program(self, problem: Conv, target: Target, split_k: int) -> Program:
        self._require_rows(problem.k, problem.c)
        refuse_unless(split_k == 1, "the Hopper schedule does not split this reduction")
        parts = _parts(problem, self.forward, self.halo)
        return Program(tuple([self._launch(problem, target, part) for part in parts]))

    def _launch(self, problem: Conv, target: Target, part: _Part) -> Launch:
        source_channels, result_channels = part.channels
        row_tiles, column_tiles = self._cluster_tiles(part.rows, result_channels)
        (a_length, a_lines), b_box = self._boxes
        a_lines += part.halo_lines
        refuse_unless(a_lines <= _MOST_POSITIONS, "a tile with its halo is too long for TMA")
        matrix = part.matrix if self.c_vector == 8 else None
        config = Deferred(
            lambda: {
                "source": part.source.boxed((a_length, a_lines)),
                "weights": part.weights.boxed(b_box),
                **({"result": self._store_map(matrix)} if matrix else {}),
                "source_tensor": part.source.buffer,
                "w": part.weights.buffer,
                "result_tensor": part.result,
                "definition": definition_config(problem),
                "reads_past_dy": not (self.forward or all(it.is_pointwise for it in problem.axes)),
                "images": Runtime(part.images),
                "volumetric": problem.ndim == 3,
                **({"bias": part.bias} if part.bias else {}),
                "fusion": problem.fused.config,
                "groups": problem.g,
                "source_channels": source_channels,
                "result_channels": result_channels,
                "phases": part.phases,
                "column_tiles": column_tiles,
                **{
                    name: {**window.config, **_taps(axis, self.forward)}
                    for name, axis, window in zip(
                        AXIS_NAMES, problem.volume, part.windows, strict=True
                    )
                },
            }
        )
        schedule = Schedule(
            jobs=part.phases * column_tiles * problem.g * row_tiles,
            steps=prod(problem.filter) * ceil_div(source_channels, self.block.k) / part.phases,
            staged=self.dtype.sum_type if problem.fused else self.dtype,
            by_engine=matrix is not None,
            memory_bytes=problem.needed_bytes * part.images / problem.n,
            depth=source_channels,
            halo_lines=part.halo_lines,
            steps_per_a=max(prod(problem.filter[-2:]) / part.phases, 1) if self.halo else 1,
        )
        return self._hopper_launch(
            "hopper/conv_data.hpp", "hopper_conv_data", config, schedule, target
        )


@remembered
def _parts(problem: ConvProblem, forward: bool, halo: bool) -> list[_Part]:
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

    def part(images: int, tensors: dict[str, Buffer]) -> _Part:
        rows = images * depth.extent * height.extent * width.extent
        matrix = [(results, 1), (rows, g * results), (g, results)]
        return _Part(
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
    """

    forward = True
    fuses = True


class HopperBwdData(_HopperData[ConvBwdDataProblem], ConvBwdDataInstance):
    """Backward data on Hopper's TMA and wgmma, with all stride phases in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy.
    """

    forward = False
