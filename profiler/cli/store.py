"""`ckprof store`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.cli.writing import replacing
from ckprof.profiler.reports.terminal import note, say
from ckprof.profiler.store.database import Store
from ckprof.profiler.store.exchange import merge
from ckprof.registry.errors import InputError
from ckprof.registry.reading import counted, file_lines, name_of_file


def store_command(
    action: Annotated[Literal["export", "merge"], typer.Argument(metavar="export|merge")],
    files: Annotated[list[str], typer.Argument(metavar="FILE")],
) -> Exit:
    """Export the stored results as JSON Lines, or merge other machines' exports.

    FILE may be - for standard output or input. Merging a record twice changes nothing.
    """
    if action == "merge":
        return worst([_merge(name) for name in files])
    if len(files) > 1:
        raise InputError(f"export writes one file; found {len(files)}")
    note(f"exported {counted(_export(Store(), files[0]), 'record')}")
    return Exit.FINE


def _export(store: Store, name: str) -> int:
    if Path(name).resolve() == store.path.resolve():
        raise InputError(f"{name} is the store itself")
    if Path(name).is_file() and Path(name).stat().st_size and not store.contents():
        raise InputError(f"the store is empty, so {name} is left as it is; did you mean merge?")
    with replacing(Path(name)) as file:
        return sum(bool(file.write(f"{line}\n".encode())) for line in store.lines())


def _merge(name: str) -> Exit:
    try:
        merged = merge(Store(), file_lines(name), name_of_file(name))
    except InputError as error:
        return reported(error)
    say(f"Merged {counted(merged.read, 'record')}, of which {merged.new} new.")
    return worst([reported(InputError(fault)) for fault in merged.faults])
