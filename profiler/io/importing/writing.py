"""Writes imported instances as families, laid out as a person would write them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ckprof.profiler.io.importing.entries import Entry
from ckprof.profiler.io.importing.outcomes import Outcome, declared
from ckprof.registry.catalog.families import MOST_INSTANCES
from ckprof.registry.catalog.families_yaml import MOST_MIB
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import MIB, TARGETS
from ckprof.registry.reading import Scalar, spelling

_MOST_PLACES = 6
Row = dict[str, Scalar]


def family_text(found: Sequence[Outcome]) -> str:
    """Write one family for each kernel and set of targets."""
    families: dict[tuple[Any, ...], dict[Instance[Any], list[Entry]]] = {}
    table = declared(found)
    for instance, (targets, entries) in table.items():
        names = [name for name, target in TARGETS.items() if target in targets]
        families.setdefault((type(instance), *names), {})[instance] = entries
    paths = dict.fromkeys(outcome.entry.path for outcome in found)
    sources = ", ".join(_name(path) for path in paths)
    documents = (
        "".join(f"{line}\n" for line in _family(members, names, several_files=len(paths) > 1))
        for (_, *names), members in families.items()
    )
    text = f"# Imported from {sources} by `ckprof import`.\n" + "---\n".join(documents)
    if len(table) > MOST_INSTANCES or len(text) > MOST_MIB * MIB:
        raise InputError(f"{len(table)} instances are too many for one file; import fewer at once")
    return text


def _name(path: Path | None) -> str:
    return ascii(path.name if path else "")[1:-1]


def _family(
    members: Mapping[Instance[Any], list[Entry]], targets: Sequence[str], *, several_files: bool
) -> Iterator[str]:
    first = next(iter(members))
    defaults = {name: field.default for name, field in type(first).model_fields.items()}
    rows = [instance.fields for instance in members]
    same = {name: value for name, value in rows[0].items() if all(r[name] == value for r in rows)}
    rows = [{name: row[name] for name in row if name not in same} for row in rows]
    places = [_places(entries, several_files) for entries in members.values()]
    sweep = {} if any(places) else _factor(rows)

    def flow(values: Row) -> str:
        written = (f"{k}: {spelling(v)}" for k, v in values.items() if v != defaults[k])
        return f"{{{', '.join(written)}}}"

    yield from (f"op: {first.op}", f"kernel: {first.kernel}", f"targets: [{', '.join(targets)}]")
    if len(members) == 1:
        yield f"fixed: {flow(same)}" + f"  # {places[0]}" * bool(places[0])
        return
    yield f"fixed: {flow(same)}"
    if sweep:
        lists = (f"{name}: [{', '.join(map(spelling, each))}]" for name, each in sweep.items())
        yield f"sweep: {{{', '.join(lists)}}}"
    if any(rows):
        yield "rows:"
        for row, place in zip(rows, places, strict=False):
            yield f"  - {flow(row)}" + f"  # {place}" * bool(place)


def _places(entries: Sequence[Entry], several_files: bool) -> str:
    places = [
        f"{_name(entry.path)} " * several_files + entry.place
        for entry in entries
        if not entry.swept
    ]
    return ", ".join(places[:_MOST_PLACES] + ["..."] * (len(places) > _MOST_PLACES))


def _factor(rows: list[Row]) -> dict[str, list[Scalar]]:
    """Move a field from `rows` into the sweep if each of its values occurs with every row."""
    sweep = {}
    for name in list(rows[0]):
        values = list(dict.fromkeys(row[name] for row in rows))
        rests = dict.fromkeys(tuple(p for p in row.items() if p[0] != name) for row in rows)
        if len(rests) * len(values) == len(rows) and name != "block":
            sweep[name] = values
            rows[:] = map(dict, rests)
    return sweep
