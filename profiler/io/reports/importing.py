"""What `ckprof import` prints, and `show` and `check` for CK's strings."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.outcomes import Outcome
from ckprof.profiler.io.reports.tables import Column, differences, instance_columns, print_table
from ckprof.profiler.io.reports.terminal import say
from ckprof.registry.catalog import Catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.reading import counted

_WORDS = {
    Status.IMPORTED: "imported",
    Status.MERGED: "merged",
    Status.NO_COUNTERPART: "without a counterpart",
    Status.SKIPPED: "skipped",
    Status.INVALID: "invalid",
}


def outcome_record(outcome: Outcome) -> dict[str, Any]:
    entry, first = outcome.entry, outcome.first
    instances = [
        {"uid": each.uid, "type_string": each.type_string, "archs": list(map(str, targets))}
        for each, targets in outcome.instances.items()
    ]
    return {
        **_origin(entry),
        "count": entry.count,
        "status": outcome.status.value,
        "uid": instances[0]["uid"] if instances else None,
        "instances": instances,
        "merged_with": first and _origin(first),
        "lost": outcome.lost,
        "reason": outcome.reason,
    }


def _origin(entry: Entry) -> dict[str, Any]:
    return {"file": str(entry.path), "line": entry.line, "id": entry.id, "text": entry.text or None}


def print_outcomes(found: Sequence[Outcome]) -> None:
    for path, group in groupby(found, key=lambda outcome: outcome.entry.path):
        of_file = list(group)
        counts: Counter[Status] = Counter()
        for outcome in of_file:
            counts[outcome.status] += outcome.entry.count
        swept = of_file[0].entry.swept
        noun = "combination" if swept else "line" if of_file[0].entry.line else "instance"
        parts = (f"{counts[status]} {word}" for status, word in _WORDS.items() if counts[status])
        say(f"{path}: {counted(counts.total(), noun)}: {', '.join(parts)}", "bold")
        (_print_sweep if swept else _print_list)(of_file)
        say()


def _print_list(found: Sequence[Outcome]) -> None:
    """Print a row for each entry. Most losses recur, so they are numbered and listed once."""
    losses = list(dict.fromkeys(what for outcome in found for what in outcome.lost))
    numbers = {what: str(number) for number, what in enumerate(losses, start=1)}
    rows = []
    for outcome in found:
        entry = outcome.entry
        lost = ",".join(sorted(map(numbers.__getitem__, outcome.lost), key=int))
        number = str(entry.line or entry.id)
        for instance, targets in outcome.instances.items():
            became = _merged(outcome) if outcome.first else f"{instance.dtype} {instance.summary()}"
            became += f" for {' '.join(map(str, targets))}" * (len(outcome.instances) > 1)
            rows.append((number, instance.uid, lost, became))
            number = lost = ""
        if not outcome.instances:
            rows.append((number, outcome.status.replace("_", " "), "", str(outcome.reason)))
    number_cells, uids, lost_cells, texts = zip(*rows, strict=True)
    print_table(
        [
            Column("Line" if found[0].entry.line else "Id", number_cells),
            Column("UID", uids, numeric=False),
            Column("Lost", lost_cells, numeric=False),
            Column("Became", texts, numeric=False, wraps=True),
        ]
    )
    if losses:
        say("\nLost:")
    for what, number in numbers.items():
        say(f"{number:>4} {what}")


def _merged(outcome: Outcome) -> str:
    assert outcome.first
    elsewhere = f" of {outcome.first.path}" * (outcome.first.path != outcome.entry.path)
    names = ", ".join(outcome.differences)
    return f"merged with {outcome.first.place}{elsewhere}" + f" (differs in {names})" * bool(names)


def _print_sweep(found: Sequence[Outcome]) -> None:
    sections: dict[str, Counter[str]] = {}
    for outcome in found:
        facts = [("Lost", what) for what in outcome.lost]
        if outcome.reason:
            facts.append((_WORDS[outcome.status].capitalize(), outcome.reason))
        if outcome.first:
            facts += (("Merged with one that differs in", name) for name in outcome.differences)
        for heading, fact in facts:
            sections.setdefault(heading, Counter())[fact] += outcome.entry.count
    for heading, counts in sorted(sections.items()):
        say(f"{heading}:")
        for fact, count in counts.most_common():
            say(f"{count:7} {fact}")
    say("--json gives the UID of each combination.", "dim")


def print_matches(instances: Sequence[Instance[Any]], known: Catalog) -> None:
    say(f"{len(instances)} instances match; the string does not tell them apart.", "bold")
    kinds: dict[str, list[Instance[Any]]] = {}
    for each in instances:
        kinds.setdefault(f"{each.dtype} {getattr(each, 'layout', '')}", []).append(each)
    ordered = [each for alike in kinds.values() for each in alike]
    places = [found.place for found in map(known.declaration, ordered) if found]
    hidden = [cell for alike in kinds.values() for cell in differences(alike).cells]
    print_table(
        [
            *instance_columns(ordered),
            Column("Type", [kind for kind, alike in kinds.items() for _ in alike], numeric=False),
            Column("Declared", [f"{at.path.name}:{at.line}" for at in places], numeric=False),
            Column("Differs in", hidden, numeric=False, optional=True),
        ]
    )


def print_undeclared(found: Sequence[Outcome]) -> None:
    say("No declared instance matches. `ckprof import` would make:", "bold")
    for outcome in found:
        for instance, targets in outcome.instances.items():
            say()
            names = " ".join(map(str, targets))
            say(f"{instance.uid}  {instance.dtype} {instance.summary()}, for {names}", "bold")
            say(instance.type_string)
        for what in outcome.lost:
            say(f"Lost: {what}")
