"""`ckprof store`."""

import json
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from ckprof.profiler.cli.options import Force
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.io.outputs import Output
from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.terminal import note, say
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.exchange import merge
from ckprof.registry.errors import InputError
from ckprof.registry.reading import counted, file_lines, name_of_file


def store_command(
    action: Annotated[Literal["export", "merge"], typer.Argument(metavar="export|merge")],
    files: Annotated[list[str], typer.Argument(metavar="FILE")],
    force: Force = False,
) -> Exit:
    """Export the stored results as JSON Lines, or merge other machines' exports and selftests.

    FILE may be - for standard output or input. Merging a record twice changes nothing.
    """
    if action == "merge":
        return worst([merge_file(name) for name in files])
    if len(files) > 1:
        raise InputError(f"export writes one file; found {len(files)}")
    note(f"exported {counted(_export(Store(), Path(files[0]), force=force), 'record')}")
    return Exit.FINE


def _export(store: Store, path: Path, *, force: bool) -> int:
    output = Output(path, partial(_records_lost, store), force)
    if path.exists() and store.path.exists() and path.samefile(store.path):
        raise InputError(f"{path} is the store itself")
    output.check()
    with output.open() as file:
        return sum(bool(file.write(f"{_shareable(line)}\n".encode())) for line in store.lines())


def _records_lost(store: Store, path: Path) -> str | None:
    """Say what replacing a file would lose. An export may go if the store has all its records."""
    try:
        lost = {_identity(line) for line in file_lines(str(path.absolute())) if line.strip()}
    except (ValueError, KeyError, TypeError, RecursionError):
        is_empty = not store.contents()
        return "is not an export" + ", and the store is empty; did you mean merge?" * is_empty
    lost.difference_update(map(_identity, store.lines()))
    if not lost:
        return None
    return f"has {counted(len(lost), 'record')} that the store lacks; did you mean merge?"


def _identity(line: str) -> Hashable:
    record = json.loads(line)
    return tuple(record[key] for key in ("run", "recorded_us", "op", "uid", "split_k"))


def _shareable(line: str) -> str:
    """Remove the user's folders, which a compiler's log names, from a record."""
    if "/" not in line:
        return line
    record = json.loads(line)
    if (reason := without_folders(record["reason"])) == record["reason"]:
        return line
    return json.dumps({**record, "reason": reason}, separators=(",", ":"))


def merge_file(name: str, tell: Callable[[str], None] = say) -> Exit:
    try:
        merged = merge(Store(), file_lines(name), name_of_file(name))
    except InputError as error:
        return reported(error)
    tell(f"Merged {counted(merged.read, 'record')}, of which {merged.new} new.")
    return worst([reported(InputError(fault)) for fault in merged.faults])
