"""Lists of problems as CSV files, whose columns are the named options of an operation."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Self

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.listing import Entry, Listing
from ckprof.profiler.io.formats.rows import heading, known_columns, request_of
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t"
_FEWEST_KNOWN_COLUMNS = 2
_SAME_COLUMN = 0.8
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")


@dataclass(frozen=True)
class Table:
    """The header of a table. Lines above it are a title, and `#` starts a comment line."""

    delimiter: str
    header_line: int
    columns: tuple[str, ...]

    @classmethod
    def found_in(cls, lines: Iterable[str]) -> Self | None:
        """Find the first line that names columns, or return None."""
        known = set(known_columns())
        for number, line in enumerate(lines, start=1):
            for delimiter in () if _is_comment(line) else _DELIMITERS:
                columns = tuple(map(heading, next(_rows([line], delimiter))))
                if len(known.intersection(columns)) >= _FEWEST_KNOWN_COLUMNS:
                    return cls(delimiter, number, columns)
        return None

    def entries(self, lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
        """`lines` are the whole file, including the title and the header."""
        try:
            unused = self._unused_columns()
        except InputError as error:
            listing.fault(self.header_line, error)
            return
        listing.remarks += [f"ignored the column {quoted(column)}" for column in unused]
        rest = iter(lines)
        for line in list(islice(rest, self.header_line))[:-1]:
            if line.strip(f"{self.delimiter} \n") and not _is_comment(line):
                listing.ignored["title line"] += 1
        reader = _rows(rest, self.delimiter)
        number = self.header_line + 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if cells and _TOTAL.fullmatch(cells[0]):
                    listing.ignored["totals row"] += 1
                elif self._holds_problem(cells):
                    yield Entry(number, partial(self._requests, cells, op))
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            listing.fault(number, error)

    def _holds_problem(self, cells: Sequence[str]) -> bool:
        """Concatenated files repeat their header. A cell such as `#1` is a name, not a comment."""
        if not any(cells) or tuple(map(heading, cells)) == self.columns:
            return False
        is_name = self.columns[0] == "name" and bool(re.match("#[0-9]", cells[0]))
        return is_name or not _is_comment(cells[0])

    def _unused_columns(self) -> list[str]:
        """Return the columns that no operation has. One that looks misspelt is an error."""
        known = known_columns()
        for column in filter(None, self.columns):
            if column in known and self.columns.count(column) > 1:
                raise InputError(f"the column {quoted(column)} is there twice")
            if column not in known and get_close_matches(column, known, cutoff=_SAME_COLUMN):
                raise InputError(unknown("column", column, known))
        return [column for column in dict.fromkeys(self.columns) if column and column not in known]

    def _requests(self, cells: Sequence[str], op: str | None) -> list[Request]:
        named = max(index for index, column in enumerate(self.columns, start=1) if column)
        taken_in = (line for cell in cells for line in cell.splitlines()[1:])
        if any(line.count(self.delimiter) >= named - 1 for line in taken_in):
            raise InputError("a quotation mark is not closed, and takes in the rows below")
        if any(cells[len(self.columns) :]) or len(cells) < named:
            raise InputError(f"has {len(cells)} cells, but the header has {named}")
        pairs = zip(self.columns, cells, strict=False)
        return [request_of({key: cell for key, cell in pairs if key in known_columns()}, op)]


def _rows(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
