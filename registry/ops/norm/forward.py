"""The forward pass of the normalisations."""

from collections.abc import Mapping
from math import sqrt
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.core.launch import Config, Program, Runtime
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Array, Sites, Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DTYPES, FP8, FP8_FNUZ, FP32, INT8, DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.lines.instance import LineInstance
from ckprof.registry.mainloops.lines.loop import LineLoop
from ckprof.registry.mainloops.lines.problem import buffers, with_rounding
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.mainloops.lines.view import LineView
from ckprof.registry.ops.norm.problem import NormProblem
from ckprof.registry.reading import real

if TYPE_CHECKING:
    import numpy as np

LEAST_EPSILON = 1e-30
RANGES = {INT8: 127, FP8: 448, FP8_FNUZ: 240}
"""The magnitude to which quantising scales the largest result of each line."""
_SMALL_TENSORS = (
    "gamma", "beta", "running_mean", "running_var", "mean", "rstd", "new_mean", "new_var", "scale",
)  # fmt: skip


class NormForwardProblem(NormProblem):
    """Layer, RMS, group or batch norm.

    It also gives the mean, and rstd, which is 1 / sqrt(variance + epsilon).
    """

    op = "norm_fwd"

    epsilon: Annotated[float, Field(ge=LEAST_EPSILON, le=1e30)] = Field(
        default=1e-5, description="Added to the variance."
    )
    momentum: Annotated[float, Field(ge=0, le=1), BeforeValidator(real)] | None = Field(
        default=None,
        description="If given, a batch norm moves its running statistics this far to the batch's.",
    )
    running_type: Literal["fp32", "native"] = Field(
        default="fp32", description="Type of a batch norm's running statistics: fp32, or x's."
    )
    quantise: Literal["none", "int8", "fp8", "fp8_fnuz"] = Field(
        default="none", description="Store y in this type, with one scale for each mean."
    )

    @model_validator(mode="after")
    def _options_suit_norm(self) -> Self:
        if self.momentum is not None and not (self.is_batch and self.training):
            raise ValueError("momentum is for a batch norm in training")
        if self.is_quantised and (self.is_batch or self.activation in ("relu", "relu6")):
            raise ValueError("quantise is for layer, RMS and group norms, without relu or relu6")
        if self.dtype == FP32 or not self.reads_running:
            self._canonicalize(running_type="fp32")
        return self

    @property
    def reads_running(self) -> bool:
        return self.momentum is not None or not self.training

    @property
    def running(self) -> Tensor:
        """The tensor of each running statistic."""
        return Tensor.packed((self.c,), FP32 if self.running_type == "fp32" else self.dtype)

    @property
    def is_quantised(self) -> bool:
        return self.quantise != "none"

    @property
    def output_type(self) -> DType:
        return DTYPES[self.quantise] if self.is_quantised else self.dtype

    def native(self, target: Target) -> Self:
        flavour = target.flavour_of(self.output_type)
        return self if flavour == self.output_type else self.changed(quantise=flavour.name)

    @property
    def inputs(self) -> dict[str, Tensor]:
        found = {"x": self.x, **({"residual": self.x} if self.residual else {}), **self.parameters}
        if self.reads_running:
            found |= dict.fromkeys(("running_mean", "running_var"), self.running)
        return found

    @property
    def outputs(self) -> dict[str, Tensor]:
        found = {
            "y": self.like_x(self.output_type),
            **({"sum": self.x} if self.adds_before else {}),
        }
        if self.is_quantised:
            found["scale"] = self.statistic
        if self.training:
            found |= self.statistics
        if self.momentum is not None:
            found |= dict.fromkeys(("new_mean", "new_var"), self.running)
        return found

    def describe(self) -> str:
        return self._description(
            f"epsilon={self.epsilon:g}" * (self.epsilon != 1e-5),
            "" if self.momentum is None else f"momentum={self.momentum:g}",
            f"{self.dtype} running statistics" * (self.running_type == "native"),
            f"to {self.quantise}" * self.is_quantised,
        )

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        drawn = super().drawn_inputs(random, exact)
        if "running_var" in self.inputs:
            drawn["running_var"] = random.uniform(1 / 4, 2, self.c)
        if self.is_quantised and "beta" in self.inputs:
            # If all results of a short line cancelled, its scale would magnify their errors.
            drawn["beta"] = random.uniform(-1, 1, self.c)
            drawn["beta"][:: self.c // self.groups] = 6
        return drawn

    def planting_sites(self) -> list[Sites]:
        large = [it for it in super().planting_sites() if it.name in ("x", "residual")]
        return [] if self.is_quantised else large

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        """The mean is right to a few units of x's last place, and rstd magnifies that error.

        The random numbers of a short line may lie close together, so its rstd may be large.
        """
        largest_x = (2 if exact else 1) * (2 if self.residual else 1)
        rstd = 2.0
        if self.training and self.count > 1:
            rstd = min(2 * 2 ** (40 / (self.count - 1)), 1 / sqrt(self.epsilon))
        mean_error = 16 * FP32.unit_roundoff * largest_x
        y_error = 4 * mean_error * max(rstd, 2)
        if output == "y" and self.is_quantised:
            error = 16 * y_error * RANGES[self.output_type]
            return (
                (1 + error, 0)
                if self.output_type == INT8
                else with_rounding(self.output_type, error)
            )
        bounds = {
            "y": (y_error, y_error),
            "sum": (0, FP32.unit_roundoff),
            "scale": (y_error / min(RANGES.values()), y_error),
            "rstd": (0, mean_error * max(rstd, 2)),
            "new_var": (2 * mean_error * largest_x, 0),
        }
        return with_rounding(self.outputs[output].element, *bounds.get(output, (mean_error, 0)))

    def config(self, *, reference: bool = False) -> Config:
        """The members that the kernel and its reference share."""
        kind: Literal["double", "float"] = "double" if reference else "float"
        return {
            **self.options_config,
            **buffers(self, "y", "sum", *_SMALL_TENSORS, summed=reference),
            "adds_after": self.adds_after,
            "epsilon": Runtime(self.epsilon, kind),
            # An empty batch leaves the running statistics as they are.
            "momentum": Runtime((self.momentum or 0.0) if self.count else 0.0, kind),
            "bessel": Runtime(self.count / max(self.count - 1, 1), kind),
        }

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.norm.reference import forward

        return forward(self, inputs, RANGES.get(self.output_type))

    def reference_program(self) -> Program:
        members = {**self.config(reference=True), **buffers(self, "x", "residual")}
        members["range"] = RANGES.get(self.output_type)
        view = LineView.by(self.modes, "result")
        return Program(
            (view.reference_launch("norm/reference.hpp", "reference_norm_forward", members),)
        )


class NormForward(LineInstance[NormForwardProblem]):
    """A group of threads reduces the elements that share a mean, and then normalises them."""

    op = NormForwardProblem.op

    def _launches(self, problem: NormForwardProblem, loop: LineLoop) -> ProgramPlan:
        output, splits = problem.output_type, self.schedule == "split"
        refuse_unless(loop.target.reads(output), f"{loop.target} has the other flavour of fp8")
        applying = 6 + 2 * problem.residual + 5 * (problem.activation == "silu")
        task = LineTask(
            "norm/forward.hpp",
            "norm_forward",
            problem.planes if splits else LineView.by(problem.modes, "result"),
            tuple(problem.x.buffer(name) for name in ("x", "residual")[: 1 + problem.residual]),
            problem.config(),
            words=3 if problem.centred else 1,
            reduce_instructions=(4 if problem.centred else 2) + 3 * problem.adds_before,
            apply_instructions=applying * (2.5 if problem.is_quantised else 1),
            written_bytes=output.bytes + problem.dtype.bytes * problem.adds_before,
            line_registers=4,
            element_registers=2 + problem.residual + (problem.activation == "silu"),
            readings=2 + problem.is_quantised,
        )
        if problem.training:
            return loop.plan(task)
        refuse_unless(splits, "leaves inference, which reduces nothing, to the split instances")
        return ProgramPlan((loop.apply(task),))
