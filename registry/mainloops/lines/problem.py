"""Sizes, strides and error bounds that the problems bound by memory have in common."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import halved
from ckprof.registry.core.fusion import ScalarField
from ckprof.registry.core.launch import Config
from ckprof.registry.core.problem import Changes, Problem, Sizes, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32, FP64, DType
from ckprof.registry.model import ByName
from ckprof.registry.parts.unary import Unary

MAX_ELEMENTS, MOST_AXES = 2**40, 8
Size = Annotated[int, Field(ge=1, le=MAX_ELEMENTS)]
Count = Annotated[int, Field(ge=0, le=MAX_ELEMENTS)]
Axis = Annotated[int, Field(ge=0, lt=MOST_AXES)]

FLOATS = {dtype.name: dtype for dtype in (FP16, BF16, FP32)}
TYPES = {**FLOATS, FP64.name: FP64}
_DESCRIBED = Field(description="Element type of x.")
FloatField = Annotated[DType, ByName(FLOATS, "data type"), _DESCRIBED]
TypeField = Annotated[DType, ByName(TYPES, "data type"), _DESCRIBED]

EMULATED_FLOP = 128
"""On the emulator, an element costs about as much as this many operations of a matrix product."""
SAMPLE_SHAPES = tuple(
    (lengths, (1,)) for lengths in ((13, 1048), (3, 45, 136), (3, 20011), (2, 12008), (2, 200_008))
)
"""Lengths and reduced axes: short rows, columns, unaligned rows and long rows."""
_PERIOD = 8


def require_size(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise ValueError(f"a tensor may span at most 2^{MAX_ELEMENTS.bit_length() - 1} elements")


def with_rounding(output: DType, absolute: float, relative: float = 0) -> tuple[float, float]:
    """Add one rounding to `output` to the error bounds of a computation."""
    import ml_dtypes

    # Below the normal range, rounding errs by a fixed amount.
    limits: Any = ml_dtypes.finfo
    step = float(limits(output.numpy).smallest_subnormal)
    return absolute + step / 2, relative + output.unit_roundoff


def buffers(problem: Problem, *names: str, summed: bool = False) -> Config:
    """The named tensors, or None for those it lacks. A reference's outputs are `summed`."""
    tensors = problem.tensors
    if summed:
        for name, it in problem.outputs.items():
            tensors[name] = Tensor(it.shape, it.strides, it.element.sum_type)
    return {name: tensors[name].buffer(name) if name in tensors else None for name in names}


class StridedProblem(Problem):
    """A problem on a tensor x with any number of axes."""

    size_fields = ("lengths",)

    lengths: tuple[Count, ...] = Field(
        min_length=1, max_length=MOST_AXES, description="The length of each axis of x."
    )
    strides: tuple[Size, ...] = Field(
        default=(), description="The strides of x. By default its last axis is contiguous."
    )

    @model_validator(mode="after")
    def _strides_fit(self) -> Self:
        if self.strides and len(self.strides) != len(self.lengths):
            raise ValueError(
                f"strides has {len(self.strides)} values, but x has {len(self.lengths)} axes"
            )
        require_size(self.x.span)
        if self.x.overlaps:
            raise ValueError("with these strides, elements of x overlap")
        pairs = zip(self.x.strides, packed_strides(self.lengths), self.lengths, strict=True)
        if not self.x.size or all(own == packed or length == 1 for own, packed, length in pairs):
            self._canonicalize(strides=())
        return self

    def _require_axes(self, field: str, axes: tuple[int, ...]) -> None:
        if max(axes, default=0) >= len(self.lengths):
            raise ValueError(
                f"{field} has {max(axes)}, but the axes of x are 0 to {len(self.lengths) - 1}"
            )

    @property
    def x(self) -> Tensor:
        return Tensor(self.lengths, self.strides or packed_strides(self.lengths), self.dtype)

    @property
    def flop(self) -> int:
        """CK has no formula. This counts one operation for each element."""
        return self.x.size

    @property
    def needed_flop(self) -> int:
        return 0

    def _description(self, what: str, *notes: str) -> str:
        strides = f"strides {listed(self.strides)}" * bool(self.strides)
        words = f"{self.dtype} {'x'.join(map(str, self.lengths))}", what, strides, *notes
        return ", ".join(filter(None, words))

    def with_batch(self, batch: int) -> Self:
        return self.changed(**self.resizing({"lengths": (batch, *self.lengths[1:])}))

    @property
    def traits(self) -> dict[str, Any]:
        return super().traits | {"strides": self.x.arrangement}

    def resizing(self, sizes: Sizes) -> Changes:
        lengths = sizes["lengths"]
        strides = self.strides and self.x.strides_for(lengths, _PERIOD)
        return {"lengths": lengths, "strides": strides}

    def cuts(self, flop: int) -> Iterator[Changes]:
        """Halve the longest axis, and keep its remainder by 8 unless that is all that is left."""
        if EMULATED_FLOP * self.x.span <= flop:
            return
        longest_first = sorted(enumerate(self.lengths), key=lambda pair: -pair[1])
        for period, least in ((_PERIOD, _PERIOD), (1, 2)):
            for axis, length in longest_first:
                lengths = (
                    *self.lengths[:axis],
                    halved(length, period, least),
                    *self.lengths[axis + 1 :],
                )
                yield self.resizing({"lengths": lengths})


class ConvertingProblem(StridedProblem):
    """What hipTensor's permutations and reductions share: mixed types, an operator and a factor."""

    dtype: TypeField
    output_type: Literal["native", "fp16", "bf16", "fp32", "fp64"] = Field(
        default="native", description="Element type of y, if it is not that of x."
    )
    compute_type: Literal["native", "fp64"] = Field(
        default="native", description="native computes in fp32, or in fp64 if x or y has that type."
    )
    unary: Unary = Field(default="identity", description="Applied to each element of x first.")
    alpha: ScalarField = Field(default=1.0, description="Scales the result.")

    @model_validator(mode="after")
    def _own_types_are_native(self) -> Self:
        if self.output_type == self.dtype.name:
            self._canonicalize(output_type="native")
        if FP64 in (self.dtype, self.y_type):
            self._canonicalize(compute_type="native")
        return self

    @property
    def y_type(self) -> DType:
        return TYPES.get(self.output_type, self.dtype)

    @property
    def compute(self) -> DType:
        return FP64 if self.compute_type == "fp64" or FP64 in (self.dtype, self.y_type) else FP32

    @property
    def _notes(self) -> tuple[str, ...]:
        return (
            f"to {self.output_type}" * (self.output_type != "native"),
            "in fp64" * (self.compute_type != "native"),
            f"of {self.unary}(x)" * (self.unary != "identity"),
            f"alpha={self.alpha:g}" * (self.alpha != 1),
        )


def listed(numbers: tuple[int, ...]) -> str:
    return ",".join(map(str, numbers))
