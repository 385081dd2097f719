"""Lists of problems: command lines, one to a line, as scripts and logs hold them, or tables."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from ckprof.profiler.formats.arguments import operation_called, operation_names, read_arguments
from ckprof.profiler.formats.base import NotBuiltError, Request
from ckprof.profiler.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.formats.hiptensor import read_hiptensor
from ckprof.profiler.formats.miopen import DRIVERS, read_miopen
from ckprof.profiler.formats.tables import Table
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.reading import counted, quoted, read_file, read_stream

MOST_MIB = 64
MOST_LINE_LENGTH = 20_000
_MOST_FAULTS = 20

_NEWLINE = re.compile(r"\r\n?|\n")
# MIOpenDriver's `-#` is a flag, so a comment starts only at the start of a word.
_COMMENT = re.compile(r"(?:^|\s)#")
_PROGRAM = re.compile(r"\b(MIOpenDriver|ckProfiler|ckprof-ck|ckprof\s+run)(?:\.exe)?[\"']?(?:\s|$)")
# Each of these programs has the name of its operation.
_EXAMPLE = re.compile(r"\b(tile_example_\w+)(?:\.exe)?[\"']?(?=\s|$)")
_LOG_PREFIX = re.compile(r"\bMIOpen(?:\(\w+\))?(?: +[0-9.]+)? *:")
_SHELL_OPERATOR = re.compile(r"[0-9]?[<>|&]")
_NAME = re.compile(r"[a-z]+_\w+")
_HIPTENSOR_KEY = re.compile(r"(?:^|[\r\n])\W{0,9}Tensor Data Types\W{0,9}:")
_SEARCH = "[LogCmdFind"

_Entry = tuple[int, str, Callable[[], Iterable[Request | NotBuiltError]]]
"""A line's number, its label, and what reads it."""


@dataclass
class Listing:
    """What a text holds. A bad line does not keep the others from being read."""

    source: str
    requests: list[Request] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """Problems by what ckprof would need for them."""
    ignored: Counter[str] = field(default_factory=Counter)
    """Lines that ask for no work, by their kind."""
    unused_columns: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        lacking = ", ".join(f"{what} ({count})" for what, count in self.lacking.most_common())
        skipped = f"skipped {counted(self.lacking.total(), 'problem')}, not built yet: {lacking}"
        ignored = [f"ignored {counted(count, kind)}" for kind, count in self.ignored.items()]
        ignored += [f"ignored the column {quoted(column)}" for column in self.unused_columns]
        return [skipped] * bool(lacking) + ignored

    @property
    def emptiness(self) -> CkprofError:
        """The error for a text that leaves nothing to run."""
        if self.lacking:
            return UnsupportedError(f"nothing in {self.source} can be run: {self.notes[0]}")
        return InputError("; ".join([f"{self.source} holds no problem", *self.notes]))


def read_source(path: str, op: str | None = None) -> Listing:
    """A file, or standard input for `-`."""
    if path == "-":
        source = "standard input"
        return read_list(read_stream(sys.stdin.buffer, source, MOST_MIB), source, op)
    return read_list(read_file(Path(path), MOST_MIB), path, op)


def read_command(words: Sequence[str]) -> Listing | None:
    """Words that start with the name of one of CK's or MIOpen's programs; otherwise None."""
    if not (_PROGRAM.search(words[0]) or _EXAMPLE.search(words[0])):
        return None
    listing = read_list(shlex.join(words), "the command line")
    listing.faults = [fault.split(": ", 1)[1] for fault in listing.faults]
    listing.requests = [replace(request, line=None) for request in listing.requests]
    return listing


def read_list(text: str, source: str, op: str | None = None) -> Listing:
    """With `op`, only that operation's problems, whose lines may leave its name out."""
    wanted = None if op is None else operation_called(op).name
    listing = Listing(source)
    table = Table.found_in(text)
    entries = _rows(table, op, listing) if table else _lines(text, op, listing)
    if _HIPTENSOR_KEY.search(text):
        entries = ((line, "", read) for line, read in read_hiptensor(text, source))
    for number, label, read in entries:
        try:
            items = list(read())
        except NotBuiltError as lacking:
            items = [lacking]
        except InputError as error:
            listing.faults.append(f"{source}, line {number}: {error}")
            if len(listing.faults) == _MOST_FAULTS:
                message = f"gave up on {source} after {_MOST_FAULTS} bad lines"
                raise InputError("\n".join([*listing.faults[:3], message])) from None
            continue
        for item in items:
            if isinstance(item, NotBuiltError):
                listing.lacking[item.what] += 1
            elif wanted in (None, item.problem.op) or item.command == op:
                listing.requests.append(
                    replace(item, line=number, label=item.label if table else label)
                )
            else:
                listing.ignored[f"{item.problem.op} problem"] += 1
    return listing


def _lines(text: str, op: str | None, listing: Listing) -> Iterator[_Entry]:
    is_log = bool(_LOG_PREFIX.search(text))
    for number, line, label in _commands(text):
        if is_log and not _PROGRAM.search(line):
            listing.ignored["other log line"] += 1
        elif _SEARCH in line:
            listing.ignored["logged search"] += 1
        else:
            yield number, label, partial(_read_line, line, op)


def _rows(table: Table, op: str | None, listing: Listing) -> Iterator[_Entry]:
    def read(cells: list[str]) -> list[Request]:
        return [table.request(cells, op, unused)]

    try:
        unused = table.unused_columns()
        listing.unused_columns += unused
        yield from ((number, "", partial(read, cells)) for number, cells in table.rows())
    except InputError as error:
        listing.faults.append(f"{listing.source}: {error}")


def _commands(text: str) -> Iterator[tuple[int, str, str]]:
    """Each command with its continued lines joined, its first line's number, and its label."""
    parts: list[str] = []
    label, first = "", 0
    # Files that were joined with `cat` have a byte-order mark in the middle.
    lines = _NEWLINE.split(text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", ""))
    for number, line in enumerate([*lines, ""], start=1):
        code, *comment = _COMMENT.split(line, maxsplit=1)
        code = code.strip()
        if not parts:
            first = number
            if not code:
                is_label = comment and not (
                    _PROGRAM.search(comment[0]) or _EXAMPLE.search(comment[0])
                )
                label = comment[0].strip("# \t") if is_label else ""
                continue
        parts.append(code.removesuffix("\\"))
        if not code.endswith("\\"):
            yield first, " ".join(parts), label
            parts, label = [], ""


def _read_line(line: str, op: str | None) -> Iterator[Request | NotBuiltError]:
    if len(line) > MOST_LINE_LENGTH:
        raise InputError(f"longer than the limit of {MOST_LINE_LENGTH} characters")
    program = _PROGRAM.search(line)
    if not program and (example := _EXAMPLE.search(line)):
        line = example[1] + line[example.end() :]
    words = _words(line[program.end() :] if program else line)
    head = words[0] if words else ""
    if program[1] == "MIOpenDriver" if program else head in DRIVERS:
        yield from read_miopen(words)
    elif program or head in CK_OPERATIONS or head in operation_names() or _NAME.fullmatch(head):
        yield read_arguments(head, words[1:])
    elif op is not None and re.match(r"[-0-9]", head):
        yield read_arguments(op, words)
    else:
        raise InputError(
            f"{quoted(line)} is not a ckProfiler or MIOpenDriver command and does not start with "
            "an operation; put # before a comment"
        )


def _words(command: str) -> list[str]:
    """The arguments, without the redirections and pipes that may follow them."""
    try:
        words = shlex.split(" ".join(command.split()).removesuffix(";"))
    except ValueError as error:
        raise InputError(str(error).lower()) from None
    if any(map(_PROGRAM.search, words)) or any(map(_EXAMPLE.search, words[1:])):
        raise InputError("two commands share this line; give each its own")
    return list(takewhile(lambda word: not _SHELL_OPERATOR.match(word), words))
