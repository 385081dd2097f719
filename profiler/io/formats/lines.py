"""Reads command lines and records from lists, scripts and logs, one to a line."""

import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain, pairwise, takewhile

from ckprof.profiler.io.formats.arguments import operation_names, read_arguments
from ckprof.profiler.io.formats.listing import MOST_FAULTS, OTHER_LOG_LINE, Entry, Found, Listing
from ckprof.profiler.io.formats.registration import (
    Evidence,
    Format,
    Head,
    Record,
    programs,
    records,
)
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

MOST_COMMAND_LENGTH = 20_000
MOST_PREAMBLE_LINES = 100_000
"""The most lines of other output that may come before the first line of a MIOpen log."""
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
    has_records = any(_record_in(without_colours(line)) for line in head.lines)
    return Evidence.SIGNATURE if has_records else Evidence.ANY_TEXT


def line_entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """A line that holds no command is a fault, unless the text turns out to hold output too."""
    read = lru_cache(_CACHED_COMMANDS)(lambda reader, text: tuple(reader(text)))
    read_command = partial(read_line, op=op)
    strays: list[tuple[int, str]] = []
    others, is_session = 0, False
    for number, line, label, repeats, record in _commands(lines):
        if record:
            listing.is_log |= record.is_log
            yield Entry(number, partial(read, record.read, line), line, label, "", repeats, True)
        elif not listing.is_log and _HOUSEKEEPING.fullmatch(line):
            listing.ignored["shell command"] += 1
        elif command := command_in(line):
            spelling = "" if listing.is_log else command
            reading = partial(read, read_command, command)
            yield Entry(number, reading, command, label, spelling, repeats)
        elif not listing.is_log and _is_bare_command(line, op):
            yield Entry(number, partial(read, read_command, line), line, label, line)
        else:
            others += 1
            is_session = is_session or _is_output(line)
            if others <= MOST_FAULTS:
                strays.append((number, line))
            elif others > MOST_PREAMBLE_LINES and not (listing.is_log or is_session):
                break
    if not (listing.is_log or is_session):
        for number, line in strays:
            listing.fault(number, _not_a_command(line))
    elif others:
        listing.ignored[OTHER_LOG_LINE.kind] += others


def _commands(lines: Iterable[str]) -> Iterator[tuple[int, str, str, int, Record | None]]:
    """Yield each command's first line number, text, label and count. Continued lines join."""
    command, label, first = "", "", 0
    for number, whole in enumerate(chain(lines, [""]), start=1):
        line = without_colours(whole)
        repeats = int(tally[1]) if not command and (tally := _REPEATS.match(line)) else 1
        if found := _record_in(line):
            record, text = found
            yield number, text, "" if record.is_log else label, repeats, record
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
            yield first, command.strip(), label, repeats, None
            command = label = ""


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
