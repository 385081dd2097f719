"""hipblaslt-bench and rocblas-bench: their commands, their results, and their libraries' logs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.bench_arguments import (
    DEFAULT_SIZE,
    HIPBLASLT,
    KNOWN,
    RESULTS,
    ROCBLAS,
    Tool,
    arguments_of,
    request_of,
    timed_of,
)
from ckprof.profiler.io.formats.cells import Cells
from ckprof.profiler.io.formats.columns import heading
from ckprof.profiler.io.formats.documents import flow_mapping, whole_text
from ckprof.profiler.io.formats.lines import command_in, logical_lines, read_line, split_command
from ckprof.profiler.io.formats.listing import OTHER_LOG_LINE, Entry, Found, Ignored, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head, Program, Record, Table
from ckprof.registry.catalog.families_yaml import Block, Items, values_in
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

_TOOLS = {"hipblaslt-bench": HIPBLASLT, "rocblas-bench": ROCBLAS}
_OPTION = re.compile(r"--?(?!inf$|nan$)([a-zA-Z][\w-]*)(?:=(.*))?")
_FROM_FILE = {"yaml", "data"}
# The same words are not a log's if they are continued, or if they are the item of a workload.
_LOGGED_COMMAND = re.compile(
    r"""^(?=.*-bench )(?!.*\bcommand["']? *:)[^#]*?"""
    r"(?P<record>(?:hipblaslt-bench +--api_method |(?<=\./)rocblas-bench -f \w+ -)[^#\\]*+)(?!\\)"
)
_FUNCTION = r"""(?:rocblas_function["']? *:|\bfunction["']? *: *["']?matmul)"""
_LOGGED_MAPPING = re.compile(rf"^[^{{#]*+(?<!BLAS_PARAMS: - )(?P<record>\{{(?=.*{_FUNCTION}).*)")
_BLOCK_ITEM = re.compile(rf"(?m)^[- ] +{_FUNCTION}")
_OUTPUT = re.compile(r"(?:hipBLASLt|rocBLAS) version:|Query device success|-bench INFO: ")
_HEADER = re.compile(r"(?i)(?:\[[0-9]+\]:)?((?:\w+,)*transA,transB,.*)")
_DEVICE = re.compile(r"Device ID \d+ : .*\b(gfx\w+)")


def _options(words: Sequence[str]) -> dict[str, str]:
    """The values of a repeated option are joined by spaces, and a switch has the value 1."""
    given: dict[str, list[str]] = {}
    values = None
    for word in words:
        if option := _OPTION.fullmatch(word):
            values = given.setdefault(option[1], [])
            values += filter(None, [option[2]])
        elif values is None:
            raise InputError(f"expected an option, found {quoted(word)}")
        else:
            values.append(word)
    return {name: " ".join(values) or "1" for name, values in given.items()}


def _read_command(program: str, words: Sequence[str]) -> list[Found]:
    options = _options(words)
    if options.keys() & _FROM_FILE:
        return [Ignored(f"{program} command whose problems are in another file")]
    # The program's defaults would stand in for what is missing. A log writes the types last.
    if options.keys() >= {"api_method", "ldd"} and not options.keys() & {
        "d_type",
        "precision",
        "r",
    }:
        raise InputError("this logged command is cut off before its types")
    return [request_of(_TOOLS[program], arguments_of(options))]


def _read_mapping(mapping: Mapping[str, object]) -> list[Request]:
    if lists := [key for key, value in mapping.items() if not isinstance(value, str)]:
        raise InputError(f"{quoted(lists[0])} must have one value; write an item for each problem")
    tool = ROCBLAS if "rocblas_function" in mapping else HIPBLASLT
    arguments = arguments_of({key: str(value) for key, value in mapping.items()})
    return [request_of(tool, arguments, has_run="call_count" in arguments)]


def _block_evidence(head: Head) -> Evidence:
    return Evidence.SIGNATURE if _BLOCK_ITEM.search(head.yaml) else Evidence.NONE


def _block_entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """Read a file for the programs' `--yaml` whose items span several lines."""
    source = listing.source
    for line, items in values_in(whole_text(lines, source), Path(source), read_word=str):
        if not isinstance(items, Items) or not all(isinstance(item, Block) for item in items):
            raise InputError(
                f"{source}, line {line}: expected a list with one mapping for each call"
            )
        for number, item in zip(items.lines, items, strict=True):
            yield Entry(number, partial(_read_mapping, item))


def _is_result_table(columns: Collection[str], source: str) -> bool:
    given = set(columns)
    is_theirs = given & {"hipblaslt_gflops", "rocblas_gflops", "a_type", "compute_type"}
    return given >= {"transa", "transb", *"mnk"} and bool(is_theirs or given >= {"lda", "alpha"})


def _tool_of(row: Mapping[str, str]) -> Tool:
    return HIPBLASLT if row.keys() & {"hipblaslt_gflops", "grouped_gemm"} else ROCBLAS


def _read_row(row: Mapping[str, str], op: str | None = None, source: str = "") -> list[Request]:
    tool, arguments, notes = _tool_of(row), arguments_of(row), tuple[str, ...]()
    if empty := [name for name in ("transa", "transb") if not arguments.get(name)]:
        raise InputError(f"{empty[0]} is missing")
    if not (arguments.get("a_type") or arguments.get("precision")):
        if not arguments.get("d_type"):
            raise InputError(
                "the table names no type; keep the command above it, run rocblas-bench with "
                "--log_datatype, or add a column precision"
            )
        arguments["precision"] = arguments["d_type"]
        notes = ("the table names only the result's type, which is taken for A and B too",)
    arguments.setdefault("precision", arguments.get("a_type", ""))
    request = request_of(tool, arguments, has_run=True)
    return [replace(request, notes=request.notes + notes, timed=timed_of(tool, arguments))]


def _session_evidence(head: Head) -> Evidence:
    """Without a command, a device or a second solution, the results are an ordinary table."""
    has_more = any(
        command_in(line) or _DEVICE.search(line) or line.startswith(("[1]:", "Winner:"))
        for line in head.lines
    )
    has_header = any(_HEADER.match(line.strip()) for line in head.lines)
    return Evidence.SESSION if has_more and has_header else Evidence.NONE


def _session_entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """Results add their times to the call above them, and do not count as further calls."""
    command, label, arch, options = "", "", "", None
    columns: Sequence[str] = ()
    previous: Sequence[str] = ()
    for line in logical_lines(lines):
        if found := command_in(line.text):
            command, label, options, previous = found, line.label, _options_of(found), ()
            yield Entry(line.number, partial(read_line, command, op), command, label)
        elif header := _HEADER.match(line.text):
            columns = list(map(heading, header[1].split(",")))
        elif columns and line.text.count(",") == len(columns) - 1:
            cells = map(str.strip, line.text.split(","))
            row = {"gcnarchname": arch, **dict(zip(columns, cells, strict=True))}
            call = [cell for column, cell in row.items() if column not in RESULTS]
            if options is not None and _has_sizes(options, row):
                read, repeats = partial(_read_result, command, options, row), 0
            else:
                read, repeats = partial(_read_row, row), int(call != previous)
            previous, key = call, (command, *row.items())
            yield Entry(line.number, read, key, label, repeats=repeats, is_machine_written=True)
        else:
            arch = device[1] if (device := _DEVICE.search(line.text)) else arch
            listing.ignored[OTHER_LOG_LINE.kind] += 1


def _options_of(command: str) -> Cells | None:
    """Return None for a command that gives no problem. Its own entry reports the cause."""
    with suppress(InputError):
        program, words = split_command(command)
        return arguments_of(_options(words)) if program in _TOOLS else None
    return None


def _has_sizes(options: Cells, row: Mapping[str, str]) -> bool:
    """The row of a grouped GEMM shows the first group."""
    return all(options.word(name, str(DEFAULT_SIZE)).split()[0] == row.get(name) for name in "mnk")


def _read_result(command: str, options: Cells, row: Mapping[str, str]) -> list[Request]:
    timed = timed_of(_tool_of(row), Cells(options | arguments_of(row)))
    return [replace(it, timed=timed) for it in read_line(command) if isinstance(it, Request)]


PROGRAMS = [Program("|".join(_TOOLS), _read_command, output=_OUTPUT)]
RECORDS = [
    Record(_LOGGED_COMMAND, lambda text: _read_command(*split_command(text))),
    Record(_LOGGED_MAPPING, lambda text: _read_mapping(flow_mapping(text))),
]
TABLES = [Table(_is_result_table, lambda: KNOWN, _read_row)]
FORMATS = [Format(_block_evidence, _block_entries), Format(_session_evidence, _session_entries)]
