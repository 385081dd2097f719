"""hipTensor's YAML files of tests. Every combination of their lists is a problem."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from string import ascii_letters
from typing import Any

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.documents import whole_text
from ckprof.profiler.io.formats.hiptensor_lists import (
    TYPES_KEY,
    permutations_in,
    reductions_in,
    require_few,
    require_keys,
    type_of,
)
from ckprof.profiler.io.formats.listing import Entry, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head
from ckprof.registry.catalog.families_yaml import Block, documents_in
from ckprof.registry.errors import InputError
from ckprof.registry.ops.contraction.problem import ContractionProblem
from ckprof.registry.reading import quoted, validated

_SIGNATURE = re.compile(r"(?m)^\W{0,9}Tensor Data Types\W{0,9}:")
_LISTS = (TYPES_KEY, "Operators", "Alphas", "Betas", "Lengths", "Strides", "Modes")
_OTHER_TESTS = {"Permuted Dims": permutations_in, "Output Dims": reductions_in}


def _evidence(head: Head) -> Evidence:
    return Evidence.SIGNATURE if _SIGNATURE.search(head.yaml) else Evidence.NONE


def _entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """Yield one entry for each document, at the line of its data types."""
    for document in documents_in(whole_text(lines, listing.source), Path(listing.source)):
        line = document.lines.get(_LISTS[0], document.line)
        yield Entry(line, partial(_requests, document))


def _requests(document: Block) -> list[Request]:
    for key, read in _OTHER_TESTS.items():
        if key in document:
            return read(document)
    require_keys(document, _LISTS)
    if re.search("_OP_(?!IDENTITY)", str(document.get("Operators"))):
        raise NotBuiltError("elementwise operators on a contraction's operands")
    if "ROW_MAJOR" in str(document.get("Memory Layouts")):
        raise NotBuiltError("hipTensor's row-major setting", "give Strides")
    types, lengths, modes = (_rows(document, key) for key in (_LISTS[0], "Lengths", "Modes"))
    alphas, betas = _rows(document, "Alphas", [[1]]), _rows(document, "Betas", [[0]])
    strides = _rows(document, "Strides", [[]])
    # A list that is as long as Lengths is paired with it. Any other is crossed with it.
    paired = [_choices_per_entry(rows, len(lengths)) for rows in (modes, strides)]
    counts = (len(types), len(alphas), len(betas), len(lengths), *(len(it[0]) for it in paired))
    require_few(counts)
    shapes = [
        _shape(index + 1, row, *others)
        for index, row in enumerate(lengths)
        for others in product(*(rows[index] for rows in paired))
    ]
    problems = (
        _problem(kind, shape, alpha, beta)
        for kind, alpha, beta, shape in product(types, alphas, betas, shapes)
    )
    return [Request(problem, problem.op) for problem in dict.fromkeys(problems)]


def _rows(document: Block, key: str, default: list[Any] | None = None) -> list[list[Any]]:
    rows = document.get(key) or default
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise InputError(f"{key} must be a list of lists" if key in document else f"missing {key}")
    return rows


def _choices_per_entry(rows: list[list[Any]], count: int) -> list[list[list[Any]]]:
    return [[row] for row in rows] if len(rows) == count else [rows] * count


def _is_three_lists(row: Sequence[Any], kind: Any) -> bool:
    lists = (isinstance(part, list) and all(isinstance(x, kind) for x in part) for part in row)
    return len(row) == 3 and all(lists)


def _shape(number: int, lengths: list[Any], modes: list[Any], strides: list[Any]) -> dict[str, Any]:
    """Without strides the first mode is contiguous, as it is by default in hipTensor."""
    where = f"entry {number} of Lengths"
    if not (_is_three_lists(lengths, int) and _is_three_lists(modes, int | str)):
        raise InputError(f"{where}, and its Modes, must be three lists of numbers: A, B and output")
    if strides and not _is_three_lists(strides, int):
        raise InputError(f"the Strides of {where} must be [] or three lists of numbers")
    if list(map(len, lengths)) != list(map(len, modes)):
        raise InputError(f"{where} has other ranks than its Modes")
    extents: dict[object, int] = {}
    for names, row in zip(modes, lengths, strict=True):
        for name, extent in zip(names, row, strict=True):
            if extents.setdefault(name, extent) != extent:
                raise InputError(
                    f"in {where}, mode {name} is both {extents[name]} and {extent} long"
                )
    if len(extents) > len(ascii_letters):
        raise InputError(f"{where} has more than {len(ascii_letters)} modes")
    letters = dict(zip(extents, ascii_letters, strict=False))
    a, b, e = ("".join(letters[name] for name in names) for names in modes)
    strides = strides or [[prod(row[:axis]) for axis in range(len(row))] for row in lengths]
    return {
        "einsum": f"{a},{b}->{e}",
        "extents": {letters[name]: extent for name, extent in extents.items()},
        **{f"strides_{name}": tuple(row) for name, row in zip("abe", strides, strict=True)},
    }


def _factor(key: str, parts: list[Any]) -> complex:
    try:
        return complex(float(parts[0]), *map(float, parts[1:]))
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"{key} holds {quoted(parts)}; expected [real] or [real, imaginary]"
        ) from None


def _problem(
    types: list[Any], shape: dict[str, Any], alpha: list[Any], beta: list[Any]
) -> ContractionProblem:
    if len(types) != 5:
        raise InputError(f"{_LISTS[0]} needs five in each row: A, B, C, D and the compute type")
    a, b, addend, result, compute = types
    fields = {**shape, "dtype": type_of(a), "compute_type": type_of(compute)}
    fields["alpha"] = _factor("Alphas", alpha)
    if addend != "NONE_TYPE":
        fields |= {"beta": _factor("Betas", beta), "strides_d": shape["strides_e"]}
    if len({type_of(word) for word in (a, b, result, a if addend == "NONE_TYPE" else addend)}) > 1:
        raise NotBuiltError("contractions of tensors of different types")
    return validated(ContractionProblem, fields)


FORMATS = [Format(_evidence, _entries)]
