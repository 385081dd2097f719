"""`ckprof import`, and the parts of `show` and `check` that take CK's strings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from ckprof.profiler.cli.options import Force, Json, blaming
from ckprof.profiler.cli.status import Exit, reported
from ckprof.profiler.io.importing.ck_tile import as_ck_tile
from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.matching import collisions, matches, would_become
from ckprof.profiler.io.importing.outcomes import CDNA, Outcome, declared, outcomes, read_entries
from ckprof.profiler.io.importing.signature import Signature, dialect_for
from ckprof.profiler.io.importing.strings import find_string
from ckprof.profiler.io.importing.writing import family_text
from ckprof.profiler.io.outputs import STANDARD_OUTPUT, Output
from ckprof.profiler.io.reports.importing import (
    outcome_record,
    print_matches,
    print_outcomes,
    print_undeclared,
)
from ckprof.profiler.io.reports.instances import declaration_record, print_instance
from ckprof.profiler.io.reports.terminal import error, note, print_json, say
from ckprof.registry.catalog import Catalog
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.hardware.targets import target_named
from ckprof.registry.reading import counted

_MOST_ERRORS = 20


def import_command(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", hidden=True)],
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="FAMILY.yaml", help="Without it, nothing is written."),
    ] = None,
    force: Force = False,
    archs: Annotated[
        list[str] | None,
        typer.Option(
            "--arch", metavar="A", help="Repeatable. The default is gfx90a, gfx942 and gfx950."
        ),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option("--dtype", metavar="T", help="The data type, whatever the file says."),
    ] = None,
    layout: Annotated[
        str | None, typer.Option("--layout", metavar="L", help="The layout, likewise.")
    ] = None,
    op: Annotated[
        str | None,
        typer.Option("--op", metavar="OP", help="The operation, where the file leaves it open."),
    ] = None,
    kernels: Annotated[
        Literal["ckprof", "ck_tile"],
        typer.Option("--as", help="Make instances of ckprof's kernels, or of CK Tile's own."),
    ] = "ckprof",
    as_json: Json = False,
) -> Exit:
    """Turn CK's instance lists into YAML families.

    FILE is a .conf file, any other text with CK's instance strings, or one of tile_engine's JSON
    files. For each line, this says what it became and what was lost, or why it has no counterpart.
    """
    if out == STANDARD_OUTPUT:
        raise InputError("--out needs a file: standard output has the account of each line")
    with blaming("--arch"):
        targets = list(dict.fromkeys(map(target_named, archs or ()))) or CDNA
    with blaming("--op"):
        if op:
            dialect_for(op)
    entries: list[Entry] = []
    for path in dict.fromkeys(paths):
        entries += read_entries(signature := Signature(path, op, dtype, layout), targets)
        for text in signature.notes:
            note(text)
    found = list(outcomes(as_ck_tile(entries) if kernels == "ck_tile" else entries, targets))
    instances = counted(len(table := declared(found)), "instance")
    if table and out:
        _write(out, family_text(found), paths, force=force)
    if as_json:
        for outcome in found:
            print_json(outcome_record(outcome))
    else:
        print_outcomes(found)
    if not table:
        error("there is no instance to write")
    elif out:
        (note if as_json else say)(
            f"{instances} in {out}; `--instances {out}` adds them to a command."
        )
    else:
        note(f"nothing is written; --out FAMILY.yaml saves the {instances}")
    return _report_invalid(found) or (Exit.FINE if table else Exit.UNSUPPORTED)


def _write(out: Path, text: str, sources: Sequence[Path], *, force: bool) -> None:
    """Users edit families, so without `--force` a file is replaced only by the same text."""

    def loss(path: Path) -> str | None:
        is_same = path.stat().st_size == len(text.encode()) and path.read_bytes() == text.encode()
        return None if is_same else "exists, with other contents"

    with blaming("--out"):
        if out.is_file() and any(map(out.samefile, sources)):
            raise InputError(f"{out} is the file that is being imported")
        Output(out, loss, force).write(text.encode())


def _report_invalid(found: Sequence[Outcome]) -> Exit:
    """Report the entries that are bad input."""
    places: dict[tuple[Path | None, str | None], list[Entry]] = {}
    for outcome in found:
        if outcome.status == Status.INVALID:
            places.setdefault((outcome.entry.path, outcome.reason), []).append(outcome.entry)
    for (path, reason), (first, *others) in list(places.items())[:_MOST_ERRORS]:
        place = (
            "" if first.swept else f", {first.place}" + f" and {len(others)} more" * bool(others)
        )
        error(f"{path}{place}: {reason}")
    if len(places) > _MOST_ERRORS:
        error(f"and {counted(len(places) - _MOST_ERRORS, 'other fault')}")
    return Exit.BAD_INPUT if places else Exit.FINE


def show_string(text: str, known: Catalog, *, as_json: bool) -> bool:
    """Show the instances that one of CK's strings may mean. Return False if `text` has none."""
    if not (entry := find_string(text)):
        return False
    found = matches(entry, known)
    unmatched = [] if found else would_become(entry)
    if as_json:
        for instance in found or declared(unmatched):
            print_json(declaration_record(instance, known))
    elif len(found) > 1:
        print_matches(found, known)
    elif found:
        print_instance(found[0], known)
    else:
        print_undeclared(unmatched)
    return True


def check_list(path: Path) -> Exit:
    try:
        entries = read_entries(Signature(path, must_name_dtype=False), CDNA)
    except CkprofError as failure:
        return reported(failure)
    found = list(outcomes(entries, CDNA))
    # In a sweep, many points differ only in values that have no effect, which is no fault.
    groups = [] if entries[0].swept else list(collisions(found))
    for members, cause, is_in_name in groups:
        places = ", ".join(entry.place for entry in members)
        say(f"{path}: {places} {'collide' if is_in_name else 'would merge'}: {cause}")
    clashes = [group for group in groups if group.is_in_name]
    live = [each for each in found if each.status not in (Status.SKIPPED, Status.INVALID)]
    foreign = sum(each.entry.count for each in live if not each.instances)
    total = counted(sum(each.entry.count for each in live), "instance")
    verdict = counted(len(clashes), "collision") if clashes else "no collision"
    say(
        f"{path}: {total} of CK's, {verdict}"
        + f", {foreign} without a counterpart" * bool(foreign)
        + "."
    )
    return _report_invalid(found) or (Exit.BAD_INPUT if clashes else Exit.FINE)
