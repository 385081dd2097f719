"""Reductions over any axes of a tensor."""

from collections.abc import Mapping
from math import prod, sqrt
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.core.fusion import ScalarField
from ckprof.registry.core.launch import Config, Program, Runtime
from ckprof.registry.core.operation import Operation
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Array, Sites, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import FP16, FP32, FP64, INT32, DType
from ckprof.registry.mainloops.lines.instance import LineInstance
from ckprof.registry.mainloops.lines.loop import LineLoop
from ckprof.registry.mainloops.lines.problem import (
    SAMPLE_SHAPES,
    TYPES,
    Axis,
    ConvertingProblem,
    TypeField,
    buffers,
    listed,
    with_rounding,
)
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.mainloops.lines.view import LineView, mode
from ckprof.registry.model import derived
from ckprof.registry.parts.unary import UNARY, unary_type

if TYPE_CHECKING:
    import numpy as np


class _Recipe(NamedTuple):
    """A reduction is `after` of the combination of `before` of each element."""

    combine: Literal["sum", "prod", "min", "max"]
    before: str = "identity"
    after: str = "identity"


_RECIPES = {
    "sum": _Recipe("sum"),
    "product": _Recipe("prod"),
    "mean": _Recipe("sum"),
    "min": _Recipe("min"),
    "max": _Recipe("max"),
    "amax": _Recipe("max", "abs"),
    "norm1": _Recipe("sum", "abs"),
    "norm2": _Recipe("sum", "square", "sqrt"),
}
_SPELLINGS = {"add": "sum", "mul": "product", "prod": "product", "avg": "mean", "average": "mean"}
# In a check, about this many factors of a product are not 1 or -1, so that it stays in range.
_FACTORS = 8


class ReduceProblem(ConvertingProblem):
    """A sum, product, extreme or norm over any axes.

    y = alpha * reduction(unary(x)) + beta * d. y and d are packed, and lack the reduced axes.
    """

    op = "reduce"

    axes: tuple[Axis, ...] = Field(description="The axes that are reduced, from 0.")
    reduce_op: Annotated[
        Literal["sum", "product", "mean", "min", "max", "amax", "norm1", "norm2"],
        BeforeValidator(lambda word: _SPELLINGS.get(str(word), word)),
    ] = Field(default="sum", description="sum, product, mean, min, max, amax, norm1 or norm2.")
    order: tuple[Axis, ...] = Field(
        default=(),
        description="The axis of x that each axis of y is. By default they keep their order.",
    )
    beta: ScalarField = Field(default=0.0, description="Unless it is 0, adds this times d.")
    return_index: bool = Field(
        default=False,
        description="Also give the first winner's flat index within the reduced axes.",
    )
    propagate_nan: bool = Field(
        default=True, description="If false, a min or max is NaN only if its whole line is."
    )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self._require_axes("axes", self.axes)
        self._canonicalize(axes=tuple(sorted(set(self.axes))))
        kept = tuple(axis for axis in range(len(self.lengths)) if axis not in self.axes)
        # Named options repeat a single value.
        order = self.order[:1] if len(set(self.order)) == 1 else self.order
        if order and tuple(sorted(order)) != kept:
            raise ValueError(
                f"order must list the axes that are not reduced: {listed(kept) or 'none'}"
            )
        self._canonicalize(order=() if order == kept else order)
        if not self.is_extreme and (self.return_index or not self.propagate_nan):
            raise ValueError("return_index and propagate_nan are for min, max and amax")
        if not self.reduction_length and (self.is_extreme or self.reduce_op == "mean"):
            raise ValueError(f"the reduced axes are empty, so they have no {self.reduce_op}")
        if self.return_index and self.reduction_length >= 2**31:
            raise ValueError(
                "return_index needs lines of under 2^31 elements, as indices are int32"
            )
        return self

    @property
    def recipe(self) -> _Recipe:
        return _RECIPES[self.reduce_op]

    @property
    def is_extreme(self) -> bool:
        return self.recipe.combine in ("min", "max")

    @property
    def kept(self) -> tuple[int, ...]:
        return self.order or tuple(it for it in range(len(self.lengths)) if it not in self.axes)

    def _like_y(self, element: DType) -> Tensor:
        return Tensor.packed(tuple(self.lengths[axis] for axis in self.kept), element)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"x": self.x, **({"d": self._like_y(self.y_type)} if self.beta else {})}

    @property
    def outputs(self) -> dict[str, Tensor]:
        indices = {"indices": self._like_y(INT32)} if self.return_index else {}
        return {"y": self._like_y(self.y_type), **indices}

    @property
    def reduction_length(self) -> int:
        return prod(self.lengths[axis] for axis in self.axes)

    @derived
    def view(self) -> LineView:
        """With indices, positions run through the reduced axes in their logical order."""
        shape = tuple(max(self.lengths[axis], 1) for axis in self.kept)
        results = dict(zip(self.kept, packed_strides(shape), strict=True))
        modes = [
            mode(length, max(stride, 1), results.get(axis, 0))
            for axis, (length, stride) in enumerate(zip(self.lengths, self.x.strides, strict=True))
        ]
        return LineView.by(modes[::-1], "result", in_order=self.return_index)

    def describe(self) -> str:
        return self._description(
            f"{self.reduce_op} over {listed(self.axes)}",
            f"order {listed(self.order)}" * bool(self.order),
            *self._notes,
            f"beta={self.beta:g}" * bool(self.beta),
            "with indices" * self.return_index,
            "ignoring NaN" * (not self.propagate_nan),
        )

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        """Products stay in range, and roots are taken of positive numbers."""
        is_product, shape = self.reduce_op == "product", self.lengths
        if not (is_product or self.unary == "sqrt"):
            return {}
        x = random.uniform(1 / 2, 2, shape)
        if is_product:
            x[random.random(shape) * self.reduction_length > _FACTORS] = 1
        return {"x": x if self.unary == "sqrt" else x * random.choice((-1, 1), shape)}

    def planting_sites(self) -> list[Sites]:
        return super().planting_sites()[:1]

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        """Terms of one sign give a relative error. Others add up to the root of their number."""
        is_plain = (self.unary, self.alpha, self.beta) == ("identity", 1, 0)
        is_exact = self.is_extreme or (exact and self.reduce_op == "sum")
        if output == "indices" or (is_plain and is_exact):
            return 0, 0
        error = (8 if self.is_extreme else 128) * self.compute.unit_roundoff
        size = 2 * abs(self.beta)
        if self.reduce_op in ("sum", "mean"):
            largest_term = 16 if self.unary == "rcp" else 1
            size += abs(self.factor) * largest_term * sqrt(self.reduction_length) / 2
        return with_rounding(self.y_type, error * size, error)

    @property
    def factor(self) -> float:
        return self.alpha / (self.reduction_length if self.reduce_op == "mean" else 1)

    def config(self, *, reference: bool = False) -> Config:
        """The members that the kernel and its reference share."""
        real: Literal["double", "float"] = (
            "double" if reference or self.compute == FP64 else "float"
        )
        return {
            **buffers(self, "y", "d", "indices", summed=reference),
            "Compute": self.compute,
            "Unary": unary_type(self.unary),
            "Before": unary_type(self.recipe.before),
            "After": unary_type(self.recipe.after),
            "is_extreme": self.is_extreme,
            "is_min": self.reduce_op == "min",
            "is_product": self.reduce_op == "product",
            "propagate_nan": self.propagate_nan,
            "alpha": Runtime(self.factor, real),
            "beta": Runtime(self.beta, real),
        }

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        import numpy as np

        combine, before, after = self.recipe
        terms = UNARY[before](UNARY[self.unary](inputs["x"].astype(float)))
        shape = self.outputs["y"].shape
        terms = terms.transpose(*self.kept, *self.axes).reshape(*shape, self.reduction_length)
        ignoring_nan: dict[str, Any] = {"min": np.fmin.reduce, "max": np.fmax.reduce}
        reduce = getattr(np, combine) if self.propagate_nan else ignoring_nan[combine]
        total = np.asarray(reduce(terms, axis=-1))
        y = self.factor * UNARY[after](total)
        found = {"y": np.asarray(y + self.beta * inputs["d"].astype(float) if self.beta else y)}
        if self.return_index:
            wins = np.where(np.isnan(total)[..., None], np.isnan(terms), terms == total[..., None])
            found["indices"] = np.asarray(wins.argmax(-1), float)
        return found

    def reference_program(self) -> Program:
        members = {**self.config(reference=True), **buffers(self, "x")}
        return Program(
            (self.view.reference_launch("reduce/reference.hpp", "reference_reduce", members),)
        )


class Reduce(LineInstance[ReduceProblem]):
    """A group of threads reduces each line. A split schedule merges the slices in a fixed order."""

    op = ReduceProblem.op

    dtype: TypeField

    def _launches(self, problem: ReduceProblem, loop: LineLoop) -> ProgramPlan:
        wide = problem.compute.bytes // FP32.bytes
        task = LineTask(
            "reduce/reduce.hpp",
            "reduce_lines",
            problem.view,
            (problem.x.buffer("x"),),
            problem.config(),
            words=wide * (1 + problem.return_index),
            reduce_instructions=wide * (2 + 2 * problem.is_extreme + 6 * problem.return_index),
            element_registers=wide * (2 + problem.return_index),
            uses_positions=problem.return_index,
        )
        return loop.plan(task)


OPERATIONS = (
    Operation(
        problem=ReduceProblem,
        kernels=(Reduce,),
        aliases=(),
        example=ReduceProblem.model_construct(dtype=FP16, lengths=(50176, 768), axes=(0,)),
        example_name="the gradient of a bias",
        samples=tuple(
            ReduceProblem.model_construct(dtype=dtype, lengths=lengths, axes=axes)
            for dtype in TYPES.values()
            for lengths, axes in SAMPLE_SHAPES
        ),
    ),
)
