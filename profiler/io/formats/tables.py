"""Reads CSV files. The header decides which of the registered tables a file is."""

import csv
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, NoReturn, Self

from ckprof.profiler.io.formats.columns import heading, is_label_or_result, misspelt
from ckprof.profiler.io.formats.listing import OTHER_LOG_LINE, Entry, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head, Table, tables
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"
_MOST_HEADER_LENGTH = 4096
_MOST_NAMED = 12
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")
_MARKDOWN_RULE = re.compile(r"(?::?-{2,}:?)?")
# No header has a number as a column, and this test is far quicker than recognising one.
_WHOLE_CELL = re.compile(r"[,;\t|] *[0-9]+ *[,;\t|]")
# The benchmark programs of ROCm number their results, as in `[0]:transA,transB`.
_NUMBERED = re.compile(r"^\s*\[[0-9]+\]:")


@dataclass(frozen=True)
class _Header:
    table: Table
    delimiter: str
    columns: tuple[str, ...]
    source: str

    @classmethod
    def of(cls, line: str, source: str) -> Self | None:
        """Read a line as a header, or return None if no table recognises it."""
        line = _NUMBERED.sub("", line[:_MOST_HEADER_LENGTH])
        found = [
            cls(table, delimiter, columns, source)
            for delimiter in _DELIMITERS
            if delimiter in line and (line.startswith(f"#{delimiter}") or not _is_comment(line))
            for columns in [tuple(map(heading, next(_rows([line], delimiter))))]
            for table in tables()
            if table.recognises(columns, source)
        ]
        return max(found, key=lambda header: header.table.is_machine_written, default=None)

    @cached_property
    def width(self) -> int:
        return max(index for index, column in enumerate(self.columns, start=1) if column)

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(self.table.columns()).intersection(self.columns)

    def unused_columns(self, ignored: frozenset[str]) -> list[str]:
        """Return the labels and results. Any other column might change the problem."""
        columns = [column for column in self.columns if column and column not in ignored]
        if twice := [it for it in columns if it in self.known and columns.count(it) > 1]:
            raise InputError(f"the column {quoted(twice[0])} is there twice")
        unused = [column for column in dict.fromkeys(columns) if column not in self.known]
        if strange := [column for column in unused if not is_label_or_result(column)][:_MOST_NAMED]:
            named = ", ".join(map(self._with_hint, strange))
            options = " ".join(f"--ignore-column {shlex.quote(quoted(it)[1:-1])}" for it in strange)
            raise InputError(
                f"unknown column{'s' * (len(strange) > 1)} {named}, which might change the "
                f"problem; if not, give {options}"
            )
        return unused

    def _with_hint(self, column: str) -> str:
        close = misspelt(column, self.table.columns())
        return quoted(column) + (f" (did you mean {close}?)" if close else "")

    def entry(self, number: int, cells: Sequence[str], op: str | None, listing: Listing) -> Entry:
        is_machine_written = self.table.is_machine_written
        if flaw := self._flaw(cells):
            return Entry(number, partial(_refuse, flaw), is_machine_written=is_machine_written)
        row = {
            column: cell
            for column, cell in zip(self.columns, cells, strict=False)
            if column in self.known and column not in listing.ignored_columns
        }
        read = partial(self.table.read, row, op, self.source)
        key = self.columns, *row.values()
        return Entry(number, read, key, is_machine_written=is_machine_written)

    def _flaw(self, cells: Sequence[str]) -> str | None:
        taken_in = (line for cell in cells if "\n" in cell for line in cell.splitlines()[1:])
        if any(line.count(self.delimiter) >= self.width - 1 for line in taken_in):
            return "a quotation mark is not closed, and takes in the rows below"
        if any(cells[len(self.columns) :]) or len(cells) < self.width:
            return f"has {len(cells)} cells, but the header has {self.width}"
        return None


def _refuse(cause: str) -> NoReturn:
    raise InputError(cause)


def is_header(line: str, source: str) -> bool:
    return _Header.of(line, source) is not None


def _evidence(head: Head) -> Evidence:
    headers = (_Header.of(line, head.source) for line in head.lines)
    if not (header := next(filter(None, headers), None)):
        return Evidence.NONE
    return Evidence.SIGNATURE if header.table.is_machine_written else Evidence.COLUMNS


def _entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """Lines above the header are a title, and `#` starts a comment line."""
    rest = iter(lines)
    for number, line in enumerate(rest, start=1):
        if header := _Header.of(line, listing.source):
            if header.table.is_machine_written:
                yield from _output_entries(enumerate(chain([line], rest), number), op, listing)
            elif _check(header, number, listing):
                yield from _sheet_entries(header, number, rest, op, listing)
            return
        if line.strip(f"{_DELIMITERS} \n") and not _is_comment(line):
            listing.ignored["title line"] += 1


def _check(header: _Header, number: int, listing: Listing) -> bool:
    """Note the columns that are not read, and return whether the rows can be."""
    try:
        unused = header.unused_columns(listing.ignored_columns)
    except InputError as error:
        listing.fault(number, error)
        return False
    listing.remarks |= dict.fromkeys(f"ignored the column {quoted(column)}" for column in unused)
    return True


def _sheet_entries(
    header: _Header, start: int, lines: Iterator[str], op: str | None, listing: Listing
) -> Iterator[Entry]:
    """In a spreadsheet, a quoted cell may span lines. Concatenated files repeat their header."""
    reader, number = _rows(lines, header.delimiter), start + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if cells and _TOTAL.fullmatch(cells[0]):
                listing.ignored["totals row"] += 1
            elif not all(map(_MARKDOWN_RULE.fullmatch, cells)) and not _is_remark(header, cells):
                yield header.entry(number, cells, op, listing)
            number = start + reader.line_num + 1
    except csv.Error as error:
        listing.fault(number, error)


def _is_remark(header: _Header, cells: Sequence[str]) -> bool:
    """A cell such as `#1` is a name, not a comment."""
    first = cells[0]
    if _is_comment(first):
        return not (header.columns[0] == "name" and re.match("#[0-9]", first))
    return heading(first) == header.columns[0] and tuple(map(heading, cells)) == header.columns


def _output_entries(
    lines: Iterable[tuple[int, str]], op: str | None, listing: Listing
) -> Iterator[Entry]:
    """A tool prints other lines between its rows, and may print another header for each row."""
    readable: dict[_Header, bool] = {}
    header = None
    for number, line in lines:
        if not line.strip(f"{_DELIMITERS} \n") or _is_comment(line):
            continue
        found = None if _WHOLE_CELL.search(line) else _Header.of(line, listing.source)
        if found and found.table.is_machine_written:
            if (header := found) not in readable:
                readable[header] = _check(header, number, listing)
        elif not header or 2 * (line.count(header.delimiter) + 1) <= header.width:
            listing.ignored[OTHER_LOG_LINE.kind] += 1
        elif _TOTAL.fullmatch(line.partition(header.delimiter)[0].strip('" ')):
            listing.ignored["totals row"] += 1
        elif readable[header]:
            try:
                cells = [cell.strip() for cell in next(_rows([line], header.delimiter))]
            except csv.Error as error:
                listing.skip(number, error)
            else:
                yield header.entry(number, cells, op, listing)


def _rows(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not _SPREADSHEET_ERROR.match(line)


FORMAT = Format(_evidence, _entries)
