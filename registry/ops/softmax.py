"""Softmax over any axes of a tensor, and its gradient."""

from collections.abc import Mapping
from math import prod
from typing import Self

from pydantic import Field, model_validator

from ckprof.registry.core.fusion import ScalarField
from ckprof.registry.core.launch import Config, Program, Runtime
from ckprof.registry.core.operation import Operation
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Array, Sites, Tensor
from ckprof.registry.hardware.dtypes import FP16, FP32
from ckprof.registry.mainloops.lines.instance import LineInstance
from ckprof.registry.mainloops.lines.loop import LineLoop
from ckprof.registry.mainloops.lines.problem import (
    FLOATS,
    SAMPLE_SHAPES,
    Axis,
    FloatField,
    StridedProblem,
    buffers,
    listed,
    with_rounding,
)
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.mainloops.lines.view import LineView, mode
from ckprof.registry.model import derived

_HEADER, _REFERENCE = "softmax/softmax.hpp", "softmax/reference.hpp"


class _OverAxes(StridedProblem):
    """All tensors have the lengths and the strides of x."""

    dtype: FloatField
    axes: tuple[Axis, ...] = Field(
        default=(), description="The axes that softmax runs over, from 0. By default the last."
    )

    @model_validator(mode="after")
    def _axes_exist(self) -> Self:
        self._require_axes("axes", self.axes)
        self._canonicalize(axes=tuple(sorted(set(self.axes))) or (len(self.lengths) - 1,))
        return self

    @derived
    def view(self) -> LineView:
        """The lines' results are numbered as the lines lie in memory."""
        modes, count = [], 1
        for axis in sorted(range(len(self.lengths)), key=self.x.strides.__getitem__):
            length, is_kept = self.lengths[axis], axis not in self.axes
            modes.append(mode(length, self.x.strides[axis], result=count * is_kept))
            count *= length if is_kept else 1
        return LineView.by(modes, "result")

    @property
    def reduction_length(self) -> int:
        return prod(self.lengths[axis] for axis in self.axes)


class SoftmaxProblem(_OverAxes):
    """Softmax over any axes.

    y = alpha * softmax(x) + beta * d. As in PyTorch, a line of only -inf gives NaN.
    """

    op = "softmax"

    alpha: ScalarField = Field(default=1.0, description="Scales the result.")
    beta: ScalarField = Field(default=0.0, description="Unless it is 0, adds this times d.")

    @property
    def inputs(self) -> dict[str, Tensor]:
        return dict.fromkeys("xd" if self.beta else "x", self.x)

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"y": self.x}

    def describe(self) -> str:
        alpha, beta = (
            f"alpha={self.alpha:g}" * (self.alpha != 1),
            f"beta={self.beta:g}" * bool(self.beta),
        )
        return self._description(f"over {listed(self.axes)}", alpha, beta)

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        error = 64 * FP32.unit_roundoff
        cancelling = (abs(self.alpha) + abs(self.beta)) * bool(self.beta)
        return with_rounding(self.dtype, error * cancelling, error)

    @property
    def scalars_config(self) -> Config:
        return {"alpha": Runtime(self.alpha, "float"), "beta": Runtime(self.beta, "float")}

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        import numpy as np

        x = inputs["x"].astype(float)
        weights = np.exp(x - x.max(self.axes, keepdims=True, initial=-np.inf))
        y = self.alpha * weights / weights.sum(self.axes, keepdims=True)
        return {"y": y + self.beta * inputs["d"].astype(float) if self.beta else y}

    def reference_program(self) -> Program:
        members = {**buffers(self, "x", "d", "y", summed=True), **self.scalars_config}
        return Program(
            (self.view.reference_launch(_REFERENCE, "reference_softmax_forward", members),)
        )


class SoftmaxBackwardProblem(_OverAxes):
    """The gradient of softmax.

    It starts from the forward pass's result: dx = y * (dy - sum(y * dy)).
    """

    op = "softmax_bwd"

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"y": self.x, "dy": self.x}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dx": self.x}

    def describe(self) -> str:
        return self._description(f"over {listed(self.axes)}")

    def planting_sites(self) -> list[Sites]:
        return super().planting_sites()[1:]

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        """A check draws y as it draws dy, so their sum is about the root of its length."""
        if exact:
            return 0, 0
        return with_rounding(self.dtype, 32 * FP32.unit_roundoff * self.reduction_length**0.5)

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        y, dy = inputs["y"].astype(float), inputs["dy"].astype(float)
        return {"dx": y * (dy - (y * dy).sum(self.axes, keepdims=True))}

    def reference_program(self) -> Program:
        members = buffers(self, "y", "dy", "dx", summed=True)
        return Program(
            (self.view.reference_launch(_REFERENCE, "reference_softmax_backward", members),)
        )


class SoftmaxForward(LineInstance[SoftmaxProblem]):
    """A group of threads finds a line's maximum and sum in one pass, and then normalises it."""

    op = SoftmaxProblem.op

    def _launches(self, problem: SoftmaxProblem, loop: LineLoop) -> ProgramPlan:
        task = LineTask(
            _HEADER,
            "softmax_forward",
            problem.view,
            tuple(map(problem.x.buffer, problem.inputs)),
            {**buffers(problem, "y"), **problem.scalars_config},
            words=2,
            reduce_instructions=7,
            apply_instructions=6,
            written_bytes=problem.dtype.bytes,
            line_registers=2,
        )
        return loop.plan(task)


class SoftmaxBackward(LineInstance[SoftmaxBackwardProblem]):
    """A group of threads sums y * dy along a line, and then computes its gradient."""

    op = SoftmaxBackwardProblem.op

    def _launches(self, problem: SoftmaxBackwardProblem, loop: LineLoop) -> ProgramPlan:
        task = LineTask(
            _HEADER,
            "softmax_backward",
            problem.view,
            tuple(map(problem.x.buffer, problem.inputs)),
            buffers(problem, "dx"),
            words=1,
            reduce_instructions=3,
            apply_instructions=5,
            written_bytes=problem.dtype.bytes,
            line_registers=1,
        )
        return loop.plan(task)


OPERATIONS = tuple(
    Operation(
        problem=problem,
        kernels=(kernel,),
        aliases=(),
        example=problem.model_construct(dtype=FP16, lengths=(2048, 50257), axes=(1,)),
        example_name="GPT-2's vocabulary",
        samples=tuple(
            problem.model_construct(dtype=dtype, lengths=lengths, axes=axes)
            for dtype in FLOATS.values()
            for lengths, axes in SAMPLE_SHAPES
        ),
    )
    for problem, kernel in (
        (SoftmaxProblem, SoftmaxForward),
        (SoftmaxBackwardProblem, SoftmaxBackward),
    )
)
