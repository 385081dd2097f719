"""Reads what `store export` wrote."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import IO, Any

from pydantic import ValidationError

from ckprof.profiler.store.database import Store
from ckprof.profiler.store.records import FORMAT, Record, problem_from
from ckprof.registry.errors import InputError
from ckprof.registry.reading import explained

MOST_LINE_LENGTH = 2**20
_MOST_FAULTS = 20
_BATCH = 1000


@dataclass
class Merged:
    read: int = 0
    new: int = 0
    faults: list[str] = field(default_factory=list)


def merge(store: Store, stream: io.BufferedReader, name: str) -> Merged:
    """Add every sound line. Merging a record again changes nothing, so a merge can be repeated."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")
    merged = Merged()
    records = _records(text, name, merged.faults)
    while batch := list(islice(records, _BATCH)):
        merged.read += len(batch)
        merged.new += store.add(batch)
    return merged


def _records(text: IO[str], name: str, faults: list[str]) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: text.readline(MOST_LINE_LENGTH), ""), start=1):
        if len(line) == MOST_LINE_LENGTH:
            faults.append(f"gave up on {name}: line {number} has over {len(line):,} characters")
            return
        # Files that were joined with `cat` have a byte-order mark in the middle.
        if line := line.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}").strip():
            try:
                yield _record(line)
            except InputError as error:
                faults.append(f"{name}, line {number}: {error}")
        if len(faults) == _MOST_FAULTS:
            faults[3:] = [f"gave up on {name} after {_MOST_FAULTS} bad lines"]
            return


def _record(line: str) -> Record:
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
    return record.model_copy(update={"problem": _spelt_out(record.op, json.dumps(record.problem))})


@lru_cache(maxsize=256)
def _spelt_out(op: str, problem: str) -> dict[str, Any]:
    """As this version writes it, so that selection finds it."""
    return problem_from(op, json.loads(problem)).model_dump(mode="json")
