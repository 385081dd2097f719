"""`ckprof list`, `show` and `check`."""

from typing import Annotated

import typer

from ckprof.profiler.cli.options import Families, Json, blaming, load_catalog
from ckprof.profiler.cli.status import Exit, reported
from ckprof.profiler.reports.instances import (
    declaration_record,
    instance_record,
    print_instance,
    print_instances,
)
from ckprof.profiler.reports.terminal import note, print_json, say
from ckprof.registry.catalog import SHIPPED, Catalog, family_files, own_files, shipped
from ckprof.registry.errors import InputError
from ckprof.registry.families import Declaration, read_families
from ckprof.registry.reading import counted
from ckprof.registry.targets import target_named


def list_command(
    op: Annotated[str | None, typer.Argument(metavar="OP", hidden=True)] = None,
    arch: Annotated[
        str | None, typer.Option("--arch", metavar="A", help="Only those that suit this target.")
    ] = None,
    as_json: Json = False,
    families: Families = None,
) -> None:
    """List the declared instances, or those of OP."""
    with blaming("--arch"):
        target = None if arch is None else target_named(arch)
    known = load_catalog(families)
    instances = known.instances(op, target)
    if as_json:
        for instance in instances:
            print_json(instance_record(instance, known))
    else:
        print_instances(instances, known)


def show_command(
    name: Annotated[list[str], typer.Argument(metavar="UID|PREFIX|TYPE_STRING", hidden=True)],
    as_json: Json = False,
    families: Families = None,
) -> None:
    """Explain one instance, field by field.

    A type string needs quotes in a shell, and need not be declared.
    """
    known = load_catalog(families)
    instance = known.lookup(" ".join(name))
    if as_json:
        print_json(declaration_record(instance, known))
    else:
        print_instance(instance, known)


def check_command(
    paths: Annotated[list[str] | None, typer.Argument(metavar="FILE", hidden=True)] = None,
    families: Families = None,
) -> Exit:
    """Validate YAML families, without compiling.

    FILE may be a folder. With none, the shipped families and your own are validated. Every row
    must be a valid instance that fits each listed target, and no two may share a UID.
    """
    named = [file for path in paths or [str(SHIPPED)] for file in family_files(path)]
    own = own_files([*(families or ()), *(paths or ())])
    files = {file.resolve(): file for file in (*named, *own)}.values()
    status = Exit.FINE
    declared: list[Declaration] = []
    for file in files:
        try:
            declared += read_families(file)
        except InputError as error:
            status = reported(error)
    if status == Exit.FINE:
        for text in Catalog(shipped(), [each for each in declared if each.place.path in own]).notes:
            note(text)
        say(f"{counted(len(declared), 'instance')} in {counted(len(files), 'file')}: all valid.")
    return status
