"""Reads a row of a table or an item of a workload. Its keys are named options."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache

from ckprof.profiler.io.formats.arguments import operation_called
from ckprof.profiler.io.formats.base import Request, integer, split_k_of
from ckprof.profiler.io.formats.columns import USUAL_NAMES, usual_field
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.named import problem_of
from ckprof.profiler.io.formats.usual_forms import FORM_COLUMNS, implied_field, rewrite, type_name
from ckprof.registry.catalog.operations import operations, per_table
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError
from ckprof.registry.model import Verbatim
from ckprof.registry.reading import quoted

_OWN_COLUMNS = ("name", "op", "count", "split_k")
_TYPE_COLUMNS = {"dtype", *(name for name, fields in USUAL_NAMES.items() if fields == ["dtype"])}
# A data frame writes integers like this once their column has a gap. 4.000 may mean 4000.
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")
_THOUSANDS = re.compile(r"(?![0-9]+\.000$)[1-9][0-9]{0,2}([,.' ])[0-9]{3}(?:\1[0-9]{3})*")
_DECIMAL_COMMA = re.compile(r"-?(?:0,[0-9]+|[0-9]+,[0-9]{1,2})")


@per_table
def known_columns() -> Collection[str]:
    fields = (name for it in operations() for name in (*it.problem.model_fields, *it.columns))
    return dict.fromkeys((*_OWN_COLUMNS, *fields, *USUAL_NAMES, *FORM_COLUMNS)).keys()


def label_of(row: Mapping[str, str]) -> str:
    return " ".join(unicodedata.normalize("NFC", row.get("name", "")).split())


def count_of(row: Mapping[str, str]) -> int:
    if (count := integer("count", whole_number(row.get("count") or "1"))) < 1:
        raise InputError(f"count is {count}, but must be at least 1")
    return count


def request_of(row: Mapping[str, str], op: str | None) -> Request:
    """An empty cell leaves its field at the default, but a row with a `dtype` must fill it."""
    types = [type_name(cell) for column, cell in row.items() if column in _TYPE_COLUMNS]
    if type_name(row.get("b_type", "")) in ("", *types):
        # Only a B of another type than A makes this a scaled_gemm.
        row = {column: cell for column, cell in row.items() if column != "b_type"}
    own = _own_cells(row)
    command = (own.get("op") or op or _operation_with(frozenset(row)).name).lower()
    operation = operation_called(command)
    cells, headings, notes = _cells_by_field(operation, row)
    values = {} if types else {"dtype": operation.example.dtype}
    problem = problem_of(
        operation,
        {**values, **operation.presets.get(command, {})},
        {name: [cell] for name, cell in cells.items()},
        lambda name: headings.get(name, name),
    )
    if command in commands():
        commands()[command].check_problem(problem)
    split_k = split_k_of("split_k", whole_number(own.get("split_k") or "sweep").lower())
    return Request(problem, command, split_k, label=label_of(own), count=count_of(own), notes=notes)


def _own_cells(row: Mapping[str, str]) -> dict[str, str]:
    """Return the cells that describe the request, and not its problem."""
    own: dict[str, str] = {}
    for column, cell in row.items():
        if cell and (name := _own_name(column)) and own.setdefault(name, cell) != cell:
            raise InputError(f"{column} gives {name}, which another column gives too")
    return own


def _own_name(column: str) -> str | None:
    return column if column in _OWN_COLUMNS else usual_field(column, _OWN_COLUMNS)


def _cells_by_field(
    operation: Operation, row: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str], tuple[str, ...]]:
    """Return each field's cell, the heading of its column, and notes on how they were read."""
    fields = operation.problem.model_fields
    cells: dict[str, str] = {}
    headings: dict[str, str] = {}
    forms: dict[str, str] = {}
    for column, cell in row.items():
        if not cell or _own_name(column):
            continue
        if name := _field_of(operation, column):
            value = _spelt(operation, name, cell)
            if cells.setdefault(name, value) != value:
                raise InputError(f"{name} is given again, with another value, as {column}")
            headings.setdefault(name, column)
        elif implied_field(column, fields):
            forms[column] = whole_number(cell)
        else:
            raise InputError(
                f"{operation.name} has no {column}; if that does not change the problem, remove it "
                f"or give --ignore-column {column}"
            )
    notes = rewrite(forms, cells) if forms else ()
    # BLAS has other names for these, and means the distance between matrices by them.
    if notes and (strides := sorted({"stride_a", "stride_b", "stride_c"} & row.keys())):
        raise InputError(f"{strides[0]} is ambiguous beside transA; give lda, ldb and ldc instead")
    return cells, headings, notes


def _field_of(operation: Operation, column: str) -> str | None:
    fields, name = operation.problem.model_fields, operation.columns.get(column, column)
    return name if name in fields else usual_field(column, fields)


@lru_cache(maxsize=64)
def _operation_with(columns: frozenset[str]) -> Operation:
    """Infer the operation that requires the most of these columns, then knows the most."""

    def fit(operation: Operation) -> tuple[int, int]:
        fields = operation.problem.model_fields
        given = {_field_of(operation, it) or implied_field(it, fields) for it in columns}
        sizes = {name for name, field in fields.items() if field.is_required()} - {"dtype"}
        return (len(sizes), len(given & fields.keys())) if sizes <= given else (0, 0)

    best = max(map(fit, operations()))
    fitting = [each for each in operations() if fit(each) == best > (0, 0)]
    for one in fitting:
        if all(one.name in other.name or other.name in one.stands_for for other in fitting):
            return one
    choices = " or ".join(each.name for each in fitting)
    raise InputError(
        f"the columns do not say which operation this is ({choices or 'a GEMM has m, n and k'}); "
        "name it before --from, or add a column op"
    )


def whole_number(cell: str) -> str:
    """Remove a spreadsheet's formatting from a cell that should hold one integer."""
    cell = unicodedata.normalize("NFKC", cell)
    if match := _THOUSANDS.fullmatch(cell):
        return cell.replace(match[1], "")
    return match[1] if (match := _WHOLE_FLOAT.fullmatch(cell)) else cell


def with_decimal_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _spelt(operation: Operation, column: str, cell: str) -> str:
    """Undo a spreadsheet's changes to a cell. Only convolutions' layouts are in capitals."""
    if Verbatim in operation.problem.model_fields[column].metadata:
        return cell
    if column.endswith("dtype"):
        return type_name(cell)
    usual = getattr(operation.example, column)
    if type(usual) is int:
        return whole_number(cell)
    if isinstance(usual, float | complex):
        return with_decimal_point(cell).lower()
    if isinstance(usual, tuple) and re.search(r"[0-9][,\s]0[0-9]{2}\b", cell):
        raise InputError(f"{column} is {quoted(cell)}; in a list, write no thousands separators")
    cell = match[1] if (match := _WHOLE_FLOAT.fullmatch(cell)) else cell
    return cell.upper() if str(usual).isupper() else cell.lower()
