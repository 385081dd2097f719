"""Reads command lines and records from lists, scripts and logs, one to a line."""

import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from ckprof.profiler.io.formats.arguments import operation_names, read_arguments
from ckprof.profiler.io.formats.listing import MOST_FAULTS, OTHER_LOG_LINE, Entry, Found, Listing
from ckprof.profiler.io.formats.registration import (
    HEAD_LINES,
    Evidence,
    Format,
    Head,
    Record,
    programs,
    records,
)
from ckprof.profiler.io.formats.tables import is_header
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

MOST_COMMAND_LENGTH = 20_000
MOST_PREAMBLE_LINES = 100_000
"""The most lines of other output that may come before the first line of a log."""
_CACHED_COMMANDS = 2**16

# `uniq -c` pads its count to seven columns, unlike a rank or a process's number.
_REPEATS = re.compile(r" (?=[ 0-9]{6} ) *([1-9][0-9]*) (?![ 0-9])")
# MIOpenDriver's `-#` is a flag, so a comment starts only at the start of a word.
_COMMENT = re.compile(r"(?:^|\s)#")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SHELL_OPERATOR = re.compile(r"[0-9]?[<>]|[|&;]")
_SHELL_SYNTAX = re.compile(r"[\"'\\<>|&;]")
_HOUSEKEEPING = re.compile(r"(?:set|export|unset|cd|echo|source|sleep|wait|mkdir)\b[^;&|]*|\w+=\S*")
_NAME = re.compile(r"[a-z]+_\w+(?=\s|$)")
_ARGUMENTS = re.compile(r"--?[a-zA-Z]|-?[0-9]+\s+-?[0-9]+\s")


@cache
def _program_names() -> re.Pattern[str]:
    names = "|".join(program.name for program in programs())
    return re.compile(rf"({names})(?:\.exe)?[\"']?(?:\s|$)")


def command_in(text: str) -> str:
    """Return the text from the name of a known program on, or "" if it has none."""
    return text[found.start() :] if (found := _program_names().search(text)) else ""


def without_colours(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def _record_in(line: str) -> tuple[Record, str] | None:
    for record in records():
        if (found := record.pattern.search(line)) and not _COMMENT.search(line, 0, found.start()):
            return record, found["record"].strip()
    return None


def _is_output(line: str) -> bool:
    return any(program.output and program.output.search(line) for program in programs())


def _evidence(head: Head) -> Evidence:
    lines = list(map(without_colours, head.lines))
    if any(map(_record_in, lines)):
        return Evidence.SIGNATURE
    # A line of a program's output may pass for the header of a plain table.
    return Evidence.SYNTAX if any(map(_is_output, lines)) else Evidence.ANY_TEXT


class Line(NamedTuple):
    """A command with its continuations joined and its comment removed, or a record."""

    number: int
    text: str
    label: str
    repeats: int
    record: Record | None = None


class _Strays:
    """The lines that hold no command. They are faults, unless they turn out to be output."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._count = 0
        self._first: list[Line] = []
        self._late_header = 0
        self._is_session = False

    def add(self, line: Line) -> None:
        self._count += 1
        if self._listing.is_log or self._is_session:
            return
        self._is_session = _is_output(line.text)
        if self._count <= MOST_FAULTS:
            self._first.append(line)
        is_first_late = line.number > HEAD_LINES and not self._late_header
        if is_first_late and is_header(line.text, self._listing.source):
            self._late_header = line.number
        if self._count > MOST_PREAMBLE_LINES:
            self._refuse_late_header()
            raise InputError(
                f"{self._listing.source} has more than the limit of {MOST_PREAMBLE_LINES:,} other "
                "lines before the first line of a log; remove them"
            )

    def report(self, *, is_database: bool) -> None:
        if not (self._listing.is_log or self._is_session or is_database):
            self._refuse_late_header()
            for line in self._first:
                self._listing.fault(line.number, _not_a_command(line.text))
        elif self._count:
            self._listing.ignored[OTHER_LOG_LINE.kind] += self._count

    def _refuse_late_header(self) -> None:
        if self._late_header:
            raise InputError(
                f"{self._listing.source}, line {self._late_header}: more than the limit of "
                f"{HEAD_LINES - 1} lines come before this table's header; remove them"
            )


def line_entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    read = lru_cache(_CACHED_COMMANDS)(lambda reader, text: tuple(reader(text)))
    read_command = partial(read_line, op=op)
    strays, has_records, has_commands = _Strays(listing), False, False
    for line in _without_echoes(logical_lines(lines)):
        number, text, label, repeats, record = line
        if record:
            has_records = True
            listing.is_log |= record.is_log
            reading = partial(read, record.read, text)
            yield Entry(number, reading, text, label, repeats=repeats, is_machine_written=True)
        elif not listing.is_log and _HOUSEKEEPING.fullmatch(text):
            listing.ignored["shell command"] += 1
        elif command := command_in(text) or _bare_command(text, op, listing):
            has_commands = True
            spelling = "" if listing.is_log else command
            reading = partial(read, read_command, command)
            yield Entry(number, reading, command, label, spelling, repeats)
        else:
            strays.add(line)
    strays.report(is_database=has_records and not has_commands)


def logical_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Leave out blank lines and comments. A comment just above a command is its label."""
    command, label, first = "", "", 0
    for number, whole in enumerate(chain(lines, [""]), start=1):
        line = without_colours(whole)
        repeats = int(tally[1]) if not command and (tally := _REPEATS.match(line)) else 1
        if found := _record_in(line):
            record, text = found
            yield Line(number, text, "" if record.is_log else label, repeats, record)
            command = label = ""
            continue
        code, *comment = _COMMENT.split(line, maxsplit=1) if "#" in line else [line]
        code = code.strip()
        if not command:
            first = number
            if not code:
                is_label = comment and not (command_in(line) or line.startswith("#!"))
                label = comment[0].strip("# \t\n") if is_label else ""
                continue
        command += code.removesuffix("\\") + " "
        if not code.endswith("\\") or len(command) > MOST_COMMAND_LENGTH:
            yield Line(first, command.strip(), label, repeats)
            command = label = ""


def _without_echoes(lines: Iterable[Line]) -> Iterator[Line]:
    """An echo repeats the command above it, and is followed by output instead of a command."""
    previous, echo = "", None
    for line in lines:
        if echo and not line.record and (command_in(line.text) or _HOUSEKEEPING.match(line.text)):
            yield echo
        echo = line if not line.record and _repeats(line.text, previous) else None
        if not echo:
            yield line
        previous = "" if line.record else line.text
    if echo:
        yield echo


def _repeats(line: str, previous: str) -> bool:
    """The echo has the program's bare name, and lacks the redirections that were typed."""
    if not (found := _program_names().match(line)):
        return False
    words, typed = line.split()[1:], command_in(previous).split()[1:]
    rest = " ".join(typed[len(words) :])
    if not words or typed[: len(words)] != words or (rest and not _SHELL_OPERATOR.match(rest)):
        return False
    return any(it.echoes and re.fullmatch(it.name, found[1]) for it in programs())


def _bare_command(line: str, op: str | None, listing: Listing) -> str:
    return line if not listing.is_log and _is_bare_command(line, op) else ""


def _is_bare_command(line: str, op: str | None = None) -> bool:
    head = next(iter(line.split(maxsplit=1)), "")
    if any(head in program.first_words() for program in programs()):
        return True
    return bool(op and _ARGUMENTS.match(line))


def _not_a_command(line: str) -> str:
    if name := _NAME.match(line):
        return unknown("operation", name[0], operation_names())
    return (
        f"{quoted(line)} is not a command of a known program and does not start with an "
        "operation; put # before a comment"
    )


def read_line(line: str, op: str | None = None) -> Iterable[Found]:
    """With `op`, the line may leave the operation's name out."""
    if found := _record_in(line):
        return found[0].read(found[1])
    name, words = split_command(line)
    head = words[0] if words else ""
    for program in programs():
        if re.fullmatch(program.name, name) if name else head in program.first_words():
            return program.read(name, words)
    if op and _ARGUMENTS.match(line):
        return [read_arguments(op, words)]
    raise InputError(_not_a_command(line))


def split_command(line: str) -> tuple[str, list[str]]:
    """Return the program's name, which is empty if the line has none, and the arguments."""
    if len(line) > MOST_COMMAND_LENGTH:
        raise InputError(f"longer than the limit of {MOST_COMMAND_LENGTH} characters")
    found = _program_names().search(line)
    return (found[1], _words(line[found.end() :])) if found else ("", _words(line))


def _words(arguments: str) -> list[str]:
    """Split arguments as a shell would, and drop the redirections and pipes that follow."""
    words, rest = arguments.split(), []
    if _SHELL_SYNTAX.search(arguments):
        lexer = shlex.shlex(" ".join(words), posix=True, punctuation_chars="|&;")
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            every = list(lexer)
        except ValueError as error:
            raise InputError(str(error).lower()) from None
        words = list(takewhile(lambda word: not _SHELL_OPERATOR.match(word), every))
        rest = every[len(words) :]
    follows = any(a in (";", "&", "&&", "||") and _is_bare_command(b) for a, b in pairwise(rest))
    # The first word may be an operation that has its example program's name.
    if follows or command_in(arguments.lstrip().removeprefix("tile_example_")):
        raise InputError("two commands share this line; give each its own")
    return words


FORMAT = Format(_evidence, line_entries)
