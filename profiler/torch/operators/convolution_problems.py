"""Describes each direction of one of PyTorch's convolutions as a problem, from metadata alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch

from ckprof.profiler.torch.operators.kernels import Binding
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.settings import (
    convolution_settings,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.reading import validated

FORWARD, DATA, WEIGHT = range(3)

_KINDS: tuple[type[ConvProblem], ...] = (ConvFwdProblem, ConvBwdDataProblem, ConvBwdWeightProblem)


class Geometry(NamedTuple):
    """In the order of `aten.convolution`'s arguments."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    @classmethod
    def of(cls, fields: Sequence[Any]) -> Self:
        """Convert the dispatcher's lists to tuples, so that the result is hashable."""
        stride, padding, dilation, transposed, extra, groups = fields
        return cls(tuple(stride), tuple(padding), tuple(dilation), transposed, tuple(extra), groups)


def is_channels_last(x: TensorMeta, w: TensorMeta) -> bool:
    """As in PyTorch, the result is channels last if either tensor is, except in one dimension."""
    return len(x.shape) > 3 and (_lies_channels_last(x) or _lies_channels_last(w))


def _lies_channels_last(tensor: TensorMeta) -> bool:
    """Each axis must step over all inner ones, even if its length is 1.

    An image that was permuted from HWC and then given a batch axis thus does not count.
    """
    shape, strides, *_ = tensor
    axes = 0, *range(2, len(shape)), 1
    is_nested = all(strides[outer] >= strides[it] * shape[it] for outer, it in pairwise(axes))
    return is_nested and 0 < strides[1] < strides[2]


def results_of(
    x: TensorMeta, w: TensorMeta, geometry: Geometry
) -> tuple[TensorMeta, TensorMeta, TensorMeta]:
    """Describe y, dx and dw. The gradients have the layouts in which the kernels need x and w."""
    stride, padding, dilation, transposed, output_padding, groups = geometry
    extents = []
    for axis, size in enumerate(x.shape[2:]):
        reach = dilation[axis] * (w.shape[axis + 2] - 1) + 1 - 2 * padding[axis]
        extents.append(
            (size - 1) * stride[axis] + reach + output_padding[axis]
            if transposed
            else (size - reach) // stride[axis] + 1
        )
    y_shape = x.shape[0], w.shape[1] * groups if transposed else w.shape[0], *extents
    order = (0, *range(2, len(x.shape)), 1) if is_channels_last(x, w) else ()
    return x.packed(y_shape, order), x.packed(x.shape, order), x.packed(w.shape, order)


def bind(given: Sequence[TensorMeta], direction: int, geometry: Geometry, **more: str) -> Binding:
    """`given` starts with x and w. `more` adds or overrides fields of the problem."""
    x, w, *_ = given
    groups, transposed = geometry.groups, geometry.transposed
    if groups < 1 or w.shape[0] % groups:
        raise InputError(f"groups is {groups}, but must divide the weight's {w.shape[0]} filters")
    if min(geometry.stride) < 1:
        raise InputError(f"stride is {geometry.stride}, but must be 1 or more")
    if x.shape[1] != (channels := w.shape[0] if transposed else w.shape[1] * groups):
        raise InputError(f"the input has {x.shape[1]} channels, but the weight needs {channels}")
    y, dx, dw = results_of(x, w, geometry)
    # A transposed convolution is the data gradient of a convolution from its output to its input.
    source, target = (y, dx) if transposed else (dx, y)
    kind = _KINDS[DATA - direction if transposed and direction != WEIGHT else direction]
    fields = {
        "dtype": x.type_name(convolution_settings()),
        "layout": "NHWGC" if is_channels_last(x, w) else "NGCHW",
        "g": groups,
        "n": x.shape[0],
        "k": w.shape[0] // groups,
        "c": w.shape[1],
        "filter": w.shape[2:],
        "input": source.shape[2:],
        "strides": geometry.stride,
        "dilations": geometry.dilation,
        "left_pads": geometry.padding,
    }
    problem = validated(kind, fields | more)
    refuse_unless(problem.output == target.shape[2:], "output_padding is not under the stride")
    named = {name.removeprefix("d"): name for name in (*problem.inputs, *problem.outputs)}
    roles = {"y" if transposed else "x": dx, "w": dw, "x" if transposed else "y": y}
    inputs = {named[role]: meta for role, meta in roles.items() if named[role] in problem.inputs}
    [output] = problem.outputs
    return Binding(problem, inputs, {output: (y, dx, dw)[direction]})


def bind_forward(given: Sequence[TensorMeta], geometry: Geometry) -> Binding:
    """`given` describes x and w. A convolution that is not transposed may also have a bias."""
    if len(given) == 2:
        return bind(given, FORWARD, geometry)
    problem, inputs, outputs, _ = bind(given, FORWARD, geometry, fusion="bias")
    bias = given[0].packed(given[1].shape[:1])
    return Binding(problem, inputs | {"bias": bias}, outputs)


def bind_widened(given: Sequence[TensorMeta], geometry: Geometry) -> Binding:
    """Bind 16-bit x and w that were widened to fp32. tf32 holds all their bits, and is faster."""
    return bind(given, FORWARD, geometry, dtype="tf32" if given[0].is_on_nvidia else "fp32")


def widened(x: TensorMeta, w: TensorMeta, geometry: Geometry) -> list[TensorMeta]:
    """Describe fp32 copies of x and w in the layouts that the kernels need."""
    return [it._replace(dtype=torch.float32) for it in results_of(x, w, geometry)[1:]]


def forward_problem(given: Sequence[TensorMeta], geometry: Geometry) -> Problem:
    """The problem that the forward pass runs for x, w and an optional bias."""
    x, w, *bias = given
    if not (bias and geometry.transposed):
        return bind_forward(given, geometry).problem
    if x.dtype == torch.float32:
        return bind_forward((x, w), geometry).problem
    return bind_widened(widened(x, w, geometry), geometry).problem


def bind_gradient(
    given: Sequence[TensorMeta], direction: int, unread: TensorMeta, geometry: Geometry
) -> Binding:
    """`unread` describes the tensor whose gradient is asked for."""
    known = given[0]
    return bind((unread, known) if direction == DATA else (known, unread), direction, geometry)
