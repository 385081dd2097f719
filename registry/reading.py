"""From what people write to models, with errors that say what was found and what is needed."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ckprof.registry.errors import InputError
from ckprof.registry.model import Model
from ckprof.registry.targets import MIB

Scalar: TypeAlias = str | int | bool
Built = TypeVar("Built", bound=Model)

# Sixteen digits in a row are a UID.
_INTEGER = re.compile(r"[+-]?[0-9]{1,15}")
_TRUTHS = {"true": True, "false": False}
_MOST_QUOTED = 60


def scalar(word: str) -> Scalar:
    """The value that a word spells. Numbers are always decimal, so `0x4` stays a word."""
    return int(word) if _INTEGER.fullmatch(word) else _TRUTHS.get(word.lower(), word)


def spelling(value: object) -> str:
    """The word that `scalar` reads back as `value`."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def quoted(value: object) -> str:
    """A user's word for a message: short, and with control characters escaped."""
    text = spelling(value)
    return repr(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, word: str, choices: Iterable[str]) -> str:
    """The message for a name that is none of `choices`."""
    names = list(choices)
    close = get_close_matches(word[:_MOST_QUOTED], names, n=1)
    advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
    return f"unknown {kind} {quoted(word)}; {advice}"


def validated(
    model: type[Built], values: Mapping[str, object], label: Callable[[str], str] = str
) -> Built:
    """A model from its fields, or an error that calls each field by its `label`."""
    try:
        return model.model_validate(dict(values), strict=True)
    except ValidationError as error:
        raise InputError(explained(error, model, label)) from None


def explained(error: ValidationError, model: type[Model], label: Callable[[str], str] = str) -> str:
    faults = error.errors(include_url=False)
    # A misspelt key is also a missing one, and the misspelling is the cause.
    stated = [fault for fault in faults if fault["type"] != "missing"]
    if stated:
        return _explain(stated[0], model, label)
    return f"missing {', '.join(label(str(fault['loc'][0])) for fault in faults)}"


def _explain(fault: ErrorDetails, model: type[Model], label: Callable[[str], str]) -> str:
    name = label(str(fault["loc"][0])) if fault["loc"] else ""
    if fault["type"] == "extra_forbidden":
        return unknown("key", name, map(label, model.model_fields))
    if fault["type"] == "value_error":
        rule = str(fault["ctx"]["error"])
        return f"{name}: {rule}" if name else rule
    rule = re.sub(r"^\w+ should", "must", fault["msg"]).replace(" after validation", "")
    found = fault["input"]
    if isinstance(found, tuple | list | dict):
        return f"{name} {rule}"
    verb = "holds" if len(fault["loc"]) > 1 else "is"
    return f"{name} {verb} {found if type(found) is int else quoted(found)}, but {rule}"


def read_stream(stream: BinaryIO, name: str, most_mib: int) -> str:
    data = stream.read(most_mib * MIB + 1)
    if len(data) > most_mib * MIB:
        raise InputError(f"{name} is larger than the limit of {most_mib} MiB; split it")
    return data.decode(json.detect_encoding(data), errors="replace")


def read_file(path: Path, most_mib: int) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), most_mib)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
