"""The operators of `kernels/tile/unary.hpp`, which hipTensor applies to each element."""

from collections.abc import Callable
from typing import Literal

from ckprof.registry.core.launch import Symbol
from ckprof.registry.hardware.dtypes import Array

Unary = Literal["identity", "sqrt", "square", "abs", "neg", "relu", "rcp"]

UNARY: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x * x,
    "abs": abs,
    "neg": lambda x: -x,
    "relu": lambda x: x.clip(min=0),
    "rcp": lambda x: 1 / x,
}
"""Each operator on NumPy's arrays."""


def unary_type(name: str) -> Symbol:
    return Symbol(f"unary::{name}")
