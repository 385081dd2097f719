"""The options that several commands share, and the functions that interpret them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ckprof.profiler.io.reports.terminal import note
from ckprof.profiler.runtime.compilers import eviction
from ckprof.profiler.select.store.instances import with_stored
from ckprof.registry.catalog import Catalog, catalog
from ckprof.registry.catalog.files import VARIABLE
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.hardware.targets import Target

if TYPE_CHECKING:
    from ckprof.profiler.runtime.devices.base import DeviceInfo

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace existing output, even if something is lost.")
]
Families = Annotated[
    list[str] | None,
    typer.Option(
        "--instances",
        metavar="PATH",
        help="A file or folder of your own YAML families, or the .py file of your own kernels, "
        f"beside those of {VARIABLE}. Repeatable.",
    ),
]
Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "--instance",
        metavar="UID|GLOB",
        help="Only this UID, UID prefix or type string, or what a glob over them matches, "
        "as in '*.direct<*'. Repeatable.",
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--from",
        metavar="FILE",
        help="A log, a find-db, a list of commands, or a CSV or YAML workload, also as .gz or "
        ".bz2; - is standard input. Repeatable.",
    ),
]
IgnoredColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore-column",
        metavar="NAME",
        help="A column of a table that does not change the problem. Repeatable.",
    ),
]
TableOp = Annotated[
    str | None,
    typer.Option(
        "--op", metavar="OP", help="The operation of a table that does not name its types."
    ),
]
Batch = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Replace every problem's batch size.")
]
DeviceSpec = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="D",
        help="hip:N, cuda:N, emu:ARCH, or emu:gfx942:isa for machine code. The default is the "
        "first GPU, or emu:gfx942 with none.",
    ),
]


@contextmanager
def blaming(argument: str) -> Iterator[None]:
    """Report any error in the block as bad input, and name `argument` as its cause."""
    try:
        yield
    except CkprofError as error:
        raise InputError(f"{argument}: {error}") from None


def load_catalog(paths: Sequence[str] | None) -> Catalog:
    known = catalog(paths or ())
    if paths or os.environ.get(VARIABLE):
        # The index of these families takes room even if the command compiles nothing.
        eviction.trim_if_due()
    for text in known.notes:
        note(text)
    return known


def choose_device(spec: str | None, *, fall_back: bool = False) -> "DeviceInfo":
    from ckprof.profiler.runtime.devices.discovery import describe

    try:
        return describe(spec, fall_back=fall_back)
    except CkprofError as error:
        raise InputError(str(error) if spec is None else f"--device: {error}") from None


def choose_instances(
    known: Catalog,
    op: str | None,
    target: Target,
    patterns: Sequence[str] | None,
    dtype: str | None = None,
) -> list[Instance[Any]]:
    with blaming("--instance"):
        names = [with_stored(pattern, known) for pattern in patterns or ()]
        return known.candidates(op, target, names, dtype)
