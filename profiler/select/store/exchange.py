"""Reads the records that `store export` or `selftest` wrote."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import FORMAT, Record, fields_of, problem_from
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.package import VERSION
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import MIB
from ckprof.registry.reading import explained

_MOST_FAULTS = 20
_BATCH = 1000
_MOST_REPORT_MIB = 128
_SELFTEST_REPORT = re.compile(r'\s*\{\s*"ckprof"\s*:')


@dataclass
class Merged:
    read: int = 0
    new: int = 0
    faults: list[str] = field(default_factory=list)


def merge(store: Store, lines: Iterable[str], name: str) -> Merged:
    """Add every valid line. Merging a record again changes nothing, so a merge can be repeated."""
    merged = Merged()
    head = list(islice(rest := iter(lines), 3))
    lines, unit = chain(head, rest), "line"
    if _SELFTEST_REPORT.match("".join(head)):
        lines, unit = _lines_of_report(lines, name), "record"
    records = _records(lines, name, unit, merged.faults)
    while batch := list(islice(records, _BATCH)):
        merged.read += len(batch)
        merged.new += store.add(batch, merged=True)
    return merged


def _lines_of_report(lines: Iterable[str], name: str) -> Iterator[str]:
    parts, room = [], _MOST_REPORT_MIB * MIB
    for line in lines:
        if (room := room - len(line)) < 0:
            raise InputError(
                f"{name} is larger than the limit of {_MOST_REPORT_MIB} MiB for a report"
            )
        parts.append(line)
    try:
        records = json.loads("".join(parts)).get("records")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a whole report of `ckprof selftest`: {error}") from None
    if not records or not isinstance(records, list):
        raise InputError(f"{name} is a report of `ckprof selftest` that holds no times")
    return map(json.dumps, records)


def _records(lines: Iterable[str], name: str, unit: str, faults: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if line := line.strip():
            try:
                yield record_in(line)
            except InputError as error:
                faults.append(f"{name}, {unit} {number}: {error}")
        if len(faults) == _MOST_FAULTS:
            faults[3:] = [f"gave up on {name} after {_MOST_FAULTS} bad {unit}s"]
            return


def record_in(line: str) -> Record:
    try:
        record = Record.model_validate_json(line, strict=True)
    except ValidationError as error:
        faults = {fault["loc"]: fault for fault in error.errors()}
        whole, version = faults.get(()), faults.get(("format",))
        if whole and whole["type"] == "json_invalid":
            cause = whole["ctx"]["error"].replace("line 1 ", "")
            raise InputError(f"not one whole line of JSON: {cause}") from None
        if version and type(newer := version["input"]) is int and newer > FORMAT:
            raise InputError(f"has format {newer}, but this ckprof knows only {FORMAT}") from None
        if version or (whole and whole["type"] == "model_type"):
            raise InputError("not a record that `ckprof store export` wrote") from None
        raise InputError(explained(error, Record)) from None
    try:
        problem = _spelt_out(record.op, json.dumps(record.problem))
    except InputError:
        if _is_foreign(record):
            return record
        raise
    return record.model_copy(update={"problem": problem})


def _is_foreign(record: Record) -> bool:
    """Whether a problem that cannot be read here may be valid in the release that wrote it."""
    try:
        known = operation_named(record.op).problem.model_fields
    except InputError:
        return True
    return record.environment.ckprof != VERSION or bool(record.problem.keys() - known)


@lru_cache(maxsize=256)
def _spelt_out(op: str, problem: str) -> dict[str, Any]:
    """The problem's fields as this version writes them, so that selection finds the record."""
    return fields_of(problem_from(op, json.loads(problem)))
