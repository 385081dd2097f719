"""Builds the GEMM that another tool describes, as whichever of our operations can hold it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.problem import GemmProblem, Products
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.reading import validated

# These fields say what kind of product it is. The others are sizes, strides and scalars.
_KIND = (
    "dtype", "b_dtype", "c_dtype", "layout", "a_scale", "b_scale", "scale_dtype", "preshuffle",
    "fusion", "partition",
)  # fmt: skip
_TYPES = re.compile(r"(\w+)(?: by (\w+))?(?: to (\w+))?")


def types_of(words: str) -> dict[str, str]:
    """Read `fp16`, `fp8 to bf16` or `bf16 by int4`. C has an operand's 16-bit type by default."""
    if not (match := _TYPES.fullmatch(words)):
        raise NotBuiltError(f"a GEMM in {words}")
    a, b = match[1], match[2] or match[1]
    return {"dtype": a, "b_dtype": b, "c_dtype": match[3] or (b if b.endswith("16") else a)}


def product_of(fields: Mapping[str, Any], label: Callable[[str], str] = str) -> Products:
    """Build a gemm, a scaled_gemm or, if `m` is a tuple, a grouped_gemm.

    A kind of product that none of them has is not built. Impossible sizes are bad input.
    """
    fields = _without_defaults(fields)
    return validated(model_of(fields), fields, label)


def model_of(fields: Mapping[str, Any]) -> type[Products]:
    given = _without_defaults(fields)
    kind = tuple((name, str(given[name])) for name in _KIND if name in given)
    return _model(kind, is_grouped=isinstance(fields.get("m"), tuple))


def _without_defaults(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the fields of scaled_gemm that ask for nothing, since gemm lacks them."""
    defaults = {
        "b_dtype": fields["dtype"],
        "a_scale": "none",
        "b_scale": "none",
        "preshuffle": False,
    }
    if fields.get("a_scale", "none") == fields.get("b_scale", "none") == "none":
        defaults["scale_dtype"] = fields.get("scale_dtype")
    return {name: it for name, it in fields.items() if (name, it) not in defaults.items()}


@lru_cache(maxsize=256)
def _model(kind: tuple[tuple[str, str], ...], *, is_grouped: bool) -> type[Products]:
    """Find the first model that accepts an empty product of this kind."""
    fields: dict[str, Any] = {name: word == "True" or word for name, word in kind}
    empty = dict.fromkeys("mnk", (0,) if is_grouped else 0)
    for model in (GroupedGemmProblem,) if is_grouped else (GemmProblem, ScaledGemmProblem):
        with suppress(InputError):
            return type(validated(model, fields | empty))
    a, b, c = (fields.pop(name, None) for name in ("dtype", "b_dtype", "c_dtype"))
    types = f"{a}{f' by {b}' * bool(b)}{f' to {c}' * (c not in (a, None))}"
    others = "".join(f", {name} {word}" for name, word in fields.items() if word != "none")
    raise NotBuiltError(f"a {'grouped ' * is_grouped}GEMM in {types}{others}")
