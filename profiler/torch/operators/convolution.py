"""Convolution and its transpose. Each direction is served by our kernel or by PyTorch's."""

import operator
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.convolution_problems import (
    DATA,
    FORWARD,
    WEIGHT,
    Geometry,
    bind,
    bind_forward,
    bind_gradient,
    bind_widened,
    forward_problem,
    results_of,
    widened,
)
from ckprof.profiler.torch.operators.eager import Backward, Passes, function_of
from ckprof.profiler.torch.operators.kernels import Policy, kernel_for, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    Derivative,
    Served,
    Step,
    define,
    present,
    reshaped,
)
from ckprof.profiler.torch.operators.settings import (
    autocast,
    needs_gradient,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, refuse_unless

PerAxis = int | Sequence[int]
_Gradient = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes x, w and dy."""

_GEOMETRY = (
    "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups"
)


def _in_layout(result: Tensor, wanted: TensorMeta) -> Tensor:
    """PyTorch's back ends give different layouts, but the result must match the fake tensor."""
    return result if TensorMeta.of(result).has_layout_of(wanted) else wanted.copy_of(result)


def _forward(x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    geometry, (served, policy) = Geometry.of(rest[:-2]), rest[-2:]
    if not served[FORWARD]:
        wanted = results_of(TensorMeta.of(x), TensorMeta.of(w), geometry)[FORWARD]
        return _in_layout(torch.convolution(x, w, bias, *geometry), wanted)
    if bias is not None and geometry.transposed:
        return _transposed_with_bias(x, w, bias, geometry, policy)
    return run(bind_forward, present(x, w, bias), geometry, policy=policy)[0]


def _transposed_with_bias(
    x: Tensor, w: Tensor, bias: Tensor, geometry: Geometry, policy: Policy
) -> Tensor:
    """Backward data has no epilogue for a bias, so its sums stay in fp32 until that is added."""
    if x.dtype == torch.float32:
        [sums] = run(bind_forward, (x, w), geometry, policy=policy)
        y = sums
    else:
        metas = TensorMeta.of(x), TensorMeta.of(w)
        wide_x, wide_w = widened(*metas, geometry)
        [sums] = run(bind_widened, (wide_x.copy_of(x), wide_w.copy_of(w)), geometry, policy=policy)
        y = results_of(*metas, geometry)[FORWARD].empty()
    return torch.add(sums, bias.view(-1, *[1] * (y.dim() - 2)), out=y)


def _gradient_function(
    x: TensorMeta, w: TensorMeta, dy: TensorMeta, geometry: Geometry, direction: int, policy: Policy
) -> _Gradient:
    known, unread = (w, x) if direction == DATA else (x, w)
    kernel = kernel_for(bind_gradient, (known, dy), direction, unread, geometry, policy=policy)
    return lambda x, w, dy: kernel(w if direction == DATA else x, dy)[0]


def _gradient(x: Tensor, w: Tensor, dy: Tensor, *rest: Any) -> Tensor:
    metas = TensorMeta.of(x), TensorMeta.of(w), TensorMeta.of(dy)
    return _gradient_function(*metas, Geometry.of(rest[:-2]), *rest[-2:])(x, w, dy)


def _fake_forward(x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    return results_of(TensorMeta.of(x), TensorMeta.of(w), Geometry(*rest[:-2]))[FORWARD].empty()


def _fake_gradient(x: Tensor, w: Tensor, dy: Tensor, *rest: Any) -> Tensor:
    *geometry, direction, _ = rest
    return results_of(TensorMeta.of(x), TensorMeta.of(w), Geometry(*geometry))[direction].empty()


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Tensor) -> None:
    x, w, _, *ctx.geometry, ctx.served, ctx.policy = inputs
    ctx.save_for_backward(x, w)


def _their_gradients(
    x: Tensor, w: Tensor, dy: Tensor, geometry: Sequence[object], wanted: Sequence[bool]
) -> Sequence[Tensor]:
    found = torch.ops.aten.convolution_backward.default(dy, x, w, None, *geometry, [*wanted, False])
    return [each if is_wanted else None for each, is_wanted in zip(found, wanted, strict=False)]


def _gradients(
    ours: Mapping[int, _Gradient],
    geometry: Sequence[object],
    needed: Sequence[bool],
    dy: Tensor,
    x: Tensor,
    w: Tensor,
) -> Sequence[Tensor]:
    """The gradients of x, w and the bias. PyTorch computes the directions that `ours` lacks."""
    theirs = needed[0] and DATA not in ours, needed[1] and WEIGHT not in ours
    found = list(_their_gradients(x, w, dy, geometry, theirs)) if any(theirs) else [None] * 2
    for direction, gradient in ours.items():
        found[direction - 1] = gradient(x, w, dy)
    return [*found, dy.sum((0, *range(2, dy.dim())))] if any(needed[2:3]) else found


def _own_directions(served: Served, needed: Sequence[bool]) -> list[int]:
    return [it for it in (DATA, WEIGHT) if served[it] and needed[it - 1]]


def _backward(ctx: FunctionCtx, dy: Tensor, served: Served | None = None) -> Sequence[Tensor]:
    def gradient(direction: int, *tensors: Tensor) -> Tensor:
        return _GRADIENT(*tensors, *ctx.geometry, direction, ctx.policy)

    needed = ctx.needs_input_grad
    ours = {it: partial(gradient, it) for it in _own_directions(served or ctx.served, needed)}
    return _gradients(ours, ctx.geometry, needed, dy, *ctx.saved_tensors)


def _passes(
    tensors: Sequence[Tensor], geometry: Geometry, served: Served, policy: Policy
) -> Passes:
    x, w, *bias = given = list(map(TensorMeta.of, tensors))
    needed, y = list(map(needs_gradient, tensors)), results_of(x, w, geometry)[FORWARD]

    def in_parts(x: Tensor, w: Tensor, bias: Tensor | None = None) -> list[Tensor]:
        if served[FORWARD]:
            return [_transposed_with_bias(x, w, bias, geometry, policy)]
        return [torch.convolution(x, w, bias, *geometry)]

    def backward_for(dy: TensorMeta) -> Backward:
        refuse_unless(dy.has_layout_of(y), "each gradient would copy dy for itself")
        directions = _own_directions(served, needed)
        ours = {it: _gradient_function(x, w, y, geometry, it, policy) for it in directions}
        return partial(_gradients, ours, geometry, needed)

    forward: Callable[..., list[Tensor]] = in_parts
    if served[FORWARD] and not (bias and geometry.transposed):
        forward = kernel_for(bind_forward, given, geometry, policy=policy)
    theirs = partial(_gradients, {}, geometry, needed)
    return Passes(forward, y, lambda operands, _: operands[:2], backward_for, theirs)


_CONVOLUTION = define(
    f"convolution(Tensor x, Tensor w, Tensor? bias, {_GEOMETRY}, bool[] served, str policy) "
    "-> Tensor",
    _forward,
    _fake_forward,
    Derivative(_save, _backward, partial(_backward, served=(False,) * 3)),
)
_GRADIENT = define(
    f"convolution_gradient(Tensor x, Tensor w, Tensor dy, {_GEOMETRY}, int direction, "
    "str policy) -> Tensor",
    _gradient,
    _fake_gradient,
)


def _per_axis(name: str, given: PerAxis, axes: int) -> tuple[int, ...]:
    """PyTorch takes NumPy's integers too."""
    values = [operator.index(it) for it in (given if isinstance(given, Sized) else [given])]
    if len(values) not in (1, axes):
        raise InputError(f"{name} has {len(values)} values, but the weight has {axes} axes")
    return tuple(values) * (axes // len(values))


def _require_alike(x: Tensor, **others: Tensor) -> None:
    """Widening would otherwise accept a mix of types, which PyTorch refuses."""
    x_meta = TensorMeta.of(x)
    x_meta.type_name()
    for name, each in others.items():
        if each is not None:
            TensorMeta.of(each).require(name, x_meta._replace(shape=tuple(each.shape)))


def _reduce_output_padding(
    x: Tensor, output_padding: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> tuple[Tensor, tuple[int, ...]]:
    """Rewrite a transposed convolution so that `output_padding` is less than the stride.

    With dilation it may be larger. Each whole stride of it becomes one more zero at the end of x.
    """
    if min(stride) < 1:
        raise InputError(f"stride is {stride}, but must be 1 or more")
    if not any(output_padding):
        return x, tuple(output_padding)
    axes = list(zip(output_padding, stride, dilation, strict=True))
    if not all(0 <= extra < max(step, spacing) for extra, step, spacing in axes):
        raise InputError(
            f"output_padding is {output_padding}, but must be at least 0, and less than either "
            f"the stride {stride} or the dilation {dilation}"
        )
    zeros = [count for extra, step, _ in reversed(axes) for count in (0, extra // step)]
    padded = torch.nn.functional.pad(x, zeros) if any(zeros) else x
    return padded, tuple(extra % step for extra, step, _ in axes)


class Convolution:
    """A call of `torch.conv2d` and its like."""

    directions: tuple[str, ...] = ("forward", "backward data", "backward weight")

    def __init__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        output_padding: PerAxis | None = None,
    ) -> None:
        axes = weight.dim() - 2
        self._has_batch = input.dim() == axes + 2
        self.arguments: tuple[Tensor | None, ...] = present(input, weight, bias)
        if not (1 <= axes <= 3 and (self._has_batch or input.dim() == axes + 1)):
            raise InputError(f"the input has {input.dim()} axes, and the weight {weight.dim()}")
        filters = weight.shape[0] if output_padding is None else weight.shape[1] * groups
        if bias is not None and tuple(bias.shape) != (filters,):
            raise InputError(f"the bias has shape {tuple(bias.shape)}, but needs ({filters},)")
        stride, dilation = _per_axis("stride", stride, axes), _per_axis("dilation", dilation, axes)
        if isinstance(padding, str):
            if padding not in ("same", "valid"):
                raise InputError(f"padding is {padding!r}; give numbers, 'same' or 'valid'")
            if output_padding is not None or (padding == "same" and max(stride) > 1):
                raise InputError(f"padding {padding!r} has no meaning here; give numbers")
            reaches = [step * (weight.shape[2 + axis] - 1) for axis, step in enumerate(dilation)]
            is_even = all(reach % 2 == 0 for reach in reaches)
            refuse_unless(padding == "valid" or is_even, "padding 'same' is uneven here")
            padding = [reach // 2 if padding == "same" else 0 for reach in reaches]
        x, w, bias = autocast(input if self._has_batch else input[None], weight, bias)
        _require_alike(x, weight=w, bias=bias)
        extra = _per_axis("output_padding", 0 if output_padding is None else output_padding, axes)
        x, extra = _reduce_output_padding(x, extra, stride, dilation)
        self.tensors = present(x, w, bias)
        self._geometry = Geometry(
            stride,
            _per_axis("padding", padding, axes),
            dilation,
            output_padding is not None,
            extra,
            operator.index(groups),
        )

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        options, has_batch = (*self._geometry, served, policy), self._has_batch

        def convolve(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
            y = _CONVOLUTION(x, w, bias, *options)
            return y if has_batch else y[0]

        return convolve

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        passes = _passes(self.tensors, self._geometry, served, policy)
        function = function_of(passes, needs_gradient(*self.tensors))
        return reshaped(function, None if self._has_batch else passes.result.shape[1:])

    def later_problems(self) -> list[Problem]:
        return []

    def steps(self) -> list[Step]:
        """The operands are x, w and the optional bias forward, and x, w and dy backward."""
        with_bias, geometry = tuple(map(TensorMeta.of, self.tensors)), self._geometry
        metas = with_bias[0], with_bias[1]
        problems = [bind(metas, direction, geometry).problem for direction in (DATA, WEIGHT)]
        problems.insert(FORWARD, forward_problem(with_bias, geometry))
        with_dy = (*metas, results_of(*metas, geometry)[FORWARD])
        operands = with_bias, with_dy, with_dy

        def ours(direction: int, x: Tensor, w: Tensor, last: Tensor | None = None) -> object:
            if direction == FORWARD:
                return _forward(x, w, last, *geometry, (True,), "loaded")
            return _gradient(x, w, last, *geometry, direction, "loaded")

        def theirs(direction: int, x: Tensor, w: Tensor, last: Tensor | None = None) -> object:
            if direction == FORWARD:
                return torch.convolution(x, w, last, *geometry)
            return _their_gradients(x, w, last, geometry, (direction == DATA, direction == WEIGHT))

        needed = True, *map(needs_gradient, self.tensors[:2])
        return [
            Step(name, (problems[i],), operands[i], partial(ours, i), partial(theirs, i))
            for i, name in enumerate(self.directions)
            if needed[i]
        ]


def transposed_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Convolution:
    """A call of `torch.conv_transpose2d` and its like."""
    return Convolution(input, weight, bias, stride, padding, dilation, groups, output_padding)


def general_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: int,
) -> Convolution:
    """A call of `torch.convolution`."""
    extra = output_padding if transposed else None
    return Convolution(input, weight, bias, stride, padding, dilation, groups, extra)
