"""The strides that a problem may give to Q, K, V, O, their gradients and the bias.

Each such tensor has a field `strides_NAME` for its batch, head and row axes. Its last axis is
always contiguous.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

PREFIX = "strides_"
_SPAN_BITS = 48

Strides = tuple[Annotated[int, Field(ge=0, le=2**_SPAN_BITS)], ...]


def given_strides(problem: Problem) -> dict[str, Strides]:
    """The strides of the tensors that are not dense, by the tensors' names."""
    fields = vars(problem).items()
    return {name.removeprefix(PREFIX): it for name, it in fields if name.startswith(PREFIX) and it}


def with_strides(problem: Problem, dense: Mapping[str, Tensor]) -> dict[str, Tensor]:
    given = given_strides(problem)
    return {
        name: replace(tensor, strides=(*given[name], 1)) if name in given else tensor
        for name, tensor in dense.items()
    }


def canonical(name: str, given: Strides, dense: Tensor | None, is_written: bool) -> Strides:
    """Check a tensor's strides. Those that have no effect become the dense ones, or are dropped."""
    field = PREFIX + name
    if dense is None:
        raise ValueError(f"{field} is given, but the problem has no {name}")
    if len(given) != 3:
        raise ValueError(f"{field} has {len(given)} values, but needs those of batch, head and row")
    axes = zip(dense.shape, given, dense.strides, strict=False)
    strides = tuple(stride if length > 1 else usual for length, stride, usual in axes)
    tensor = replace(dense, strides=(*strides, 1))
    if tensor.span > 2**_SPAN_BITS:
        raise ValueError(f"with these {field}, {name} spans more than 2^{_SPAN_BITS} elements")
    if is_written and (tensor.overlaps or tensor.distinct < tensor.size):
        raise ValueError(f"with these {field}, elements of {name} overlap")
    return strides if tensor.size and tensor != dense else ()


def tightened(tensor: Tensor, shape: Iterable[int]) -> Strides:
    """Strides for `shape` with the tensor's order, broadcasts and alignment, and short gaps."""
    return tensor.strides_for(tuple(shape), WIDEST_ACCESS_BYTES)[:3]


def fitted(tensor: Tensor, shape: tuple[int, ...]) -> Strides:
    """The tensor's strides if they still suit `shape`, or else `tightened` ones."""
    entry = Tensor(tensor.shape[1:], tensor.strides[1:], tensor.element)
    if shape == tensor.shape or (shape[1:] == entry.shape and tensor.strides[0] >= entry.span):
        return tensor.strides[:3]
    return tightened(tensor, shape)
