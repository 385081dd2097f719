"""Serves eager calls without PyTorch's dispatcher, and without parsing their arguments again.

A round trip through the dispatcher to an operator in Python takes longer than most kernels run. So
the first call with a signature prepares a function that holds its kernels. Later calls with that
signature only allocate their results and launch.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ckprof.profiler.torch.operators.interception import (
    PLAIN_TYPES,
    have_tangents,
    is_intercepted,
    is_ordinary_backward,
)
from ckprof.profiler.torch.operators.kernels import NotLoadedError, Policy, prepared_calls
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import NO_FORWARD_MODE, Call, Served
from ckprof.profiler.torch.operators.settings import autocast_type, kernel_settings
from ckprof.registry.errors import UnsupportedError

Args = Sequence[object]
Kwargs = Mapping[str, object]
Backward = Callable[..., Sequence[Tensor | None]]
"""Takes dy and the saved tensors, and returns the gradients of the leading operands."""

MOST_SIGNATURES = 4096

_EVERY_DIRECTION = True, True, True
_LISTS = list, np.ndarray
_OPTION_TYPES = frozenset({NoneType, bool, int, float, str, tuple})
"""Most arguments have one of these types, which is quicker to see than that they are no tensors."""
_NO_GRADIENTS = (None,) * 5
"""No call has more operands. Autograd ignores any None that it does not need."""

with torch.inference_mode(False):
    _MARK = torch.zeros(1, 1, dtype=torch.uint8, device="cpu")
"""Every call saves this first. A checkpoint compares only the shapes and types of what its two runs
save, so without it, PyTorch's tensors could pass for ours, which have another order. It is a matrix
with an element, so that it does not surprise a hook that compresses saved tensors.
"""


class Passes(NamedTuple):
    """A call's forward and backward pass, for operands with fixed metadata."""

    forward: Callable[..., Sequence[Tensor]]
    """Takes the operands. The first of its outputs is the call's result."""
    result: TensorMeta
    saved: Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor | None]]
    """Picks what the backward pass needs from the operands and the outputs."""
    backward_for: Callable[[TensorMeta], Backward]
    """It may raise `UnsupportedError` for a dy that does not have the result's layout."""
    their_backward: Backward
    """The same by PyTorch's operators, which can be differentiated again, or batched."""


class _Backwards:
    """The backward passes of one call, for each layout of its tensors and each global setting."""

    def __init__(self, passes: Passes) -> None:
        self.passes = passes
        self.saved: list[TensorMeta | None] = []
        """The layouts in which the forward pass saves its tensors."""
        self._known: dict[Hashable, Backward] = {}

    def pass_for(self, dy: Tensor, saved: Sequence[Tensor | None]) -> Backward:
        is_seen = torch.compiler.is_compiling() or is_intercepted() or type(dy) is not Tensor
        if is_seen or not is_ordinary_backward(dy):
            return self.passes.their_backward
        key = kernel_settings(dy.dtype), dy.stride(), *[it is None or it.stride() for it in saved]
        if not (backward := self._known.get(key)):
            backward = self._known[key] = self._prepared(TensorMeta.of(dy), _metas_of(saved))
        return backward

    def _prepared(self, dy: TensorMeta, saved: list[TensorMeta | None]) -> Backward:
        result = self.passes.result
        if saved != self.saved:  # A hook such as `save_on_cpu` has brought them back otherwise.
            return _in_layouts(self._prepared(dy, self.saved), [None, *self.saved])
        try:
            return self.passes.backward_for(dy)
        except UnsupportedError as error:
            if not dy.has_layout_of(result):
                return _in_layouts(self._prepared(result, saved), [result, *[None] * len(saved)])
            if isinstance(error, NotLoadedError):  # A setting such as tf32 has changed.
                return self.passes.their_backward
            raise


def _metas_of(tensors: Sequence[Tensor | None]) -> list[TensorMeta | None]:
    return [None if each is None else TensorMeta.of(each) for each in tensors]


def _in_layouts(backward: Backward, metas: Sequence[TensorMeta | None]) -> Backward:
    """Copy each argument that has an entry in `metas` into that layout first."""
    return lambda *tensors: backward(
        *(meta.copy_of(it) if meta else it for meta, it in zip(metas, tensors, strict=True))
    )


class CkprofCall(torch.autograd.Function):  # type: ignore[misc]
    """Its name is what users see as a result's `grad_fn`."""

    @staticmethod
    def forward(ctx: FunctionCtx, backwards: _Backwards, *operands: Tensor) -> Tensor:
        passes = backwards.passes
        outputs = passes.forward(*operands)
        saved = passes.saved(operands, outputs)
        if not backwards.saved:
            backwards.saved = _metas_of(saved)
        ctx.backwards = backwards
        ctx.save_for_backward(_MARK, *saved)
        return outputs[0]

    @staticmethod
    def backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor | None]:
        saved = ctx.saved_tensors[1:]
        return None, *ctx.backwards.pass_for(dy, saved)(dy, *saved), *_NO_GRADIENTS


def function_of(passes: Passes, trains: bool) -> Callable[..., Tensor]:
    """A function of the operands, which autograd can differentiate if the call `trains`."""
    forward, apply, backwards = passes.forward, CkprofCall.apply, _Backwards(passes)

    def call(*operands: Tensor) -> Tensor:
        if have_tangents(operands):
            raise UnsupportedError(NO_FORWARD_MODE)
        return apply(backwards, *operands) if trains else forward(*operands)[0]

    return call


def signature_of(function: object, args: Args, kwargs: Kwargs) -> Hashable:
    """A key that calls with the same kernels share, or None if the dispatcher must see the call."""
    if is_intercepted():
        return None
    parts, first = [function, torch.is_grad_enabled(), *kwargs], None
    it: Any
    for it in (*args, *kwargs.values()) if kwargs else args:
        kind = type(it)
        if kind in PLAIN_TYPES:
            try:
                parts += it.shape, it.stride(), it.dtype, it.device, it.requires_grad, it.layout
            except RuntimeError:  # It is nested or sparse.
                return None
            if first is None:
                first = it
        elif kind in _OPTION_TYPES:
            parts.append(it)
        elif isinstance(it, Tensor):
            return None
        else:
            parts.append(tuple(it) if isinstance(it, _LISTS) else it)
    if first is not None:
        parts += autocast_type(first), kernel_settings(first.dtype)
    return tuple(parts)


def prepared(
    make: Callable[..., Call],
    args: Args,
    kwargs: Kwargs,
    served_of: Callable[[Call], Served],
    policy: Policy,
) -> Callable[[Args], Tensor]:
    """A function for all calls with this one's signature. It takes their arguments in one list."""
    count, names = len(args), list(kwargs)

    def parsed(values: Args) -> Call:
        return make(*values[:count], **dict(zip(names, values[count:], strict=True)))

    # A tensor that is given twice gets two views, so that the arguments can be told apart.
    values = [it[...] if isinstance(it, Tensor) else it for it in (*args, *kwargs.values())]
    places = {id(it): place for place, it in enumerate(values) if isinstance(it, Tensor)}
    call = parsed(values)
    served = served_of(call)
    if places.keys() - map(id, call.arguments):  # The signature lacks an option that is a tensor.
        return lambda values: (it := parsed(values)).eager(served, policy)(*it.tensors)
    function = call.eager(served, policy)
    pairs = list(zip(call.arguments, call.tensors, strict=True))
    if not all(it is not None and _is_cast_of(it, operand) for it, operand in pairs):
        return lambda values: function(*parsed(values).tensors)
    picks = [(places[id(it)], it is not operand and operand.dtype) for it, operand in pairs]
    if picks == [(place, False) for place in range(len(picks))]:
        leading = slice(len(picks))
        return lambda values: function(*values[leading])

    def run(values: Sequence[Tensor]) -> Tensor:
        return function(*[values[i].to(dtype) if dtype else values[i] for i, dtype in picks])

    return run


def _is_cast_of(argument: Tensor, operand: Tensor) -> bool:
    """Whether the operand is the argument, or differs from it in nothing but its type."""
    is_cast = argument.dtype != operand.dtype
    return argument is operand or (
        is_cast and TensorMeta.of(argument)[:2] == TensorMeta.of(operand)[:2]
    )


def call(make: Callable[..., Call], check: bool, *args: object) -> Tensor:
    """Serve every direction of `make(*args)` with our kernels, selecting them if need be."""
    policy: Policy = "checked" if check else "unchecked"
    if torch.compiler.is_compiling() or not (key := signature_of((make, policy), args, {})):
        traced = make(*args)
        return traced.operator(_EVERY_DIRECTION, policy)(*traced.tensors)
    if not (run := prepared_calls.get(key)):
        if len(prepared_calls) >= MOST_SIGNATURES:
            prepared_calls.clear()
        run = prepared_calls[key] = prepared(make, args, {}, lambda _: _EVERY_DIRECTION, policy)
    return run(args)
