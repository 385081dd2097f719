"""Pooling: the maximum or the average of each window, channel by channel.

The references are imported only when they are used, because NumPy is slow to import.
"""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.arithmetic import halved
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Changes, Problem, Sites, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import BF16, FP8, FP8_FNUZ, FP16, FP32, INT8, INT32, DType
from ckprof.registry.model import ByName, derived
from ckprof.registry.ops.conv.axis import Axis, axes_of, describe_axes, with_usual_axes
from ckprof.registry.ops.conv.problem import MAX_EXTENT, Count, FilterSize, Size, check_sizes

POOL_TYPES = {dtype.name: dtype for dtype in (FP16, BF16, FP32, INT8, FP8, FP8_FNUZ)}
PoolTypeField = Annotated[
    DType, ByName(POOL_TYPES, "data type"), Field(description="Element type of x and y.")
]
MAX_TAPS = 2**24
"""This limit lets the int8 values of a window be summed without overflow."""
_SPELLINGS = {"avg": "average", "NDHWC": "NHWC", "NCDHW": "NCHW"}
_Respelt = BeforeValidator(lambda word: _SPELLINGS.get(str(word), word))
# Rounding errors of both signs cancel, so an fp32 mean is this accurate for any window size.
_MEAN_ERROR = 2.0**-20
# On the emulator, a tap costs about as much as this many of a matrix instruction's operations.
_EMULATED_TAP_FLOP = 32
_CHANNEL_PERIOD = 16
_FEWEST_WINDOWS = 5


class PoolWindows(Problem):
    """The windows and the reduction that a pooling and its gradient share."""

    size_fields = ("n", "c", "input")

    dtype: PoolTypeField
    layout: Annotated[Literal["NHWC", "NCHW"], _Respelt] = Field(
        default="NHWC", description="Memory order of x, y and the indices."
    )
    reduce_op: Annotated[Literal["max", "average"], _Respelt] = Field(
        default="max", description="max or average."
    )
    n: Count = Field(description="Batch size.")
    c: Size = Field(description="Channels.")
    filter: tuple[FilterSize, ...] = Field(description="Window size per axis.")
    input: tuple[Size, ...] = Field(min_length=1, max_length=3, description="Input size per axis.")
    strides: tuple[Size, ...] = Field(default=(), description="Stride per axis; 1 if left out.")
    dilations: tuple[Size, ...] = Field(default=(), description="Dilation per axis; 1 if left out.")
    left_pads: tuple[Count, ...] = Field(default=(), description="Leading pads; 0 if left out.")
    right_pads: tuple[Count, ...] = Field(
        default=(), description="Trailing pads; as left_pads if left out."
    )
    ceil_mode: bool = Field(
        default=False, description="Keep a last, partial window, if it starts before the end of x."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_in_axes(cls, given: Any) -> Any:
        return with_usual_axes(given)

    @model_validator(mode="after")
    def _geometry_is_possible(self) -> Self:
        if self.taps > MAX_TAPS:
            raise ValueError(f"filter may have at most 2^{MAX_TAPS.bit_length() - 1} positions")
        for letter, axis in zip("DHW"[-self.ndim :], self.axes, strict=True):
            axis.check(letter, MAX_EXTENT)
            if axis.used_outputs < axis.output:
                raise ValueError(
                    f"with these pads and dilations, a window holds only padding along {letter}"
                )
        check_sizes(self.x, self.y)
        return self

    @property
    def is_max(self) -> bool:
        return self.reduce_op == "max"

    @property
    def ndim(self) -> int:
        return len(self.input)

    @property
    def taps(self) -> int:
        return prod(self.filter)

    @derived
    def axes(self) -> tuple[Axis, ...]:
        """In ceil mode, the trailing pad is as long as the last window needs."""
        axes = axes_of(dict(self))
        return tuple(map(_with_partial_window, axes)) if self.ceil_mode else axes

    @property
    def output(self) -> tuple[int, ...]:
        return tuple(axis.output for axis in self.axes)

    def tensor(self, extents: tuple[int, ...], element: DType) -> Tensor:
        shape = (self.n, self.c, *extents)
        if self.layout == "NCHW":
            return Tensor(shape, packed_strides(shape), element)
        image, *spatial, _ = packed_strides((self.n, *extents, self.c))
        return Tensor(shape, (image, 1, *spatial), element)

    @property
    def x(self) -> Tensor:
        return self.tensor(self.input, self.dtype)

    @property
    def y(self) -> Tensor:
        return self.tensor(self.output, self.dtype)

    @property
    def flop(self) -> int:
        """CK has no formula. This counts one comparison or addition for each tap."""
        return self.y.size * self.taps

    @property
    def needed_flop(self) -> int:
        """Overlapping windows can share their work, so only the traffic sets the floor."""
        return 0

    def with_batch(self, batch: int) -> Self:
        return self.changed(n=batch)

    def cuts(self, flop: int) -> Iterator[Changes]:
        """Cut batch, image and channels, but keep the window, the pads and all remainders."""
        if _EMULATED_TAP_FLOP * max(self.flop, self.x.size) <= flop:
            return
        if self.n > 2:
            yield {"n": 2}
        extents = tuple(
            halved(axis.input, axis.stride, axis.window + _FEWEST_WINDOWS * axis.stride)
            for axis in self.axes
        )
        yield {"input": extents}
        yield {"c": halved(self.c, _CHANNEL_PERIOD, _CHANNEL_PERIOD)}


class PoolProblem(PoolWindows):
    """The maximum or the average of each window, in one to three dimensions.

    Spatial values are in the order D, H, W. Padding never wins a maximum.
    """

    op = "pool_fwd"

    return_index: bool = Field(
        default=False, description="Also give the offset in x of each window's first maximum."
    )
    propagate_nan: bool = Field(
        default=True, description="If false, a maximum is NaN only if its whole window is."
    )
    count_pads: bool = Field(
        default=True, description="Whether an average counts the pads, as zeros."
    )

    @model_validator(mode="after")
    def _options_suit_reduction(self) -> Self:
        if self.is_max and not self.count_pads:
            raise ValueError("count_pads can be false only for an average")
        if not self.is_max and self.return_index:
            raise ValueError("return_index needs a maximum; an average has no index")
        if not self.is_max and not self.propagate_nan:
            raise ValueError("propagate_nan can be false only for a maximum")
        if self.return_index and self.x.size > 2**31:
            raise ValueError(
                "return_index needs an x of at most 2^31 elements, as indices are int32"
            )
        return self

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"x": self.x}

    @property
    def outputs(self) -> dict[str, Tensor]:
        indices = {"indices": self.tensor(self.output, INT32)} if self.return_index else {}
        return {"y": self.y, **indices}

    @property
    def needed_bytes(self) -> int:
        used = self.n * self.c * prod(axis.used_inputs for axis in self.axes)
        return self.bytes - (self.x.size - used) * self.dtype.bytes

    @property
    def reduction_length(self) -> int:
        return self.taps

    def planting_sites(self) -> list[Sites]:
        """Planted values find products with zeros, and a maximum has no products."""
        return [] if self.is_max else super().planting_sites()

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        if self.is_max or self.dtype.is_integer:
            return 0, 0
        import ml_dtypes

        # Below the normal range, rounding errs by a fixed amount.
        limits: Any = ml_dtypes.finfo
        step = float(limits(self.dtype.numpy).smallest_subnormal)
        return _MEAN_ERROR + step / 2, self.dtype.unit_roundoff + 4 * FP32.unit_roundoff

    def describe(self) -> str:
        words = (
            f"{self.dtype} {self.layout} {self.reduce_op}, N={self.n} C={self.c}",
            describe_axes(dict(self), self.output),
            "ceil mode" * self.ceil_mode,
            "with indices" * self.return_index,
            "ignoring NaN" * (not self.propagate_nan),
            "pads not counted" * (not self.count_pads),
        )
        return ", ".join(filter(None, words))

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.pool.reference import reference

        return reference(self, inputs["x"])

    def reference_program(self) -> Program:
        from ckprof.registry.ops.pool.reference import reference_program

        return reference_program(self)


def _with_partial_window(axis: Axis) -> Axis:
    longer = axis._replace(right_pad=axis.right_pad + (axis.window - axis.padded) % axis.stride)
    last_start = (longer.output - 1) * axis.stride - axis.left_pad
    return longer if last_start < axis.input else axis
