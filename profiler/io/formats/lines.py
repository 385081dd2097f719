"""Reads command lines and find-db keys from lists, scripts and logs, one to a line."""

import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, pairwise, takewhile

from ckprof.profiler.io.formats.arguments import operation_names, read_arguments
from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.io.formats.find_db import is_find_db, read_find_db
from ckprof.profiler.io.formats.listing import MOST_FAULTS, Entry, Listing
from ckprof.profiler.io.formats.miopen import DRIVERS, read_miopen
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

MOST_COMMAND_LENGTH = 20_000
MOST_PREAMBLE_LINES = 100_000
"""The most lines of other output that may come before the first line of a MIOpen log."""
_CACHED_COMMANDS = 2**16

_PROGRAM = re.compile(
    r"(MIOpenDriver|ckProfiler|ckprof-ck|ckprof\s+run|tile_example_\w+)(?:\.exe)?[\"']?(?:\s|$)"
)
_LOG_PREFIX = re.compile(r"MIOpen(?:\(\w+\)(?: +[0-9.]+)? *:|(?: +[0-9.]+)? *: +\w+ \[)")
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
_LOGGED_DIRECTION = re.compile(r" (?:-F|--forw) [0-9]")


def command_in(text: str) -> str:
    """Return the text from the name of a CK or MIOpen program on, or "" if it has none."""
    return text[program.start() :] if (program := _PROGRAM.search(text)) else ""


def without_colours(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def is_log_line(line: str) -> bool:
    prefix = _LOG_PREFIX.search(line)
    return prefix is not None and not _COMMENT.search(line, 0, prefix.start())


def line_entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """A line that holds no command is a fault, unless the text turns out to be a log."""
    read = lru_cache(_CACHED_COMMANDS)(lambda command: tuple(read_line(command, op)))
    strays: list[tuple[int, str]] = []
    others = 0
    for number, line, label, repeats in _commands(lines, listing):
        # A log's prefix may hold a time. Without it, repeated commands hit the cache of `read`.
        command = command_in(line)
        if not listing.is_log and _HOUSEKEEPING.fullmatch(line):
            listing.ignored["shell command"] += 1
        elif command and "[LogCmdFind" in line:
            listing.ignored["logged search"] += 1
        elif "[LogCmdConvolution]" in line and not _LOGGED_DIRECTION.search(line):
            # The driver's defaults would stand in for the missing flags. `-F` follows the geometry.
            listing.fault(number, "this logged command is cut off before -F")
        elif command:
            spelling = "" if listing.is_log else command
            yield Entry(number, partial(read, command), label, spelling, repeats)
        elif not listing.is_log and _is_bare_command(line, op):
            yield Entry(number, partial(read, line), label, line)
        else:
            others += 1
            if others <= MOST_FAULTS:
                strays.append((number, line))
            elif others > MOST_PREAMBLE_LINES and not listing.is_log:
                break
    if listing.is_log and others:
        listing.ignored["other log line"] += others
    for number, line in () if listing.is_log else strays:
        listing.fault(number, _not_a_command(line))


def _commands(lines: Iterable[str], listing: Listing) -> Iterator[tuple[int, str, str, int]]:
    """Yield each command's first line number, text, label and count. Continued lines join."""
    command, label, first = "", "", 0
    for number, whole in enumerate(chain(lines, [""]), start=1):
        line = without_colours(whole)
        repeats = int(tally[1]) if not command and (tally := _REPEATS.match(line)) else 1
        if is_log_line(line):
            listing.is_log = True
            yield number, line.strip(), "", repeats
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
            yield first, command.strip(), label, repeats
            command = label = ""


def _is_bare_command(line: str, op: str | None = None) -> bool:
    head = next(iter(line.split(maxsplit=1)), "")
    if head in DRIVERS or head in CK_OPERATIONS or head in operation_names() or is_find_db(line):
        return True
    return bool(op and _ARGUMENTS.match(line))


def _not_a_command(line: str) -> str:
    if name := _NAME.match(line):
        return unknown("operation", name[0], operation_names())
    return (
        f"{quoted(line)} is not a ckProfiler or MIOpenDriver command and does not start with an "
        "operation; put # before a comment"
    )


def read_line(line: str, op: str | None = None) -> Iterable[Request | NotBuiltError]:
    """With `op`, the line may leave the operation's name out."""
    if is_find_db(line):
        return [read_find_db(line)]
    if len(line) > MOST_COMMAND_LENGTH:
        raise InputError(f"longer than the limit of {MOST_COMMAND_LENGTH} characters")
    if program := _PROGRAM.search(line):
        name, words = program[1], _words(line[program.end() :])
    elif _is_bare_command(line, op):
        name, words = "", _words(line)
    else:
        raise InputError(_not_a_command(line))
    head = words[0] if words else ""
    if name == "MIOpenDriver" or (not name and head in DRIVERS):
        return read_miopen(words)
    if name.startswith("tile_example_"):
        if name not in operation_names():
            raise NotBuiltError(name)
        return [read_arguments(name, words)]
    if op and not name and not head[:1].isalpha():
        return [read_arguments(op, words)]
    return [read_arguments(head, words[1:])]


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
