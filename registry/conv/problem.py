"""Grouped convolution problems. Every direction is described by its forward geometry."""

from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.conv.axis import Axis
from ckprof.registry.dtypes import DTypeField
from ckprof.registry.launch import Program
from ckprof.registry.problem import Array, Problem, Tensor

MAX_EXTENT = 2**30
MAX_FILTER = 2**16
MAX_ELEMENTS = 2**48

Layout = Literal["NHWGC"]
Size = Annotated[int, Field(ge=1, le=MAX_EXTENT)]
Count = Annotated[int, Field(ge=0, le=MAX_EXTENT)]
FilterSize = Annotated[int, Field(ge=1, le=MAX_FILTER)]
_PER_AXIS = ("filter", "input", "strides", "dilations", "left_pads", "right_pads")


class ConvProblem(Problem):
    """Spatial values are in the order D, H, W, with one to three axes."""

    dtype: DTypeField = Field(description="Element type of the tensors.")
    layout: Layout = Field(default="NHWGC", description="Memory order of the activations.")
    g: Size = Field(default=1, description="Groups.")
    n: Count = Field(description="Batch size.")
    k: Size = Field(description="Output channels per group.")
    c: Size = Field(description="Input channels per group.")
    filter: tuple[FilterSize, ...] = Field(description="Filter size per axis.")
    input: tuple[Size, ...] = Field(min_length=1, max_length=3, description="Input size per axis.")
    strides: tuple[Size, ...] = Field(default=(), description="Stride per axis; 1 if left out.")
    dilations: tuple[Size, ...] = Field(default=(), description="Dilation per axis; 1 if left out.")
    left_pads: tuple[Count, ...] = Field(default=(), description="Leading zeros; 0 if left out.")
    right_pads: tuple[Count, ...] = Field(
        default=(), description="Trailing zeros; as left_pads if left out."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_in_axes(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("input"), tuple | list):
            return given
        ones, zeros = (1,) * len(given["input"]), (0,) * len(given["input"])
        pads = given.get("left_pads", zeros)
        return {"strides": ones, "dilations": ones, "left_pads": pads, "right_pads": pads, **given}

    @model_validator(mode="after")
    def _geometry_is_possible(self) -> Self:
        for name in _PER_AXIS:
            if (count := len(getattr(self, name))) != self.ndim:
                raise ValueError(f"{name} has {count} values, but input has {self.ndim}")
        for letter, axis in zip("DHW"[-self.ndim :], self.axes, strict=True):
            if axis.window > axis.padded:
                raise ValueError(
                    f"filter spans {axis.window} along {letter} with its dilation, "
                    f"but the padded input is only {axis.padded}"
                )
            if axis.padded > MAX_EXTENT:
                raise ValueError(f"input with its pads exceeds {MAX_EXTENT} along {letter}")
        if self.g * max(self.k, self.c) > MAX_EXTENT:
            raise ValueError(f"g times k, and g times c, may be at most {MAX_EXTENT}")
        if max(self.x.size, self.w.size, self.y.size) > MAX_ELEMENTS:
            raise ValueError(
                f"a tensor may hold at most 2^{MAX_ELEMENTS.bit_length() - 1} elements"
            )
        return self

    @property
    def ndim(self) -> int:
        return len(self.input)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(map(Axis, *(getattr(self, name) for name in _PER_AXIS)))

    @property
    def volume(self) -> tuple[Axis, ...]:
        """Depth, height and width, as kernels see every problem."""
        return (Axis(1, 1, 1, 1, 0, 0),) * (3 - self.ndim) + self.axes

    @property
    def output(self) -> tuple[int, ...]:
        return tuple(axis.output for axis in self.axes)

    @property
    def x(self) -> Tensor:
        return self._activation(self.c, self.input)

    @property
    def y(self) -> Tensor:
        return self._activation(self.k, self.output)

    @property
    def w(self) -> Tensor:
        per_output = prod(self.filter) * self.c
        strides = (self.k * per_output, per_output, 1, *_packed(self.filter, self.c))
        return Tensor((self.g, self.k, self.c, *self.filter), strides, self.dtype)

    def _activation(self, channels: int, extents: tuple[int, ...]) -> Tensor:
        pixel = self.g * channels
        strides = (channels, prod(extents) * pixel, 1, *_packed(extents, pixel))
        return Tensor((self.g, self.n, channels, *extents), strides, self.dtype)

    @property
    def flop(self) -> int:
        return 2 * self.y.size * self.c * prod(self.filter)

    @property
    def needed_flop(self) -> int:
        return 2 * self.g * self.n * self.k * self.c * prod(axis.products for axis in self.axes)

    def describe(self) -> str:
        def crossed(values: tuple[int, ...]) -> str:
            return "x".join(map(str, values))

        pads = crossed(self.left_pads)
        if self.right_pads != self.left_pads:
            pads += f" and {crossed(self.right_pads)}"
        return (
            f"{self.dtype} {self.layout}, G={self.g} N={self.n} K={self.k} C={self.c}, "
            f"filter {crossed(self.filter)}, input {crossed(self.input)}, "
            f"output {crossed(self.output)}, stride {crossed(self.strides)}, "
            f"dilation {crossed(self.dilations)}, pad {pads}"
        )

    def with_batch(self, batch: int) -> Self:
        return self.model_validate({**dict(self), "n": batch})

    def shrink(self, flop: int) -> Self:
        from ckprof.registry.conv.shrink import shrink

        return shrink(self, flop)


class ConvBwdDataProblem(ConvProblem):
    """The gradient of a grouped convolution with respect to its input."""

    op = "grouped_conv_bwd_data"

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"dy": self.y, "w": self.w}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dx": self.x}

    @property
    def needed_bytes(self) -> int:
        read_dy = self.g * self.n * self.k * prod(axis.used_outputs for axis in self.axes)
        return (read_dy + self.w.size + self.x.size) * self.dtype.bytes if self.n else 0

    @property
    def reduction_length(self) -> int:
        return self.k * prod(axis.most_phase_taps for axis in self.axes)

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.conv.reference import backward_data

        return {"dx": backward_data(self, inputs["dy"], inputs["w"])}

    def reference_program(self) -> Program:
        from ckprof.registry.conv.reference import backward_data_program

        return backward_data_program(self)


def _packed(extents: tuple[int, ...], innermost: int) -> tuple[int, ...]:
    return tuple(prod(extents[axis + 1 :]) * innermost for axis in range(len(extents)))
