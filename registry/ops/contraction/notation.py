"""Einsum expressions, extents and scalars, as people write them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from ckprof.registry.core.fusion import LARGEST_SCALAR
from ckprof.registry.errors import InputError
from ckprof.registry.model import Verbatim
from ckprof.registry.reading import quoted

MOST_RANK = 24
_EXPRESSION = re.compile(r"([A-Za-z]*),([A-Za-z]*)(?:->([A-Za-z]*))?")
# A spreadsheet may put a quote before an expression, and a word processor an arrow into it.
_TYPOGRAPHY = str.maketrans({"\N{RIGHTWARDS ARROW}": "->", "\N{EN DASH}": "-", "'": "", '"': ""})
_EXTENT = re.compile(r"([A-Za-z])=([0-9]{1,15})")


class Expression(NamedTuple):
    """The letters of each tensor's modes."""

    a: str
    b: str
    e: str

    def __str__(self) -> str:
        return f"{self.a},{self.b}->{self.e}"


@lru_cache(maxsize=1024)
def expression_of(text: str) -> Expression:
    """As in NumPy, an output that is left out has the letters that occur once, in order."""
    match = _EXPRESSION.fullmatch("".join(text.translate(_TYPOGRAPHY).split()))
    if not match:
        raise InputError(
            f"expected two operands and a result in letters, such as 'mk,kn->mn', "
            f"found {quoted(text)}" + "; in a shell, put it in quotes" * text.endswith("-")
        )
    a, b, e = match.groups()
    if max(len(a), len(b), len(e or "")) > MOST_RANK:
        raise InputError(f"a tensor may have at most {MOST_RANK} modes")
    if e is None:
        e = "".join(sorted(letter for letter in a + b if (a + b).count(letter) == 1))
    for letter in e:
        if letter not in a + b:
            raise InputError(f"the result has the mode {letter}, but neither operand does")
        if e.count(letter) > 1:
            raise InputError(f"the result has the mode {letter} twice")
    return Expression(a, b, e)


def extents_of(text: str) -> dict[str, int]:
    extents = {}
    for word in re.split(r"[\s,;]+", re.sub(r" ?= ?", "=", " ".join(text.split()))):
        if not (match := _EXTENT.fullmatch(word)):
            raise InputError(
                f"expected a letter and its extent, such as m=64, found {quoted(word)}"
            )
        if match[1] in extents:
            raise InputError(f"the extent of {match[1]} is given twice")
        extents[match[1]] = int(match[2])
    return extents


def extents_text(extents: Mapping[str, int]) -> str:
    return " ".join(f"{letter}={extent}" for letter, extent in sorted(extents.items()))


def _extents(given: object) -> str:
    return extents_text(extents_of(extents_text(given) if isinstance(given, dict) else str(given)))


def _scalar(given: object) -> complex:
    """Read a real or complex number. The result is a float unless it has an imaginary part."""
    try:
        value = complex(re.sub("i$", "j", str(given).replace(" ", "")))
    except ValueError:
        raise InputError(f"expected a number such as 1.5 or 1+2j, found {quoted(given)}") from None
    if not abs(value.real) + abs(value.imag) <= LARGEST_SCALAR:
        raise InputError(f"must be finite and at most {LARGEST_SCALAR:.3g}, found {quoted(given)}")
    return value if value.imag else value.real


ExpressionField = Annotated[
    str, BeforeValidator(lambda given: str(expression_of(str(given)))), Verbatim
]
ExtentsField = Annotated[str, BeforeValidator(_extents), Verbatim]
FactorField = Annotated[
    complex,
    PlainValidator(_scalar),
    PlainSerializer(lambda value: str(value).strip("()") if value.imag else value.real),
    WithJsonSchema({"type": ["number", "string"]}),
]
