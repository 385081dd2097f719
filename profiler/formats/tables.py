"""Lists of problems as CSV files, whose columns are the named options of an operation."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Self

from ckprof.profiler.formats.arguments import operation_called
from ckprof.profiler.formats.base import Request, split_k_of
from ckprof.profiler.formats.named import problem_of
from ckprof.registry.errors import InputError
from ckprof.registry.model import Verbatim
from ckprof.registry.operation import Operation, operations
from ckprof.registry.reading import quoted, unknown

_DELIMITERS = ",;\t"
_OWN_COLUMNS = ("name", "op", "split_k")
_HEADER_WITHIN_LINES = 50
_FEWEST_KNOWN_COLUMNS = 2
_SAME_COLUMN = 0.8
# A data frame writes integers like this once their column has a gap. 4.000 may mean 4000.
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")


@dataclass(frozen=True)
class Table:
    """A text with a header row. Lines above that are a title, and `#` starts a comment line."""

    text: str
    delimiter: str
    header_line: int
    columns: tuple[str, ...]

    @classmethod
    def found_in(cls, text: str) -> Self | None:
        """None unless an early line names columns."""
        text = text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "")
        known = {*_OWN_COLUMNS}.union(*(each.problem.model_fields for each in operations()))
        lines = islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES)
        for number, line in enumerate(lines, start=1):
            for delimiter in _DELIMITERS:
                columns = _columns(line.split(delimiter))
                if len(known.intersection(columns)) >= _FEWEST_KNOWN_COLUMNS and not _is_comment(
                    line
                ):
                    return cls(text, delimiter, number, columns)
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row that holds a problem, with the line on which it starts."""
        lines = islice(io.StringIO(self.text, newline=""), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=False)
        number = self.header_line + 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                # Files that were joined repeat their header.
                if any(cells) and not self._is_remark(cells) and _columns(cells) != self.columns:
                    yield number, cells
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"line {number}: {error}") from None

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """A row that is commented out. `#1` is a name."""
        is_name = self.columns[0] == "name" and bool(re.match("#[0-9]", cells[0]))
        return _is_comment(cells[0]) and not is_name

    def unused_columns(self) -> list[str]:
        """Those that no operation has. One that looks like a misspelling is an error."""
        known = [*_OWN_COLUMNS, *(name for it in operations() for name in it.problem.model_fields)]
        for column in filter(None, self.columns):
            if self.columns.count(column) > 1:
                raise InputError(f"the column {quoted(column)} is there twice")
            if column not in known and get_close_matches(column, known, cutoff=_SAME_COLUMN):
                raise InputError(unknown("column", column, known))
        return [column for column in self.columns if column and column not in known]

    def request(self, cells: Sequence[str], op: str | None, unused: Sequence[str]) -> Request:
        """An empty cell leaves its field at the default, but every row must state its type."""
        named = max(index for index, column in enumerate(self.columns, start=1) if column)
        if any(cells[len(self.columns) :]) or len(cells) < named:
            raise InputError(f"has {len(cells)} cells, but the header has {named}")
        row = dict(zip(self.columns, cells, strict=False))
        label = " ".join(row.pop("name", "").split())
        given = {
            column: [match[1] if (match := _WHOLE_FLOAT.fullmatch(cell)) else cell]
            for column, cell in row.items()
            if column and cell and column not in unused
        }
        command = given.pop("op", [op or self._operation().name])[0].lower()
        operation = operation_called(command)
        split_k = split_k_of("split_k", given.pop("split_k", ["sweep"])[0].lower())
        defaults = {} if "dtype" in row else {"dtype": operation.example.dtype}
        given = {column: [_spelt(operation, column, cell)] for column, [cell] in given.items()}
        problem = problem_of(
            operation, {**defaults, **operation.presets.get(command, {})}, given, str
        )
        return Request(problem, command, split_k, label=label)

    def _operation(self) -> Operation:
        """The one whose sizes are the columns. A variant of it must know more of the others."""
        fitting = [each for each in operations() if _sizes(each) <= set(self.columns)]
        fitting.sort(key=lambda each: (-len(_sizes(each)), len(each.name)))
        if fitting:
            variants = [each for each in fitting if _sizes(each) == _sizes(fitting[0])]
            known = {it.name: len({*it.problem.model_fields} & {*self.columns}) for it in variants}
            fitting = [it for it in fitting if known.get(it.name) in (None, max(known.values()))]
        if fitting and all(
            fitting[0].name in each.name or _sizes(each) < _sizes(fitting[0]) for each in fitting
        ):
            return fitting[0]
        raise InputError(
            "the columns do not say which operation this is (a GEMM has m, n and k); "
            "name it before --from, or add a column op"
        )


def _sizes(operation: Operation) -> set[str]:
    fields = operation.problem.model_fields
    return {name for name, field in fields.items() if field.is_required()} - {"dtype"}


def _spelt(operation: Operation, column: str, cell: str) -> str:
    """Spreadsheets change the case of words. Only convolutions' layouts are in capitals."""
    if column not in operation.problem.model_fields:
        raise InputError(f"{operation.name} has no {column}")
    if Verbatim in operation.problem.model_fields[column].metadata:
        return cell
    usual = getattr(operation.example, column)
    return cell.upper() if str(usual).isupper() else cell.lower()


def _columns(cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        re.sub(r"[\s-]+", "_", cell.strip().strip("\"'").strip().lower()) for cell in cells
    )


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
