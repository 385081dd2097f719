"""What all convolution instances share.

A family's `_program` sees only NHWGC problems with at least one image. Other layouts are
transposed around it, and a batch too large for 32-bit offsets runs in `batch_parts`.
"""

from collections.abc import Mapping
from math import prod
from typing import ClassVar, TypeVar

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.copies import sum_copies
from ckprof.registry.conv.layouts import transposed_around
from ckprof.registry.conv.patches import with_joined_pixels
from ckprof.registry.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
    LayoutField,
)
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Buffer, Program
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target

AXIS_NAMES = ("depth", "height", "width")
OFFSET_LIMIT_BYTES = 2**31 - 1
"""The most that one launch may address of one tensor through 32-bit offsets."""
_MOST_PARTS = 256
_ACTIVATIONS = ("x", "dx", "y", "dy")

Conv = TypeVar("Conv", bound=ConvProblem)


class ConvInstance(Instance[Conv]):
    """A kernel for one direction of grouped convolution."""

    kind: ClassVar[tuple[str, ...]] = ("dtype", "layout")
    joins_pixels: ClassVar[bool] = True
    """Whether the family sees a patch embedding `with_joined_pixels`."""

    layout: LayoutField = "NHWGC"

    def program(self, problem: Conv, target: Target, split_k: int = 1) -> Program:
        self._require_operation(problem)
        if problem.layout != self.layout:
            raise UnsupportedError(f"is for the {self.layout} layout")
        is_native = self.layout == "NHWGC"
        native = problem if is_native else _in_nhwgc(problem)
        if self.joins_pixels:
            native = with_joined_pixels(native)
        program = super().program(native, target, split_k)
        return program if is_native else transposed_around(program, problem)


class ConvFwdInstance(ConvInstance[ConvFwdProblem]):
    """A kernel for forward grouped convolution."""

    op = ConvFwdProblem.op
    fuses: ClassVar[bool] = False
    """Whether the family applies `problem.fused`."""

    def program(self, problem: ConvFwdProblem, target: Target, split_k: int = 1) -> Program:
        refuse_unless(self.fuses or not problem.fused, "has no fused epilogue")
        return super().program(problem, target, split_k)


class ConvBwdDataInstance(ConvInstance[ConvBwdDataProblem]):
    """A kernel for grouped convolution backward data."""

    op = ConvBwdDataProblem.op


class ConvBwdWeightInstance(ConvInstance[ConvBwdWeightProblem]):
    """A kernel for grouped convolution backward weight. It writes dw in its `Buffer`'s type."""

    op = ConvBwdWeightProblem.op
    kind = (*ConvInstance.kind, "fp32_weights")

    fp32_weights: bool = Field(default=False, description="Whether dw is fp32 whatever dtype is.")

    def program(self, problem: ConvBwdWeightProblem, target: Target, split_k: int = 1) -> Program:
        self._require_operation(problem)
        if problem.fp32_weights != self.fp32_weights:
            raise UnsupportedError(f"writes dw in {'fp32' if self.fp32_weights else self.dtype}")
        if problem.n:
            return super().program(problem, target, split_k)
        # It takes an empty batch if it takes one image. The sum of no copies is zero.
        super().program(problem.with_batch(1), target, split_k)
        return sum_copies((), problem, copies=0)


@remembered
def _in_nhwgc(problem: Conv) -> Conv:
    return problem.model_copy(update={"layout": "NHWGC"})


@remembered
def batch_parts(
    problem: ConvProblem, wide: bool = False, workspace_bytes_per_element: int = 0, /
) -> list[tuple[int, dict[str, Buffer]]]:
    """Runs of images of about equal length, each with its part of the tensors, by their names.

    Every part has the whole of w or dw. `workspace_bytes_per_element` is for kernels that address
    wider copies of an output activation. A `wide` kernel takes an image of any size.
    """
    tensors = problem.tensors
    image = {name: tensors[name].size // problem.n for name in _ACTIVATIONS if name in tensors}
    # Kernels compute the offsets of positions in the padding too, before they mask them.
    if "dx" in tensors:
        padded = problem.k * prod(ceil_div(axis.padded, axis.stride) for axis in problem.axes)
    else:
        padded = problem.c * prod(axis.padded for axis in problem.axes)
    image_bytes = max(
        max(problem.g * padded, *image.values()) * problem.dtype.bytes,
        *(image.get(name, 0) * workspace_bytes_per_element for name in problem.outputs),
    )
    refuse_unless(
        wide or max(image_bytes, problem.w.span_bytes) <= OFFSET_LIMIT_BYTES,
        "one image, or the weights, need 64-bit offsets",
    )
    most = max(OFFSET_LIMIT_BYTES // image_bytes, 1)
    refuse_unless(problem.n <= _MOST_PARTS * most, f"would run in more than {_MOST_PARTS} parts")
    length = ceil_div(problem.n, ceil_div(problem.n, most))
    parts = []
    for first in range(0, problem.n, length):
        images = min(length, problem.n - first)
        buffers = {
            name: Buffer(name, tensor.element, images * image[name], first * image[name])
            if name in image
            else Buffer(name, tensor.element, tensor.size)
            for name, tensor in tensors.items()
        }
        parts.append((images, buffers))
    return parts


def bytes_of(tensors: Mapping[str, Buffer]) -> int:
    return sum([tensor.size * tensor.dtype.bytes for tensor in tensors.values()])
