"""Reads lists of problems. The first lines decide the format, and the rest is streamed."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ckprof.profiler.io.formats import lines, tables
from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.columns import heading
from ckprof.profiler.io.formats.lines import command_in, line_entries
from ckprof.profiler.io.formats.listing import Entry, Listing
from ckprof.profiler.io.formats.registration import HEAD_LINES, Evidence, Format, Head, formats
from ckprof.registry.core.problem import Problem
from ckprof.registry.reading import file_lines, name_of_file, text_lines

_HEAD_COLUMNS = 4096


def read_source(path: str, op: str | None = None, ignored_columns: Iterable[str] = ()) -> Listing:
    """Read a file, or standard input for `-`."""
    return _gathered(file_lines(path), listing_for(name_of_file(path), ignored_columns), op)


def read_list(text: str, source: str, op: str | None = None) -> Listing:
    """With `op`, read only that operation's problems. Their lines may leave its name out."""
    return _gathered(text_lines(text), Listing(source), op)


def listing_for(source: str, ignored_columns: Iterable[str]) -> Listing:
    return Listing(source, frozenset(map(heading, ignored_columns)))


def problems_in(text: str, listing: Listing) -> list[Problem]:
    """Return every problem in order, repeats included. `listing` records what was skipped."""
    entries = _entries(text_lines(text), None, listing)
    return [request.problem for entry, request in listing.each(entries, None) if entry.repeats]


def is_tools_file(first: Sequence[str], source: str) -> bool:
    """Whether these first lines hold words that only one tool writes."""
    head = _head(first, source)
    return _surest(head).evidence(head) >= Evidence.SIGNATURE


def requests_in(
    text: Iterator[str], op: str | None, listing: Listing
) -> Iterator[tuple[int, Request]]:
    """Yield the request of each different line with its number, so that each keeps its time."""
    entries = listing.distinct(_entries(text, op, listing))
    return ((entry.line, request) for entry, request in listing.each(entries, op))


def read_command(words: Sequence[str]) -> Listing | None:
    """Read words that start with a known program's name. Return None for others."""
    if not command_in(words[0]):
        return None
    listing = Listing("the command line")
    listing.gather(line_entries([shlex.join(words)], None, listing), None)
    listing.faults = [fault.split(": ", 1)[1] for fault in listing.faults]
    listing.requests = [replace(request, line=None) for request in listing.requests]
    return listing


def _gathered(text: Iterator[str], listing: Listing, op: str | None) -> Listing:
    listing.gather(_entries(text, op, listing), op)
    return listing


def _entries(rest: Iterator[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    first = list(islice(rest, HEAD_LINES))
    return _surest(_head(first, listing.source)).entries(chain(first, rest), op, listing)


def _head(first: Sequence[str], source: str) -> Head:
    return Head(source, [line[:_HEAD_COLUMNS] for line in first])


def _surest(head: Head) -> Format:
    return max((lines.FORMAT, tables.FORMAT, *formats()), key=lambda it: it.evidence(head))
