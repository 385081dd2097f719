"""What all backward-data instances share: a batch too large for 32-bit offsets runs in parts."""

from collections.abc import Iterator
from math import prod

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.problem import ConvBwdDataProblem, Layout
from ckprof.registry.errors import refuse_unless
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Buffer

AXIS_NAMES = ("depth", "height", "width")
OFFSET_LIMIT_BYTES = 2**31 - 1
"""The most that one launch may address of one tensor through 32-bit offsets."""


class ConvBwdDataInstance(Instance[ConvBwdDataProblem]):
    """A kernel for grouped convolution backward data."""

    op = ConvBwdDataProblem.op

    layout: Layout = Field(default="NHWGC", description="Memory order of the activations.")


def batch_parts(
    problem: ConvBwdDataProblem, *, workspace_bytes_per_element: int = 0, wide: bool = False
) -> Iterator[tuple[int, dict[str, Buffer]]]:
    """Runs of images of about equal length, each with its part of the tensors."""
    dtype = problem.dtype
    dx_image, dy_image = problem.x.size // problem.n, problem.y.size // problem.n
    # Kernels compute the offsets of positions in the padding too, before they mask them.
    padded_dy = problem.g * problem.k * prod(ceil_div(a.padded, a.stride) for a in problem.axes)
    image_bytes = max(
        max(dx_image, padded_dy) * dtype.bytes, dx_image * workspace_bytes_per_element
    )
    refuse_unless(
        wide or max(image_bytes, problem.w.span_bytes) <= OFFSET_LIMIT_BYTES,
        "one image, or the weights, need 64-bit offsets",
    )
    most = problem.n if wide else OFFSET_LIMIT_BYTES // image_bytes
    length = ceil_div(problem.n, ceil_div(problem.n, most))
    for first in range(0, problem.n, length):
        images = min(length, problem.n - first)
        yield (
            images,
            {
                "dy": Buffer("dy", dtype, images * dy_image, first * dy_image),
                "w": Buffer("w", dtype, problem.w.size),
                "dx": Buffer("dx", dtype, images * dx_image, first * dx_image),
            },
        )
