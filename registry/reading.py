"""Reads what users write into models. Errors say what was found and what is needed."""

import bz2
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import IO, TypeAlias, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ckprof.registry.errors import InputError
from ckprof.registry.model import Model

Scalar: TypeAlias = str | int | bool
Built = TypeVar("Built", bound=Model)

# Sixteen digits in a row are a UID.
_INTEGER = re.compile(r"[+-]?[0-9]{1,15}")
_TRUTHS = {"true": True, "false": False}
_MOST_QUOTED = 60
# Text that is copied from a Markdown page comes with these.
_FENCE = re.compile(r"(?m)^```\w*(?=\r?$)")
_MIB = 2**20
MOST_STREAMED_MIB = 16 * 1024
"""The limit on the size of a file that is read line by line."""
MOST_UNPACKED_MIB = 1024
"""A compressed file does not state its size, so its limit is what unpacks within seconds."""
MOST_LINE_MIB = 16
_UNPACKERS: dict[str, Callable[[str], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
}


def scalar(word: str) -> Scalar:
    """The value that a word spells. Numbers are always decimal, so `0x4` stays a word."""
    return int(word) if _INTEGER.fullmatch(word) else _TRUTHS.get(word.lower(), word)


def real(given: object) -> object:
    """The real number that a word spells. Anything else is left for the model to reject."""
    try:
        return float(given) if isinstance(given, str) else given
    except ValueError:
        return given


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
    """Build a model from its fields. An error calls each field by its `label`."""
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
    return f"missing {', '.join(_path(fault, label) for fault in faults)}"


def _path(fault: ErrorDetails, label: Callable[[str], str]) -> str:
    first, *inner = map(str, fault["loc"])
    return ".".join((label(first), *inner))


def _explain(fault: ErrorDetails, model: type[Model], label: Callable[[str], str]) -> str:
    name = label(str(fault["loc"][0])) if fault["loc"] else ""
    if fault["type"] == "extra_forbidden" and len(fault["loc"]) > 1:
        return f"unknown key {quoted(_path(fault, label))}"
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


def read_file(path: Path, most_mib: int) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(most_mib * _MIB + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _require_size(path, len(data), most_mib)
    return _FENCE.sub("", data.decode(json.detect_encoding(data), errors="replace"))


def name_of_file(path: str) -> str:
    return "standard input" if path == "-" else path


def file_lines(path: str) -> Iterator[str]:
    """The lines of a file, or of standard input for `-`, in constant memory."""
    name = name_of_file(path)
    try:
        with _opened(path) as opened:
            stream = cast(io.BufferedReader, opened)
            encoding = json.detect_encoding(stream.peek(4)[:4])
            with io.TextIOWrapper(stream, encoding, errors="replace") as text:
                yield from _lines(text, name)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from None


@contextmanager
def _opened(path: str) -> Iterator[object]:
    if path == "-":
        yield sys.stdin.buffer
    elif unpacker := _UNPACKERS.get(Path(path).suffix.lower()):
        with unpacker(path) as unpacked:
            if unpacked.seek(MOST_UNPACKED_MIB * _MIB + 1) > MOST_UNPACKED_MIB * _MIB:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MOST_UNPACKED_MIB} MiB; unpack it"
                )
            unpacked.seek(0)
            yield unpacked
    else:
        with Path(path).open("rb") as plain:
            _require_size(path, Path(path).stat().st_size, MOST_STREAMED_MIB)
            yield plain


def text_lines(text: str) -> Iterator[str]:
    return _lines(io.StringIO(text, newline=None), "the text")


def _lines(text: IO[str], name: str) -> Iterator[str]:
    most, size = MOST_LINE_MIB * _MIB, 0
    for number, line in enumerate(iter(lambda: text.readline(most), ""), start=1):
        if len(line) == most:
            raise InputError(f"{name}, line {number}: longer than the limit of {MOST_LINE_MIB} MiB")
        _require_size(name, size := size + len(line), MOST_STREAMED_MIB)
        if line.startswith("```"):
            line = _FENCE.sub("", line)
        # Files that were joined with `cat` have a byte-order mark in the middle.
        yield line.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "")


def _require_size(name: object, size: int, most_mib: int) -> None:
    if size > most_mib * _MIB:
        raise InputError(f"{name} is larger than the limit of {most_mib} MiB; split it")
