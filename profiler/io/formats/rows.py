"""Reads a row of a table or an item of a workload. Its keys are named options."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache, lru_cache

from ckprof.profiler.io.formats.arguments import operation_called
from ckprof.profiler.io.formats.base import Request, integer, split_k_of
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.named import problem_of
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError
from ckprof.registry.model import Verbatim
from ckprof.registry.reading import quoted

_OWN_COLUMNS = ("name", "op", "count", "split_k")
# A data frame writes integers like this once their column has a gap. 4.000 may mean 4000.
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")
_THOUSANDS = re.compile(r"(?![0-9]+\.000$)[1-9][0-9]{0,2}([,.' ])[0-9]{3}(?:\1[0-9]{3})*")
_DECIMAL_COMMA = re.compile(r"-?(?:0,[0-9]+|[0-9]+,[0-9]{1,2})")


@cache
def known_columns() -> tuple[str, ...]:
    fields = (name for it in operations() for name in (*it.problem.model_fields, *it.columns))
    return tuple(dict.fromkeys((*_OWN_COLUMNS, *fields)))


def heading(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().strip("\"'").strip().lower())


def label_of(row: Mapping[str, str]) -> str:
    return " ".join(unicodedata.normalize("NFC", row.get("name", "")).split())


def count_of(row: Mapping[str, str]) -> int:
    if (count := integer("count", whole_number(row.get("count") or "1"))) < 1:
        raise InputError(f"count is {count}, but must be at least 1")
    return count


def request_of(row: Mapping[str, str], op: str | None) -> Request:
    """An empty cell leaves its field at the default, but a row with a `dtype` must fill it."""
    command = (row.get("op") or op or _operation_with(frozenset(row)).name).lower()
    operation = operation_called(command)
    given = [column for column, cell in row.items() if cell and column not in _OWN_COLUMNS]
    headings = {operation.columns.get(column, column): column for column in given}
    if repeated := set(given) - set(headings.values()):
        raise InputError(f"{min(repeated)} is given again under another heading")
    cells = {name: [_spelt(operation, name, row[column])] for name, column in headings.items()}
    defaults = {} if "dtype" in row else {"dtype": operation.example.dtype}
    values = {**defaults, **operation.presets.get(command, {})}
    problem = problem_of(operation, values, cells, lambda name: headings.get(name, name))
    if command in commands():
        commands()[command].check_problem(problem)
    split_k = split_k_of("split_k", whole_number(row.get("split_k") or "sweep").lower())
    return Request(problem, command, split_k, label=label_of(row), count=count_of(row))


@lru_cache(maxsize=64)
def _operation_with(columns: frozenset[str]) -> Operation:
    """Infer the operation that requires the most of these columns, then knows the most."""

    def fit(operation: Operation) -> tuple[int, int]:
        fields = operation.problem.model_fields
        given = {operation.columns.get(column, column) for column in columns}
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
    if column not in operation.problem.model_fields:
        raise InputError(f"{operation.name} has no {column}")
    if Verbatim in operation.problem.model_fields[column].metadata:
        return cell
    usual = getattr(operation.example, column)
    if type(usual) is int:
        return whole_number(cell)
    if isinstance(usual, float | complex):
        return with_decimal_point(cell).lower()
    if isinstance(usual, tuple) and re.search(r"[0-9][,\s]0[0-9]{2}\b", cell):
        raise InputError(f"{column} is {quoted(cell)}; in a list, write no thousands separators")
    cell = match[1] if (match := _WHOLE_FLOAT.fullmatch(cell)) else cell
    return cell.upper() if str(usual).isupper() else cell.lower()
