"""The types and limits of an attention problem's fields."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ckprof.registry.core.problem import Tensor, packed_strides
from ckprof.registry.hardware.dtypes import DType

MAX_LENGTH = 2**28
MAX_HEAD = 256
PAGE_GRANULE = 128
"""Every page size is a multiple of this, and every tile of keys divides it."""
MAX_LISTED = 2**20
"""The most sequences that a `sequences` table may list."""
SIDES = (("s", "q_lengths", "q_spans"), ("s_k", "k_lengths", "k_spans"))
"""The fields that give the longest length, each length and each span, of queries and of keys."""
DESCALES = ("q_descale", "k_descale", "v_descale")

Length = Annotated[int, Field(ge=0, le=MAX_LENGTH)]


def _from_text(kind: Callable[[str], object]) -> BeforeValidator:
    """Convert a string, because the text parsers leave fractions and long integers as strings."""

    def convert(value: object) -> object:
        with suppress(ValueError):
            return kind(value) if isinstance(value, str) else value
        return value

    return BeforeValidator(convert)


def _not_vanishing(value: float) -> float:
    """Kernels use the value and its inverse in fp32, so neither may overflow."""
    if 0 < value < 2.0**-64:
        raise ValueError(f"expected 0, or at least 2^-64; found {value:g}")
    return value


Real = Annotated[float, Field(allow_inf_nan=False), _from_text(float)]
Factor = Annotated[Real, AfterValidator(_not_vanishing)]
Word = Annotated[int, Field(ge=0, lt=2**64), _from_text(int)]
Layout = Literal["bhsd", "bshd"]


def in_order(shape: tuple[int, ...], order: str, element: DType) -> Tensor:
    """Make a tensor with the logical axes b, h, s and d, which lie in memory in `order`."""
    strides = packed_strides(tuple(shape["bhsd".index(axis)] for axis in order))
    return Tensor(shape, tuple(strides[order.index(axis)] for axis in "bhsd"), element)
