"""Finds the instances that one of CK's strings may mean, and the strings that collide."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.forms import Dialect
from ckprof.profiler.io.importing.outcomes import CDNA, MOST_MIB, Outcome, is_json, translated
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.signature import Signature
from ckprof.profiler.io.importing.strings import find_string
from ckprof.registry.catalog import Catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.reading import Scalar, read_file

_MAIN_DTYPES = ("fp16", "bf16", "fp32")


def _with_signature(entry: Entry, dialect: Dialect, dtype: str, layout: str) -> dict[str, Scalar]:
    """Return the string's values, with this type and layout if it names none."""
    return Signature(Path()).applied({"dtype": dtype, "layout": layout, **entry.values}, dialect)


def matches(entry: Entry, known: Catalog) -> list[Instance[Any]]:
    """Return the declared instances that agree with everything that the string says."""
    if not (dialect := entry.dialect):
        return []

    @cache
    def readings(dtype: str, layout: str) -> list[Counterpart]:
        """Translate for every target. An imported instance may fit more than it was made for."""
        values, found = _with_signature(entry, dialect, dtype, layout), []
        for target in TARGETS.values():
            with suppress(UnsupportedError):
                found.append(dialect.translate(Parameters(values), target))
        return list(dict.fromkeys(found))

    return [
        instance
        for instance in known.instances(dialect.op)
        if any(
            type(found.instance) is type(instance)
            and all(getattr(instance, n) == getattr(found.instance, n) for n in found.stated)
            for found in readings(instance.dtype.name, getattr(instance, "layout", ""))
        )
    ]


def would_become(entry: Entry) -> list[Outcome]:
    """Import the string as `ckprof import` would, in each main type unless it names one."""
    if dialect := entry.dialect:
        dtypes = _MAIN_DTYPES[:1] if "dtype" in entry.values else _MAIN_DTYPES
        signed = (_with_signature(entry, dialect, dtype, dialect.usual_layout) for dtype in dtypes)
        found = [translated(Entry(entry.text, dialect, values), CDNA) for values in signed]
    else:
        found = [translated(entry, CDNA)]
    if imported := [outcome for outcome in found if outcome.instances]:
        return imported
    if found[0].status == Status.INVALID:
        raise InputError(str(found[0].reason))
    raise UnsupportedError(f"the string has no counterpart: {found[0].reason}")


def is_ck_list(path: Path) -> bool:
    """Tell a list of CK's from a family. `ckprof check` takes both, under any file name."""
    if (suffix := path.suffix.lower()) in (".yaml", ".yml", ".conf"):
        return suffix == ".conf"
    try:
        # A pipe can be read only once.
        text = read_file(path, MOST_MIB) if path.is_file() else ""
    except (InputError, OSError):
        return False
    if is_json(text):
        return '"kernel"' not in text
    return any(find_string(line.partition("#")[0]) for line in text.splitlines())


class Collision(NamedTuple):
    """Entries of one list that CK or `ckprof import` cannot tell apart."""

    entries: Sequence[Entry]
    cause: str
    is_in_name: bool = True
    """True if CK gives them one name. False if only `ckprof import` merges them."""


def collisions(found: Sequence[Outcome]) -> Iterator[Collision]:
    live = [each for each in found if each.status != Status.SKIPPED and each.entry.text]

    def groups(key: Callable[[Outcome], Hashable], *, distinct: bool) -> Iterator[list[Outcome]]:
        table: dict[Hashable, list[Outcome]] = {}
        for outcome in live:
            table.setdefault(key(outcome), []).append(outcome)
        for name, group in table.items():
            if name and len({each.entry.text for each in group} if distinct else group) > 1:
                yield group

    for group in groups(lambda each: each.entry.text, distinct=False):
        yield Collision([each.entry for each in group], f"the same string, {group[0].entry.text}")
    for group in groups(lambda each: each.entry.short_text or each.entry.text, distinct=True):
        name = group[0].entry.short_text or group[0].entry.text
        yield Collision([each.entry for each in group], f"CK prints one name for them, {name}")
    for group in groups(lambda each: frozenset(each.instances), distinct=True):
        uids = " and ".join(instance.uid for instance in group[0].instances)
        names = dict.fromkeys(name for each in group for name in each.differences)
        cause = f"they differ in {', '.join(names) or 'spelling'}, and import as {uids}"
        yield Collision([each.entry for each in group], cause, is_in_name=False)
