"""`ckprof list`, `show` and `check`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from ckprof.profiler.cli.ck_headers import CkHeaders
from ckprof.profiler.cli.options import Families, Json, blaming, load_catalog
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.io.reports.instances import (
    declaration_record,
    instance_record,
    print_ck_operations,
    print_instance,
    print_instances,
)
from ckprof.profiler.io.reports.terminal import print_json, say
from ckprof.profiler.select.store.instances import with_stored
from ckprof.registry.catalog.declarations import Declaration, distinct
from ckprof.registry.catalog.families import FamilyReader
from ckprof.registry.catalog.files import (
    SHIPPED,
    family_files,
    is_shipped,
    own_files,
    shipped_reader,
)
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import target_named
from ckprof.registry.reading import counted

_OWN_NAME = re.compile(r"\s*([a-z_]+\.|[0-9a-f]*\s*$)")


def list_command(
    op: Annotated[str | None, typer.Argument(metavar="OP", hidden=True)] = None,
    arch: Annotated[
        list[str] | None,
        typer.Option("--arch", metavar="A", help="Only those that suit this target."),
    ] = None,
    dtype: Annotated[
        list[str] | None, typer.Option("--dtype", metavar="T", help="Only those of this type.")
    ] = None,
    layout: Annotated[
        list[str] | None, typer.Option("--layout", metavar="L", help="Only those of this layout.")
    ] = None,
    only_operations: Annotated[
        bool, typer.Option("--operations", help="List ckProfiler's operations, built or not.")
    ] = False,
    as_json: Json = False,
    families: Families = None,
) -> None:
    """List the declared instances, or those of OP.

    An instance must meet every option that is given. Repeat an option to allow several values.
    """
    if only_operations:
        if op or arch or dtype or layout:
            raise InputError("--operations takes no OP, --arch, --dtype or --layout")
        print_ck_operations(as_json=as_json)
        return
    with blaming("--arch"):
        targets = [target_named(name).name for name in arch or ()]
    known = load_catalog(families)
    instances = known.instances(op, targets, dtype, layout, with_ck=True)
    if as_json:
        for instance in instances:
            print_json(instance_record(instance, known))
    else:
        print_instances(instances, known)
        if not (op or arch or dtype or layout):
            say()
            print_ck_operations()


def show_command(
    name: Annotated[list[str], typer.Argument(metavar="UID|PREFIX|TYPE_STRING", hidden=True)],
    as_json: Json = False,
    families: Families = None,
    ck: CkHeaders = None,
) -> None:
    """Explain one instance, field by field.

    A type string needs quotes in a shell, and need not be declared. One of CK's instance strings
    finds every instance that it may mean.
    """
    known, text = load_catalog(families), " ".join(name)
    if not _OWN_NAME.match(text):
        from ckprof.profiler.cli.importing import show_string

        if show_string(text, known, as_json=as_json):
            return
    instance = known.lookup(with_stored(text, known))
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
    must be a valid instance that fits its targets, and no two may share a UID.

    In a list of CK's instance strings, this reports those that collide.
    """
    from ckprof.profiler.cli.importing import check_list
    from ckprof.profiler.io.importing.matching import is_ck_list

    lists = [path for path in paths or () if is_ck_list(Path(path))]
    statuses = [check_list(Path(path)) for path in lists]
    others = [path for path in paths or () if path not in lists]
    if others or families or not lists:
        statuses.append(_check_families(others if paths else [str(SHIPPED)], families or []))
    return worst(statuses)


def _check_families(paths: list[str], families: list[str]) -> Exit:
    named = [file for path in paths for file in family_files(path)]
    own = own_files([*families, *paths])
    files = {file.resolve(): file for file in (*named, *own)}.values()
    status, own_reader = Exit.FINE, FamilyReader(own)
    declared: list[Declaration] = []
    for file in files:
        try:
            declared += (shipped_reader() if is_shipped(file) else own_reader).check(file)
        except InputError as error:
            status = reported(error)
    if status == Exit.FINE:
        list(distinct(each for each in declared if each.place.path not in own))
        load_catalog([*(families or ()), *(paths or ())])
        say(f"{counted(len(declared), 'instance')} in {counted(len(files), 'file')}: all valid.")
    return status
