"""Reads CSV files. The header decides which of the registered tables a file is."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Self

from ckprof.profiler.io.formats.listing import OTHER_LOG_LINE, Entry, Found, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head, Table, tables
from ckprof.profiler.io.formats.rows import heading
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t"
_MOST_HEADER_LENGTH = 4096
_SAME_COLUMN = 0.8
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")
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
            if delimiter in line and not _is_comment(line)
            for columns in [tuple(map(heading, next(_rows([line], delimiter))))]
            for table in tables()
            if table.recognises(columns, source)
        ]
        return max(found, key=lambda header: header.table.is_machine_written, default=None)

    @property
    def width(self) -> int:
        return max(index for index, column in enumerate(self.columns, start=1) if column)

    def unused_columns(self, known: Collection[str]) -> list[str]:
        """Return the columns that the table lacks. One that looks misspelt is an error."""
        for column in filter(None, self.columns):
            if column in known and self.columns.count(column) > 1:
                raise InputError(f"the column {quoted(column)} is there twice")
            if column not in known and get_close_matches(column, known, cutoff=_SAME_COLUMN):
                raise InputError(unknown("column", column, known))
        return [column for column in dict.fromkeys(self.columns) if column and column not in known]

    def entry(self, number: int, cells: Sequence[str], op: str | None) -> Entry:
        read = partial(self._read, cells, op)
        key = self.columns, *cells
        return Entry(number, read, key, is_machine_written=self.table.is_machine_written)

    def _read(self, cells: Sequence[str], op: str | None) -> Iterable[Found]:
        taken_in = (line for cell in cells for line in cell.splitlines()[1:])
        if any(line.count(self.delimiter) >= self.width - 1 for line in taken_in):
            raise InputError("a quotation mark is not closed, and takes in the rows below")
        if any(cells[len(self.columns) :]) or len(cells) < self.width:
            raise InputError(f"has {len(cells)} cells, but the header has {self.width}")
        known, pairs = self.table.columns(), zip(self.columns, cells, strict=False)
        return self.table.read({key: cell for key, cell in pairs if key in known}, op, self.source)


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
        unused = header.unused_columns(header.table.columns())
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
            elif any(cells) and not _is_remark(header, cells):
                yield header.entry(number, cells, op)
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
        if (found := _Header.of(line, listing.source)) and found.table.is_machine_written:
            if (header := found) not in readable:
                readable[header] = _check(header, number, listing)
        elif not header or 2 * (line.count(header.delimiter) + 1) <= header.width:
            listing.ignored[OTHER_LOG_LINE.kind] += 1
        elif readable[header]:
            try:
                cells = [cell.strip() for cell in next(_rows([line], header.delimiter))]
            except csv.Error as error:
                listing.skip(number, error)
            else:
                yield header.entry(number, cells, op)


def _rows(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


FORMAT = Format(_evidence, _entries)
