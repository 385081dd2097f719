"""The types and limits of attention's fields, and the tensors that its layouts give."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ckprof.registry.core.problem import Tensor, packed_strides
from ckprof.registry.hardware.dtypes import DType

MAX_LENGTH = 2**28
MAX_HEAD = 256
PAGE_GRANULE = 128
"""It divides the keys of every page, and every tile of keys divides it."""
MAX_LISTED = 2**20
"""Sequences of a problem that has a table of them."""
Length = Annotated[int, Field(ge=0, le=MAX_LENGTH)]


def _spelt(kind: Callable[[str], object]) -> BeforeValidator:
    """Readers of text leave fractions, and integers of more than 15 digits, as words."""

    def convert(value: object) -> object:
        with suppress(ValueError):
            return kind(value) if isinstance(value, str) else value
        return value

    return BeforeValidator(convert)


def _not_vanishing(value: float) -> float:
    """Kernels take it, and its inverse, in fp32."""
    if 0 < value < 2.0**-64:
        raise ValueError(f"expected 0, or at least 2^-64; found {value:g}")
    return value


Real = Annotated[float, Field(allow_inf_nan=False), _spelt(float)]
Factor = Annotated[Real, AfterValidator(_not_vanishing)]
Word = Annotated[int, Field(ge=0, lt=2**64), _spelt(int)]
Layout = Literal["bhsd", "bshd"]


def in_order(shape: tuple[int, ...], order: str, element: DType) -> Tensor:
    """A tensor of the logical axes b, h, s and d, which lie in memory in `order`."""
    strides = packed_strides(tuple(shape["bhsd".index(axis)] for axis in order))
    return Tensor(shape, tuple(strides[order.index(axis)] for axis in "bhsd"), element)
