"""Reads named options. They are the fields of an operation's problem model."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import get_origin

from ckprof.profiler.io.formats.base import Request, split_k_of
from ckprof.profiler.io.formats.columns import misspelt, usual_field
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.operation import Operation
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.model import Verbatim
from ckprof.registry.reading import quoted, real, scalar, validated

_SEPARATOR = re.compile(r"(?<=[0-9])[x\N{MULTIPLICATION SIGN}](?=[0-9])|[,\s]+", re.IGNORECASE)


def option_of(field: str) -> str:
    return "--" + field.replace("_", "-")


def read_named(
    operation: Operation, command: str, words: Sequence[str], renamed: Mapping[str, str]
) -> Request:
    """If no size is given, the options modify the example. Its type is always the default."""
    fields = operation.problem.model_fields
    try:
        given = options_in(words, [*fields, "split_k"])
    except InputError:
        _point_to_variant(operation, words)
        raise
    split_k = split_k_of("--split-k", " ".join(given.pop("split_k", ["sweep"])))
    sizes = [name for name, field in fields.items() if field.is_required() and name != "dtype"]
    whole = any(name in given for name in sizes)
    values: dict[str, object] = (
        {"dtype": operation.example.dtype} if whole else dict(operation.example)
    )
    if "left_pads" in given:
        values.pop("right_pads", None)
    values |= operation.presets.get(command, {})
    problem = problem_of(operation, values, given, lambda name: option_of(renamed.get(name, name)))
    return Request(problem, command, split_k, label="" if given else operation.example_name)


def _point_to_variant(operation: Operation, words: Sequence[str]) -> None:
    """Refuse an option that only an operation which extends this one has."""
    options = {word.partition("=")[0] for word in words}
    for other in operations():
        added = other.problem.model_fields.keys() - operation.problem.model_fields.keys()
        found = sorted(options & set(map(option_of, added)))
        if found and issubclass(other.problem, operation.problem):
            raise InputError(f"{operation.name} has no {found[0]}; {other.name} has") from None


def problem_of(
    operation: Operation,
    defaults: Mapping[str, object],
    given: Mapping[str, Sequence[str]],
    label: Callable[[str], str],
) -> Problem:
    """Build a problem from each field's words. One value serves every axis or group."""
    fields, values = operation.problem.model_fields, dict(defaults)
    for name, parts in given.items():
        if get_origin(fields[name].annotation) is tuple:
            numbers = _SEPARATOR.split(" ".join(parts).strip("[]() "))
            values[name] = tuple(map(scalar, numbers))
        elif Verbatim in fields[name].metadata:
            values[name] = " ".join(parts)
        elif fields[name].annotation is bool and list(parts) in (["0"], ["1"]):
            values[name] = parts[0] == "1"
        elif fields[name].annotation is float and len(parts) == 1:
            values[name] = real(parts[0])
        elif len(parts) == 1:
            values[name] = scalar(parts[0])
        else:
            raise InputError(f"{label(name)} takes one value, found {quoted(' '.join(parts))}")
    axes = max((len(value) for value in values.values() if type(value) is tuple), default=0)
    for name, value in values.items():
        if type(value) is tuple and len(value) == 1:
            values[name] = value * axes
    return validated(operation.problem, values, label)


def options_in(words: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """Return the words that follow each option."""
    given: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        if not re.match(r"--|-[A-Za-z]", word):
            values.append(word)
            continue
        option, equals, value = word.partition("=")
        name = option.removeprefix("--").replace("-", "_").lower()
        if name not in names:
            close = usual_field(name, names) or misspelt(name, names)
            listed = ", ".join(map(option_of, names))
            advice = f"did you mean {option_of(close)}?" if close else f"choose from {listed}"
            raise InputError(f"unknown option {quoted(option)}; {advice}")
        if name in given:
            raise InputError(f"{option} is given twice")
        values = given[name] = [value] if equals else []
    if empty := [name for name, values in given.items() if not values]:
        raise InputError(f"{option_of(empty[0])} needs a value")
    return given
