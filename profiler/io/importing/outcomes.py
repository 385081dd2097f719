"""Reads a file's entries, and translates each into instances for the targets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.signature import Signature, dialect_for
from ckprof.profiler.io.importing.strings import read_strings
from ckprof.profiler.io.importing.tile_engine import MOST_POINTS, read_json
from ckprof.registry.catalog.declarations import misfit
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import TARGETS, Target
from ckprof.registry.reading import read_file

MOST_MIB = 16
CDNA = tuple(TARGETS[name] for name in ("gfx90a", "gfx942", "gfx950"))
"""The targets of CK's Xdl kernels."""


@dataclass
class Outcome:
    """What one entry became."""

    entry: Entry
    status: Status
    reason: str | None = None
    instances: dict[Instance[Any], list[Target]] = field(default_factory=dict)
    """Each instance with its targets. Usually one instance serves them all."""
    lost: list[str] = field(default_factory=list)
    first: Entry | None = None
    """If it is merged, the earlier entry with the same instances."""

    @property
    def differences(self) -> list[str]:
        """The parameters in which it differs from `first`."""
        mine, theirs = self.entry.values, self.first.values if self.first else self.entry.values
        names = [name for name in mine if theirs.get(name, mine[name]) != mine[name]]
        return names + ["form"] * (mine.keys() != theirs.keys())


def is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def read_entries(signature: Signature, targets: Sequence[Target]) -> list[Entry]:
    path = signature.path
    text = read_file(path, MOST_MIB)
    if is_json(text) or path.suffix.lower() == ".json":
        entries = read_json(path, text, signature, targets)
    else:
        strings = islice(read_strings(path, text, signature.notes), MOST_POINTS + 1)
        entries = [_with_signature(entry, signature) for entry in strings]
        if len(entries) > MOST_POINTS:
            raise InputError(f"{path} has more than the limit of {MOST_POINTS} strings; split it")
    if not entries:
        raise InputError(f"{path} holds none of CK's instances")
    return entries


def _with_signature(entry: Entry, signature: Signature) -> Entry:
    if not (dialect := entry.dialect):
        return entry
    if signature.op and dialect_for(signature.op) is not dialect:
        reason = f"it is a string of {dialect.op}, and --op says {signature.op}"
        return replace(entry, refusal=(Status.SKIPPED, reason))
    values = {**dialect.variants.get(signature.op or "", {}), **entry.values}
    return replace(entry, values=signature.applied(values, dialect, name_wins=True))


def outcomes(entries: Iterable[Entry], targets: Sequence[Target]) -> Iterator[Outcome]:
    """Translate entries in order. One that gives the same instances as an earlier is merged."""
    firsts: dict[frozenset[Instance[Any]], Entry] = {}
    for entry in entries:
        outcome = translated(entry, targets)
        if outcome.instances:
            first = firsts.setdefault(frozenset(outcome.instances), entry)
            if first is not entry:
                outcome.status, outcome.first = Status.MERGED, first
        yield outcome


def translated(entry: Entry, targets: Sequence[Target]) -> Outcome:
    """Reuse one instance on every target that it fits, unless a target has a closer match."""
    if entry.refusal:
        return Outcome(entry, *entry.refusal)
    assert entry.dialect
    outcome = Outcome(entry, Status.IMPORTED)
    refused: dict[str, list[str]] = {}
    exact: list[Counterpart] = []
    for target in targets:
        try:
            if reason := entry.excluded.get(target.name):
                raise UnsupportedError(reason)
            found = next((each for each in exact if not misfit(each.instance, target)), None)
            found = found or entry.dialect.translate(Parameters(entry.values), target)
        except UnsupportedError as error:
            why = str(error).replace(target.name, "the target")
            refused.setdefault(why, []).append(target.name)
        except InputError as error:
            return Outcome(entry, Status.INVALID, str(error))
        else:
            exact += [found] * (not found.adapted)
            outcome.instances.setdefault(found.instance, []).append(target)
            outcome.lost += (what for what in found.lost if what not in outcome.lost)
    if not outcome.instances:
        return Outcome(entry, Status.NO_COUNTERPART, list(refused)[-1])
    outcome.lost += (f"not for {', '.join(names)}: {why}" for why, names in refused.items())
    return outcome


def declared(found: Iterable[Outcome]) -> dict[Instance[Any], tuple[list[Target], list[Entry]]]:
    """Return each instance once, with all its targets and the entries that it stands for."""
    table: dict[Instance[Any], tuple[list[Target], list[Entry]]] = {}
    for outcome in found:
        for instance, suited in outcome.instances.items():
            targets, entries = table.setdefault(instance, ([], []))
            targets += (target for target in suited if target not in targets)
            entries.append(outcome.entry)
    return table
