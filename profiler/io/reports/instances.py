"""What `ckprof list` and `ckprof show` print."""

import inspect
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ckprof.profiler.io.formats.ck_coverage import ck_coverage
from ckprof.profiler.io.reports.tables import Column, differences, instance_columns, print_table
from ckprof.profiler.io.reports.terminal import console, print_json, say
from ckprof.registry.catalog import Catalog
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.ck_tile.instance import CkTileInstance, cpp_type
from ckprof.registry.core.instance import Instance
from ckprof.registry.reading import counted, spelling


def instance_record(instance: Instance[Any], known: Catalog) -> dict[str, Any]:
    return {
        "uid": instance.uid,
        "type_string": instance.type_string,
        "op": instance.op,
        "kernel": instance.kernel,
        "archs": known.archs(instance),
        "fields": instance.fields,
    }


def declaration_record(instance: Instance[Any], known: Catalog) -> dict[str, Any]:
    found = known.declaration(instance)
    return {
        **instance_record(instance, known),
        "declared": found and {"file": str(found.place.path), "line": found.place.line},
        "retired": bool(found and found.retired),
        **({"cpp": cpp} if (cpp := _cpp_type(instance)) else {}),
    }


def _cpp_type(instance: Instance[Any]) -> str | None:
    """CK's own type. The operation's example decides the parameters that follow from a problem."""
    if not isinstance(instance, CkTileInstance):
        return None
    return cpp_type(instance, instance.in_own_kind(operation_named(instance.op).example))


def print_instances(instances: Sequence[Instance[Any]], known: Catalog) -> None:
    """Print one table for each kernel, type and set of targets."""
    keyed = [
        ((each.op, each.kernel, known.archs(each), each.dtype.name), each) for each in instances
    ]
    keyed.sort(key=lambda pair: pair[0])
    for (op, kernel, archs, dtype), pairs in groupby(keyed, key=lambda pair: pair[0]):
        group = [instance for _, instance in pairs]
        say(f"{op}.{kernel}, {dtype}, for {' '.join(archs)}", "bold")
        print_table([*instance_columns(group), differences(group)])
        say()
    say(f"{counted(len(instances), 'instance')}; `ckprof show UID` explains one.")


def print_ck_operations(*, as_json: bool = False) -> None:
    coverage = ck_coverage()
    if as_json:
        for name, op in coverage.items():
            print_json({"name": name, "built": bool(op), "op": op})
        return
    print_table(
        [
            Column("ckProfiler's operation", list(coverage), numeric=False),
            Column("In ckprof", [op or "not built" for op in coverage.values()], numeric=False),
        ]
    )
    say(f"{sum(map(bool, coverage.values()))} of {len(coverage)} are built.")


def print_instance(instance: Instance[Any], known: Catalog) -> None:
    model, found = type(instance), known.declaration(instance)
    say(f"{instance.uid}  {instance.summary()}", "bold")
    say(instance.type_string)
    for paragraph in (inspect.getdoc(model) or "").split("\n\n"):
        say()
        console().print(" ".join(paragraph.split()))
    say()
    meanings = [model.model_fields[name].description or "" for name in instance.fields]
    print_table(
        [
            Column("Field", list(instance.fields), numeric=False),
            Column("Value", list(map(spelling, instance.fields.values())), numeric=False),
            Column("Meaning", meanings, numeric=False, wraps=True),
        ]
    )
    say()
    if cpp := _cpp_type(instance):
        say(f"Its C++ type, for {operation_named(instance.op).example_name}:", "bold")
        say()
        print(cpp, flush=True)
        say()
    say(f"Targets:  {' '.join(known.archs(instance)) or 'none'}")
    if found is None:
        say("Declared: nowhere; `ckprof run --instance` takes its type string all the same")
    else:
        say(f"Declared: {found.place.path}, line {found.place.line}" + " (retired)" * found.retired)
