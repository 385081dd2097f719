"""Workloads in YAML or JSON: a list of problems with their names and counts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.columns import heading, unknown_name
from ckprof.profiler.io.formats.documents import whole_text
from ckprof.profiler.io.formats.lines import MOST_COMMAND_LENGTH, read_line
from ckprof.profiler.io.formats.listing import Entry, Found, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head
from ckprof.profiler.io.formats.rows import count_of, known_columns, label_of, request_of
from ckprof.registry.catalog.families_yaml import Block, Items, values_in
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

_LIST = "problems"
_COMMAND = "command"
_SUFFIXES = (".yaml", ".yml", ".json")
_KEY = re.compile(r"(?im)^[^\w\n]{0,9}problems\W{0,9}:\s*[-\[#&]|\A\s*\{.*\"problems\"")
_YAML_LIST = re.compile(r"\s*(?:- +[^\s\d-]|-\s*\n|\[\s*[{\"])")


def _evidence(head: Head) -> Evidence:
    fits = _KEY.search(head.yaml) or _YAML_LIST.match(head.yaml) or head.source.endswith(_SUFFIXES)
    return Evidence.SYNTAX if fits else Evidence.NONE


def _entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    """Keys beside `problems` are defaults for every item that does not give them itself."""
    source = listing.source
    for line, document in values_in(whole_text(lines, source), Path(source), read_word=str):
        shared = _keyed(document) if isinstance(document, Block) else {_LIST: document}
        items = shared.pop(_LIST, None)
        if not isinstance(items, Items):
            raise InputError(f"{source}, line {line}: expected a list, or one under `{_LIST}:`")
        # A name at the top level names the workload, and not its problems.
        shared.pop("name", None)
        for number, item in zip(items.lines, items, strict=True):
            yield Entry(number, partial(_requests, item, shared, op))


def _requests(item: object, shared: dict[str, Any], op: str | None) -> list[Found]:
    own = _keyed(item) if isinstance(item, Block) else {_COMMAND: item}
    row = {key: _cell(key, value) for key, value in (shared | own).items()}
    if sum(map(len, row.values())) > MOST_COMMAND_LENGTH:
        raise InputError(f"longer than the limit of {MOST_COMMAND_LENGTH} characters")
    if strange := sorted(row.keys() - {_COMMAND, *known_columns()}):
        raise InputError(unknown_name("key", strange[0], (_COMMAND, *known_columns())))
    if _COMMAND not in row:
        return [request_of(row, op)]
    if beside := sorted(row.keys() - {_COMMAND, "name", "count", "op"}):
        raise InputError(f"{beside[0]} cannot be given for a command, which is a whole problem")
    extras: dict[str, Any] = {"label": label_of(row), "count": count_of(row)}
    return [
        replace(found, **extras) if isinstance(found, Request) else found
        for found in read_line(row[_COMMAND].strip(), row.get("op", op))
    ]


def _keyed(block: Block) -> dict[str, Any]:
    keyed = {heading(key): value for key, value in block.items()}
    if len(keyed) < len(block):
        raise InputError(f"a key is given twice, in two spellings: {quoted(', '.join(block))}")
    return keyed


def _cell(key: str, value: object) -> str:
    """Write a YAML value as the text of a table's cell."""
    parts = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
    if not isinstance(parts, list):
        return "" if value in ("null", "~") else str(value)
    if any(isinstance(part, list | dict) for part in parts):
        raise InputError(f"{quoted(key)} takes a value or a plain list")
    return " ".join(parts)


def workload_text(requests: Iterable[Request]) -> str:
    """Write a YAML workload that reads back as these problems, labels and counts."""
    lines = [f"{_LIST}:\n"]
    for request in requests:
        problem = request.problem
        item = {"name": request.label} if request.label else {}
        fields = problem.model_dump(mode="json", exclude_defaults=True)
        flow = yaml.safe_dump(
            {**item, "count": request.count, "op": problem.op, **fields},
            default_flow_style=True,
            sort_keys=False,
            allow_unicode=True,
            width=2**30,
        )
        lines.append(f"  - {flow}")
    return "".join(lines)


FORMATS = [Format(_evidence, _entries)]
