"""Reads lists of problems. The first lines decide the format, and the rest is streamed."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ckprof.profiler.io.formats.hiptensor import read_hiptensor
from ckprof.profiler.io.formats.lines import command_in, is_log_line, line_entries
from ckprof.profiler.io.formats.listing import Entry, Listing
from ckprof.profiler.io.formats.tables import Table
from ckprof.profiler.io.formats.workloads import workload_entries
from ckprof.registry.catalog.families_yaml import MOST_MIB as MOST_YAML_MIB
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import MIB
from ckprof.registry.reading import file_lines, name_of_file, text_lines

_HEAD_LINES = 200
_HEAD_COLUMNS = 4096
_SUFFIXES = (".yaml", ".yml", ".json")
_HIPTENSOR = re.compile(r"(?m)^\W{0,9}Tensor Data Types\W{0,9}:")
_WORKLOAD_KEY = re.compile(r"(?im)^[^\w\n]{0,9}problems\W{0,9}:\s*[-\[#&]|\A\s*\{.*\"problems\"")
_YAML_LIST = re.compile(r"\s*(?:- +[^\s\d-]|-\s*\n|\[\s*[{\"])")


def read_source(path: str, op: str | None = None) -> Listing:
    """Read a file, or standard input for `-`."""
    return _gathered(file_lines(path), name_of_file(path), op)


def read_list(text: str, source: str, op: str | None = None) -> Listing:
    """With `op`, read only that operation's problems. Their lines may leave its name out."""
    return _gathered(text_lines(text), source, op)


def problems_in(text: str, listing: Listing) -> list[Problem]:
    """Return every problem in order, repeats included. `listing` records what was skipped."""
    entries = _entries(text_lines(text), None, listing)
    return [request.problem for _, request in listing.each(entries, None)]


def read_command(words: Sequence[str]) -> Listing | None:
    """Read words that start with a CK or MIOpen program's name. Return None for others."""
    if not command_in(words[0]):
        return None
    listing = Listing("the command line")
    listing.gather(line_entries([shlex.join(words)], None, listing), None)
    listing.faults = [fault.split(": ", 1)[1] for fault in listing.faults]
    listing.requests = [replace(request, line=None) for request in listing.requests]
    return listing


def _gathered(lines: Iterator[str], source: str, op: str | None) -> Listing:
    listing = Listing(source)
    listing.gather(_entries(lines, op, listing), op)
    return listing


def _entries(rest: Iterator[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    head = list(islice(rest, _HEAD_LINES))
    lines, source = chain(head, rest), listing.source
    starts = [line[:_HEAD_COLUMNS] for line in head]
    text = "".join(line for line in starts if not line.lstrip().startswith(("#", "---", "%YAML")))
    if any(map(is_log_line, starts)):
        listing.is_log = True
    elif _HIPTENSOR.search(text):
        return read_hiptensor(_whole(lines, source), source)
    elif _WORKLOAD_KEY.search(text) or _YAML_LIST.match(text) or source.endswith(_SUFFIXES):
        return workload_entries(_whole(lines, source), source, op)
    elif table := Table.found_in(starts):
        return table.entries(lines, op, listing)
    return line_entries(lines, op, listing)


def _whole(lines: Iterable[str], source: str) -> str:
    parts, room = [], MOST_YAML_MIB * MIB
    for line in lines:
        if (room := room - len(line)) < 0:
            raise InputError(
                f"{source} is larger than the limit of {MOST_YAML_MIB} MiB for YAML; split it, or "
                "write it as CSV"
            )
        parts.append(line)
    return "".join(parts)
