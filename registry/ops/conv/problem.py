"""Grouped convolution problems. Every direction is described by its forward geometry.

The references are imported only when they are used, because NumPy is slow to import.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.core.fusion import FUSIONS, NO_FUSION, Fused, Fusion, ScalarField
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Changes, Problem, Sites, Tensor
from ckprof.registry.hardware.dtypes import FP32, INT32, DType, ElementField
from ckprof.registry.model import AddedLater, ByName, derived
from ckprof.registry.ops.conv.axis import Axis, as_volume, axes_of, describe_axes, with_usual_axes
from ckprof.registry.ops.conv.planting import sites_of
from ckprof.registry.ops.conv.shrink import cuts

MAX_EXTENT = 2**30
MAX_FILTER = 2**16
MAX_ELEMENTS = 2**48


class Orders(NamedTuple):
    """Axes from the slowest to the fastest, with `*` for the spatial ones."""

    activations: str
    weights: str


_ORDERS = {
    "NHWGC": Orders("N*GC", "GK*C"),
    "GNHWC": Orders("GN*C", "GK*C"),
    "NGCHW": Orders("NGC*", "GKC*"),
    "NGCHW/GKYXC": Orders("NGC*", "GK*C"),
    "GNCHW": Orders("GNC*", "GKC*"),
}
Layout = Literal["NHWGC", "GNHWC", "NGCHW", "NGCHW/GKYXC", "GNCHW"]
LayoutField = Annotated[
    Layout,
    Field(
        description="Memory order of the activations. Like those, the weights have channels "
        "last (GKYXC) or first (GKCYX), unless another order is given after a slash."
    ),
]
ChannelsFirstField = Annotated[
    bool,
    AddedLater,
    Field(description="Reach NGCHW activations in place, and not through transposed copies."),
]
Size = Annotated[int, Field(ge=1, le=MAX_EXTENT)]
Count = Annotated[int, Field(ge=0, le=MAX_EXTENT)]
FilterSize = Annotated[int, Field(ge=1, le=MAX_FILTER)]
_FUSIONS = {
    "none": NO_FUSION,
    "bias": Fusion(name="bias", expression=FUSIONS["add"].expression),
    "bias_relu": Fusion(name="bias_relu", expression=FUSIONS["add_relu"].expression),
    **{name: FUSIONS[name] for name in ("clamp", "bias_clamp")},
}
_CLAMP = (0.0, 2048.0)  # As in ckProfiler.


class ConvProblem(Problem):
    """Spatial values are in the order D, H, W, with one to three axes."""

    dtypes: ClassVar[tuple[str, ...]] = ("fp16", "bf16", "fp32", "tf32")
    """The element types for which the operation is defined."""
    size_fields = ("n", "g", "k", "c", "input")

    dtype: ElementField
    layout: LayoutField = "NHWGC"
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
        return with_usual_axes(given)

    @model_validator(mode="after")
    def _geometry_is_possible(self) -> Self:
        if self.dtype.name not in self.dtypes:
            raise ValueError(f"dtype is {self.dtype}; {self.op} takes {', '.join(self.dtypes)}")
        for letter, axis in zip("DHW"[-self.ndim :], self.axes, strict=True):
            axis.check(letter, MAX_EXTENT)
        if self.g * max(self.k, self.c) > MAX_EXTENT:
            raise ValueError(f"g times k, and g times c, may be at most {MAX_EXTENT}")
        check_sizes(self.x, self.w, self.y)
        return self

    @property
    def ndim(self) -> int:
        return len(self.input)

    @derived
    def axes(self) -> tuple[Axis, ...]:
        return axes_of(dict(self))

    @property
    def volume(self) -> tuple[Axis, ...]:
        return as_volume(self.axes)

    @derived
    def output(self) -> tuple[int, ...]:
        return tuple(axis.output for axis in self.axes)

    @property
    def orders(self) -> Orders:
        return _ORDERS[self.layout]

    @property
    def peer_count(self) -> int:
        """PyTorch has its own kernels for depthwise layers in NCHW, so the vendor's come second."""
        return 2 if self.layout == "NGCHW" and self.c == 1 < self.g and not self.fused else 1

    @property
    def has_channels_first(self) -> bool:
        """Whether the activations are PyTorch's NCHW."""
        return self.orders.activations == "NGC*"

    @property
    def has_taps_last(self) -> bool:
        """Whether the weights are PyTorch's KCYX."""
        return self.orders.weights == "GKC*"

    @property
    def x(self) -> Tensor:
        shape = (self.g, self.n, self.c, *self.input)
        return _packed(shape, self.orders.activations, self.dtype)

    @derived
    def y(self) -> Tensor:
        shape = (self.g, self.n, self.k, *self.output)
        return _packed(shape, self.orders.activations, self.dtype)

    @derived
    def w(self) -> Tensor:
        shape = (self.g, self.k, self.c, *self.filter)
        return _packed(shape, self.orders.weights, self.dtype)

    @property
    def flop(self) -> int:
        return 2 * self.y.size * self.c * prod(self.filter)

    @derived
    def needed_flop(self) -> int:
        return 2 * self.g * self.n * self.k * self.c * prod(axis.products for axis in self.axes)

    def describe(self) -> str:
        return (
            f"{self.dtype} {self.layout}, G={self.g} N={self.n} K={self.k} C={self.c}, "
            + describe_axes(dict(self), self.output)
        )

    def with_batch(self, batch: int) -> Self:
        return self.changed(n=batch)

    @property
    def traits(self) -> dict[str, Any]:
        return super().traits | {"has_groups": self.g > 1}

    def cuts(self, flop: int) -> Iterator[Changes]:
        return cuts(self, flop)

    def planting_sites(self) -> list[Sites]:
        return sites_of(self)

    @property
    def phases(self) -> int:
        """The number of stride phases of x; see `Axis`."""
        return prod(axis.phases for axis in self.axes)

    @property
    def phase_cells(self) -> int:
        """The positions of one image in the longest stride phase."""
        return prod(axis.cells for axis in self.axes)

    @property
    def _used_x(self) -> int:
        return self.g * self.n * self.c * prod(axis.used_inputs for axis in self.axes)

    @property
    def _used_y(self) -> int:
        return self.g * self.n * self.k * prod(axis.used_outputs for axis in self.axes)


class ConvFwdProblem(ConvProblem):
    """A grouped convolution."""

    op = "grouped_conv_fwd"
    dtypes = (*ConvProblem.dtypes, "int8")

    fusion: Annotated[Fusion, ByName(_FUSIONS, "fusion")] = Field(
        default=NO_FUSION,
        description="none, bias, which adds bias [G, K], bias_relu, clamp, or bias_clamp.",
    )
    floor: ScalarField = Field(default=_CLAMP[0], description="The clamp's lower limit.")
    ceiling: ScalarField = Field(default=_CLAMP[1], description="The clamp's upper limit.")
    int32_output: Annotated[bool, AddedLater] = Field(
        default=False, description="Whether y holds the int32 sums of int8 inputs, as in MIOpen."
    )

    @model_validator(mode="after")
    def _output_is_possible(self) -> Self:
        if self.int32_output and not self.dtype.is_integer:
            raise ValueError(f"int32_output needs int8, but dtype is {self.dtype}")
        return self

    @model_validator(mode="after")
    def _fusion_is_possible(self) -> Self:
        if self.floor > self.ceiling:
            raise ValueError(f"floor is {self.floor:g}, which is above the ceiling")
        if self.fused and self.dtype.is_integer:
            raise ValueError(f"fusion is {self.fusion}, which needs a floating-point dtype")
        if not self.fusion.scalars and (self.floor, self.ceiling) != _CLAMP:
            raise ValueError("floor and ceiling need the fusion clamp or bias_clamp")
        return self

    @derived
    def y(self) -> Tensor:
        return replace(super().y, element=INT32) if self.int32_output else super().y

    @property
    def fused(self) -> Fused:
        return Fused(self.fusion, {"floor": self.floor, "ceiling": self.ceiling})

    @property
    def inputs(self) -> dict[str, Tensor]:
        bias = Tensor((self.g, self.k), (self.k, 1), self.dtype)
        return {"x": self.x, "w": self.w, **({"bias": bias} if self.fusion.tensors else {})}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"y": self.y}

    @derived
    def needed_bytes(self) -> int:
        read = (self._used_x + self.w.size) * self.dtype.bytes
        return read + self.y.span_bytes if self.n else 0

    @property
    def reduction_length(self) -> int:
        return self.c * prod(self.filter)

    def describe(self) -> str:
        limits = f" from {self.floor:g} to {self.ceiling:g}" * bool(self.fusion.scalars)
        fusion = f", {self.fusion}{limits}" * bool(self.fused)
        return super().describe() + fusion + ", int32 output" * self.int32_output

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.conv.reference import forward

        sums = forward(self, inputs["x"], inputs["w"])
        along_channels = (self.g, 1, self.k, *[1] * self.ndim)
        addends = {name: inputs["bias"].reshape(along_channels) for name in self.fusion.tensors}
        return {"y": self.fused.reference(sums, addends)}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.conv.reference import forward_program

        return forward_program(self)


class ConvBwdDataProblem(ConvProblem):
    """The gradient of a grouped convolution with respect to its input."""

    op = "grouped_conv_bwd_data"

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"dy": self.y, "w": self.w}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dx": self.x}

    @derived
    def needed_bytes(self) -> int:
        return (self._used_y + self.w.size + self.x.size) * self.dtype.bytes if self.n else 0

    @property
    def reduction_length(self) -> int:
        return self.k * prod(axis.most_phase_taps for axis in self.axes)

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.conv.reference import backward_data

        return {"dx": backward_data(self, inputs["dy"], inputs["w"])}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.conv.reference import backward_data_program

        return backward_data_program(self)


class ConvBwdWeightProblem(ConvProblem):
    """The gradient of a grouped convolution with respect to its weights."""

    op = "grouped_conv_bwd_weight"

    fp32_weights: bool = Field(default=False, description="Whether dw is fp32 whatever dtype is.")

    @derived
    def w(self) -> Tensor:
        return replace(super().w, element=FP32 if self.fp32_weights else self.dtype)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"x": self.x, "dy": self.y}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dw": self.w}

    @derived
    def needed_bytes(self) -> int:
        return (self._used_x + self._used_y) * self.dtype.bytes + self.w.span_bytes

    @property
    def reduction_length(self) -> int:
        return self.n * prod(self.output)

    def describe(self) -> str:
        return super().describe() + ", fp32 weights" * self.fp32_weights

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.conv.reference import backward_weight

        return {"dw": backward_weight(self, inputs["x"], inputs["dy"])}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.conv.reference import backward_weight_program

        return backward_weight_program(self)


def check_sizes(*tensors: Tensor) -> None:
    if max(tensor.size for tensor in tensors) > MAX_ELEMENTS:
        raise ValueError(f"a tensor may hold at most 2^{MAX_ELEMENTS.bit_length() - 1} elements")


def _packed(shape: tuple[int, ...], order: str, element: DType) -> Tensor:
    places = {"G": [0], "N": [1], "K": [1], "C": [2], "*": list(range(3, len(shape)))}
    strides, step = [0] * len(shape), 1
    for axis in reversed([axis for letter in order for axis in places[letter]]):
        strides[axis], step = step, step * max(shape[axis], 1)
    return Tensor(shape, tuple(strides), element)
