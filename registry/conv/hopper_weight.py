"""Backward weight on the Hopper schedule."""

from math import prod

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.copies import copies_of_dw, sum_copies
from ckprof.registry.conv.hopper_window import WindowAxis, mapped_windows
from ckprof.registry.conv.instance import AXIS_NAMES, ConvBwdWeightInstance, batch_parts
from ckprof.registry.conv.problem import ConvBwdWeightProblem
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hopper_block import HopperBlock, Schedule
from ckprof.registry.hopper_parts import Mapped, mapped, mapped_results
from ckprof.registry.launch import Config, Deferred, Launch, Program, Runtime
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target


class HopperBwdWeight(HopperBlock, ConvBwdWeightInstance):
    """Backward weight as a GEMM on Hopper's TMA and wgmma, compiled for one layer.

    M runs over the channels of dy, N over the taps and the channels of x, and K over the positions
    of dy. The slices of split-K write fp32 copies of dw, which a second launch adds in order.
    """

    kernel = "hopper"

    def summary(self) -> str:
        return f"tma {self._hopper_words()}"

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return False, False

    def require_target(self, target: Target) -> None:
        refuse_unless(self.c_vector == 8, "always stores through TMA, so c_vector must be 8")
        self._require_hopper_target(target)

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        tiles = problem.g * prod(self._dw_tiles(problem))
        return self._filling_splits(tiles, problem.reduction_length, target)

    def _padded_channels(self, problem: ConvBwdWeightProblem) -> int:
        return round_up(problem.c, self._boxes[1][0])

    def _dw_tiles(self, problem: ConvBwdWeightProblem) -> tuple[int, int]:
        return self._cluster_tiles(problem.k, prod(problem.filter) * self._padded_channels(problem))

    def _program(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> Program:
        self._require_rows(problem.k, problem.c)
        parts = _operands(problem)
        if split_k == len(parts) == 1:
            return Program((self._launch(problem, target, *parts[0], _result(problem, 1, None)),))
        launches = [
            self._launch(problem, target, *part, _result(problem, split_k, index * split_k))
            for index, part in enumerate(parts)
        ]
        return sum_copies(launches, problem, split_k * len(parts))

    def _launch(
        self, problem: ConvBwdWeightProblem, target: Target, dy: Mapped, x: Mapped, dw: Mapped
    ) -> Launch:
        (_, positions, g), slices = dy.sizes, dw.sizes[-1]
        steps = ceil_div(positions, self.block.k)
        row_tiles, column_tiles = self._dw_tiles(problem)
        config = Deferred(
            lambda: {
                "gradient": dy.boxed(self._boxes[0]),
                "source": x.boxed(self._boxes[1]),
                "result": self._store_map(dw),
                "steps": Runtime(steps),
                "slices": Runtime(slices),
                "volumetric": problem.ndim == 3,
                "groups": g,
                "channels": problem.c,
                "padded_channels": self._padded_channels(problem),
                "row_tiles": row_tiles,
                "column_tiles": column_tiles,
                **{
                    name: _axis_config(it)
                    for name, it in zip(AXIS_NAMES, problem.volume, strict=True)
                },
            }
        )
        schedule = Schedule(
            jobs=row_tiles * column_tiles * g * slices,
            steps=steps / slices,
            staged=dw.buffer.dtype,
            by_engine=True,
            memory_bytes=problem.needed_bytes * dy.buffer.size / problem.y.size
            + (slices - 1) * problem.w.size * FP32.bytes,
            depth=self.block.k,
        )
        header = "hopper/conv_weight.hpp"
        return self._hopper_launch(header, "hopper_conv_weight", config, schedule, target)


@remembered
def _operands(problem: ConvBwdWeightProblem) -> list[tuple[Mapped, Mapped]]:
    """dy and x, for each part of the batch."""
    g, k = problem.g, problem.k
    windows = tuple(map(WindowAxis.forward, problem.volume[-max(problem.ndim, 2) :]))
    return [
        (
            mapped(tensors["dy"], [(k, 1), (tensors["dy"].size // (g * k), g * k), (g, k)]),
            mapped_windows(tensors["x"], g * problem.c, windows),
        )
        for _, tensors in batch_parts(problem)
    ]


@remembered
def _result(problem: ConvBwdWeightProblem, slices: int, first_copy: int | None) -> Mapped:
    """A copy of dw for each slice, or dw itself."""
    g, k, c, taps, dw = problem.g, problem.k, problem.c, prod(problem.filter), problem.w
    buffer = dw.buffer("dw") if first_copy is None else copies_of_dw(problem, slices, first_copy)
    axes = [(c, 1), (k, taps * c), (taps, c), (g, k * taps * c), (slices, dw.size)]
    return mapped_results(buffer, axes)


def _axis_config(axis: Axis) -> Config:
    return {**WindowAxis.forward(axis).config, "filter": axis.filter, "dilation": axis.dilation}
