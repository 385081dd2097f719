"""Splits a batch into parts when the whole of it is too large for 32-bit offsets."""

from collections.abc import Mapping
from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer
from ckprof.registry.errors import refuse_unless
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.problem import ConvProblem

OFFSET_LIMIT_BYTES = 2**31 - 1
"""The most that one launch may address of one tensor through 32-bit offsets."""
_MOST_PARTS = 256
_ACTIVATIONS = ("x", "dx", "y", "dy")


@cached
def batch_parts(
    problem: ConvProblem, wide: bool = False, workspace_bytes_per_element: int = 0, /
) -> list[tuple[int, dict[str, Buffer]]]:
    """Parts of about equal size, each as its number of images and its buffers by name.

    Every part has the whole of w or dw. `workspace_bytes_per_element` is for kernels that also
    address split-K copies of the output. A `wide` kernel has 64-bit offsets, so it takes an image
    of any size.
    """
    tensors = problem.tensors
    image = {name: tensors[name].size // problem.n for name in _ACTIVATIONS if name in tensors}
    # Kernels compute the offsets of positions in the padding too, before they mask them.
    if "dx" in tensors:
        padded = problem.k * prod(ceil_div(axis.padded, axis.stride) for axis in problem.axes)
    else:
        padded = problem.c * prod(axis.padded for axis in problem.axes)
    image_bytes = max(
        problem.g * padded * problem.dtype.bytes,
        *(size * tensors[name].element.bytes for name, size in image.items()),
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
