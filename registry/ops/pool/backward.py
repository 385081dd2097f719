"""The gradient of pooling."""

from collections.abc import Mapping
from math import gcd, prod
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Sites, Tensor
from ckprof.registry.hardware.dtypes import FP32, INT32
from ckprof.registry.mainloops.lines.problem import FloatField, with_rounding
from ckprof.registry.ops.conv.axis import Axis, describe_axes
from ckprof.registry.ops.pool.problem import PoolWindows

if TYPE_CHECKING:
    import numpy as np


def overlapping(axis: Axis, span: int = 1) -> int:
    """The most windows that reach into `span` positions, which start at a multiple of `span`."""
    nearest = (span - 1 + axis.left_pad) % gcd(span, axis.stride)
    return min(ceil_div(axis.window + span - 1 - nearest, axis.stride), axis.output)


class PoolBackwardProblem(PoolWindows):
    """The gradient of a pooling's input.

    A maximum takes the indices that the forward pass gave.
    """

    op = "pool_bwd"

    dtype: FloatField
    count_pads: bool = Field(
        default=True, description="Whether an average counts the pads, as zeros."
    )

    @model_validator(mode="after")
    def _options_suit_reduction(self) -> Self:
        if self.is_max and not self.count_pads:
            raise ValueError("count_pads can be false only for an average")
        if self.is_max and self.x.size > 2**31:
            raise ValueError("a maximum needs an x of at most 2^31 elements, as indices are int32")
        return self

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {
            "dy": self.y,
            **({"indices": self.tensor(self.output, INT32)} if self.is_max else {}),
        }

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dx": self.x}

    @property
    def reduction_length(self) -> int:
        return prod(map(overlapping, self.axes))

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        """Each index is that of a random tap of its window, inside the image."""
        if not self.is_max:
            return {}
        import numpy as np

        images, channels, *outputs = np.indices(self.y.shape, np.int32, sparse=True)
        image_stride, channel_stride, *strides = self.x.strides
        indices = images * np.int64(image_stride) + channels * np.int64(channel_stride)
        for axis, output, stride in zip(self.axes, outputs, strides, strict=True):
            start = output * axis.stride - axis.left_pad
            first, last = -(start // axis.dilation), (axis.input - 1 - start) // axis.dilation
            taps = random.integers(0, axis.filter, self.y.shape, np.int32).clip(first, last)
            indices = indices + (start + taps * axis.dilation) * stride
        return {"indices": indices}

    def planting_sites(self) -> list[Sites]:
        return super().planting_sites()[:1]

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        if self.is_max and exact:
            return 0, 0
        size = self.reduction_length**0.5 * (1 + self.reduction_length**0.5 / 4)
        return with_rounding(self.dtype, 16 * FP32.unit_roundoff * size)

    def describe(self) -> str:
        words = (
            f"{self.dtype} {self.layout} {self.reduce_op}, N={self.n} C={self.c}",
            describe_axes(dict(self), self.output),
            "ceil mode" * self.ceil_mode,
            "pads not counted" * (not self.count_pads),
        )
        return ", ".join(filter(None, words))

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.pool.reference import gradient

        return {"dx": gradient(self, inputs)}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.pool.reference import gradient_program

        return gradient_program(self)
