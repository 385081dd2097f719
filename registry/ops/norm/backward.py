"""The gradients of the normalisations."""

from collections.abc import Mapping
from math import sqrt
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.launch import Config, Program
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Array, Sites, Tensor
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.mainloops.lines.instance import LineInstance
from ckprof.registry.mainloops.lines.loop import LineLoop, Slices
from ckprof.registry.mainloops.lines.problem import buffers, with_rounding
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.mainloops.lines.view import LineView
from ckprof.registry.ops.norm.problem import NormProblem
from ckprof.registry.parts.workspace import Workspace

_LARGE_INPUTS = ("x", "dy", "y", "dsum")
_OF_DATA, _OF_PARAMETERS = ("dx", "dresidual"), ("dgamma", "dbeta")


class NormBackwardProblem(NormProblem):
    """The gradients of layer, RMS, group or batch norm.

    They start from the forward pass's mean and rstd.
    """

    op = "norm_bwd"

    gradients: Literal["all", "data", "parameters"] = Field(
        default="all", description="Those of the data, those of gamma and beta, or all."
    )

    @model_validator(mode="after")
    def _gradients_exist(self) -> Self:
        if self.affine == "none":
            if self.gradients == "parameters":
                raise ValueError("gradients is parameters, but affine is none")
            self._canonicalize(gradients="data")
        return self

    @property
    def of_data(self) -> bool:
        return self.gradients != "parameters"

    @property
    def of_parameters(self) -> bool:
        return self.gradients != "data"

    @property
    def inputs(self) -> dict[str, Tensor]:
        """If a residual was added before the norm, x is the forward pass's `sum`."""
        reads_y = self.adds_after and self.activation == "relu"
        large = (True, True, reads_y, self.adds_before and self.of_data)
        found = {
            name: self.x for name, is_read in zip(_LARGE_INPUTS, large, strict=True) if is_read
        }
        recomputes = self.activation != "none" and not reads_y
        needed = {"gamma": recomputes or self.of_data, "beta": recomputes}
        parameters = {name: it for name, it in self.parameters.items() if needed[name]}
        return found | self.statistics | parameters

    @property
    def outputs(self) -> dict[str, Tensor]:
        found = {}
        if self.of_data:
            # Without an activation, the gradient of a batch norm's residual is dy itself.
            names = _OF_DATA[: 1 + (self.adds_after and self.activation != "none")]
            found = dict.fromkeys(names, self.x)
        if self.of_parameters:
            found |= {f"d{name}": it for name, it in self.parameters.items()}
        return found

    def describe(self) -> str:
        return self._description(f"only {self.gradients}" * (self.gradients != "all"))

    def planting_sites(self) -> list[Sites]:
        return [it for it in super().planting_sites() if it.name == "dy"]

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        """A check draws the mean and rstd as it draws x, so z is at most 2, or 8 on integers."""
        largest, z = (2, 8) if exact else (1, 2)
        smooth = self.activation == "silu"
        error = FP32.unit_roundoff * largest * (32 if smooth else 8)
        if output == "dresidual" or (output != "dx" and exact and not smooth):
            return 0, 0
        # A sum of terms with random signs is about as large as the root of their number.
        size = largest**2 * z * z if output == "dx" else 4 * z * sqrt(self.n * self.pixels)
        return with_rounding(self.outputs[output].element, error * size)

    def config(self, outputs: tuple[str, ...], *, reference: bool = False) -> Config:
        """What the kernel and its reference share, for a launch that writes `outputs`."""
        return {
            **self.options_config,
            **dict.fromkeys((*_OF_DATA, *_OF_PARAMETERS)),
            **buffers(self, "mean", "rstd", "gamma", "beta", *outputs, summed=reference),
        }

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.norm.reference import backward

        return backward(self, inputs)

    def reference_program(self) -> Program:
        passes = [("result", _OF_DATA)] * self.of_data
        passes += [("channel", _OF_PARAMETERS)] * self.of_parameters
        launches = (
            LineView.by(self.modes, side).reference_launch(
                "norm/reference.hpp",
                "reference_norm_backward",
                {**self.config(outputs, reference=True), **buffers(self, *_LARGE_INPUTS)},
            )
            for side, outputs in passes
        )
        return Program(tuple(launches))


class NormBackward(LineInstance[NormBackwardProblem]):
    """A group of threads takes the elements that share a mean, for the gradient of the data.

    The gradients of gamma and beta come from the same reading of the inputs in a batch norm, in a
    layer or RMS norm whose rows are in registers, and in a group norm that is split or
    channels-first. Otherwise they take a reading of their own.
    """

    op = NormBackwardProblem.op

    def _launches(self, problem: NormBackwardProblem, loop: LineLoop) -> ProgramPlan:
        parameters = _task(problem, LineView.by(problem.modes, "channel"), _OF_PARAMETERS)
        view = LineView.by(problem.modes, "result")
        if not (problem.of_data and problem.x.size):
            return loop.plan(parameters, "channel")
        if problem.is_batch:
            return loop.plan(_task(problem, view, (*_OF_DATA, *_OF_PARAMETERS)))
        workspace = Workspace()
        if self.schedule == "split" and problem.pixels > 1:
            data = _task(problem, problem.planes, _OF_DATA, gamma_in="merge")
            slices = loop.partial(data, workspace)
            launches = [slices.launch, *loop.finish(data, slices, workspace)]
        else:
            data = _task(problem, view, _OF_DATA, gamma_in="terms")
            if not problem.of_parameters:
                return loop.plan(data)
            if not (together := self._in_one_reading(problem, data, loop, workspace)):
                splitting = LineLoop(loop.target, loop.offset_bits)
                return ProgramPlan.in_turn([loop.plan(data), splitting.plan(parameters, "channel")])
            slices, launches = together, [together.launch]
        if problem.of_parameters:
            launches.append(loop.merge(parameters, slices, "channel"))
        return ProgramPlan(tuple(launches), workspace.size_bytes)

    def _in_one_reading(
        self, problem: NormBackwardProblem, data: LineTask, loop: LineLoop, workspace: Workspace
    ) -> Slices | None:
        """The launch for dx, if it can also leave totals for the gradients of gamma and beta."""
        if self.schedule == "split" or data.view.columns:
            return None
        if problem.pixels > 1:
            return loop.whole_with_segments(data, workspace) if problem.layout == "NCHW" else None
        holds_rows = (self.schedule, self.cluster, problem.groups) == ("registers", 1, 1)
        return loop.whole_with_columns(data, workspace) if holds_rows else None


def _task(
    problem: NormBackwardProblem, view: LineView, outputs: tuple[str, ...], gamma_in: str = ""
) -> LineTask:
    """`gamma_in` says where gamma enters the totals, if it does."""
    inputs, written = problem.inputs, [name for name in outputs if name in problem.outputs]
    large = [
        name for name in _LARGE_INPUTS if name in inputs and (name != "dsum" or "dx" in written)
    ]
    total_count = 2 if problem.centred else 1
    factors = 4 + {"none": 0, "relu": 3, "relu6": 4, "silu": 10}[problem.activation]
    # If a vector crosses groups, each of its elements loads a mean and an rstd of its own.
    factors += 8 * (view.columns and view.varies("result") and problem.groups > 1)
    return LineTask(
        "norm/backward.hpp",
        "norm_backward",
        view,
        tuple(problem.x.buffer(name) for name in large),
        {
            **problem.config(outputs),
            **({} if problem.x.size else dict.fromkeys(("mean", "rstd"))),
            "total_count": total_count,
            "gamma_in_terms": gamma_in == "terms",
            "gamma_in_merge": gamma_in == "merge",
            "reads_y": "y" in large,
            "adds_dsum": "dsum" in large,
        },
        words=total_count,
        reduce_instructions=factors + 4,
        apply_instructions=factors + 7,
        written_bytes=problem.dtype.bytes * sum(name in _OF_DATA for name in written),
        line_registers=(5 if "dx" in written else 2) + ("beta" in inputs),
        element_registers=3 + 2 * (problem.activation == "silu"),
    )
