"""What a module in `readers/` can register, and the functions that find all of it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from ckprof.profiler.io.formats.listing import Entry, Found, Listing
from ckprof.registry.core.discovery import discover

HEAD_LINES = 200
"""The number of lines from which a format is recognised."""
_READERS = "ckprof.profiler.io.formats.readers"


@dataclass(frozen=True)
class Program:
    """A program whose command lines are read: in lists, scripts and logs, and after `run`."""

    name: str
    """A regular expression without groups. A path, a prompt or variables may come before it."""
    read: Callable[[str, Sequence[str]], Iterable[Found]]
    """Takes the name as it was spelt, which is empty if it was left out, and the arguments."""
    first_words: Callable[[], Collection[str]] = tuple
    """Returns the first arguments that identify a command which leaves out the program's name."""
    output: re.Pattern[str] | None = None
    """Finds a line that only this program prints. A text with one is a pasted session, in which
    every line that is not a command is passed over."""
    echoes: bool = False
    """Whether its output starts with its own command line."""


@dataclass(frozen=True)
class Record:
    """A line that a tool writes into a log or a database, and that can be read on its own."""

    pattern: re.Pattern[str]
    """Searched for in each line. Its group `record` leaves out what varies between repeats."""
    read: Callable[[str], Iterable[Found]]
    """Takes that group. If it raises `InputError`, the line is skipped, and counted in a note."""
    is_log: bool = True
    """Whether the lines between the records are an application's output, even those that start
    with an operation's name."""


@dataclass(frozen=True)
class Table:
    """A kind of CSV file. Columns are named as `heading` spells them, in lower case."""

    recognises: Callable[[Collection[str], str], bool]
    """Whether a header with these columns, in a source of this name, is this table's."""
    columns: Callable[[], Collection[str]]
    """Returns the columns that `read` knows. Any other is an error, unless it is plainly a label
    or a result."""
    read: Callable[[Mapping[str, str], str | None, str], Iterable[Found]]
    """Takes the cells of the known columns, the operation that the user named, if any, and the
    source's name."""
    is_machine_written: bool = True
    """A tool's table may stand among other output, and its bad rows are skipped with a note. It
    is also preferred to the plain table, when both recognise a header."""


class Evidence(IntEnum):
    """How sure a format is of a text. The surest one reads it."""

    NONE = 0
    ANY_TEXT = 1
    COLUMNS = 2
    """Some line could be the header of a plain table."""
    SYNTAX = 3
    """The text has the format's syntax, or the file has its suffix."""
    SIGNATURE = 4
    """The text holds words that only one tool writes."""
    SESSION = 5
    """The text holds a tool's commands together with its results."""


class Head(NamedTuple):
    """The name of a source, and the starts of its first lines."""

    source: str
    lines: Sequence[str]

    @property
    def yaml(self) -> str:
        """The lines without YAML's comments and document markers."""
        markers = ("#", "---", "%YAML")
        return "".join(line for line in self.lines if not line.lstrip().startswith(markers))


@dataclass(frozen=True)
class Format:
    """A way to read a whole text. Programs and records share one, and so do tables."""

    evidence: Callable[[Head], Evidence]
    entries: Callable[[Iterable[str], str | None, Listing], Iterator[Entry]]
    """Takes all the lines, the operation that the user named, and the listing for its notes."""


def programs() -> Sequence[Program]:
    return discover(_READERS, "PROGRAMS")


def records() -> Sequence[Record]:
    return discover(_READERS, "RECORDS")


def tables() -> Sequence[Table]:
    return discover(_READERS, "TABLES")


def formats() -> Sequence[Format]:
    return discover(_READERS, "FORMATS")
