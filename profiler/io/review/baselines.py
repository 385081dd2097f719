"""The times in another tool's table or log, and which of them stands beside each result of ours."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from ckprof.profiler.io.formats.base import Timed
from ckprof.profiler.io.formats.listing import Listing
from ckprof.profiler.io.formats.lists import requests_in
from ckprof.profiler.io.review.outcomes import Outcome, Row
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError


def tabled_outcomes(lines: Iterator[str], listing: Listing, op: str | None) -> list[Outcome]:
    """Return an outcome for each row that has a time. `listing` records what was skipped."""
    requests = list(requests_in(lines, op, listing))
    outcomes = [_outcome(it.problem, it.timed, line, it.label) for line, it in requests if it.timed]
    if listing.faults:
        raise InputError(listing.faults[0])
    if untimed := {it.problem for _, it in requests} - {it.key for it in outcomes}:
        listing.ignored["untimed problem"] = len(untimed)
    if not outcomes:
        raise InputError("; ".join([f"{listing.source} holds no times", *listing.notes]))
    return outcomes


def _outcome(problem: Problem, timed: Timed, line: int, label: str) -> Outcome:
    name = timed.kernel or f"{timed.tool}'s kernel of line {line}"
    units = f"{timed.compute_units} CUs" if timed.compute_units else ""
    return Outcome(
        problem,
        problem.describe(),
        [Row(name, "unchecked", time_us=timed.time_us, cold=timed.cold)],
        estimated=False,
        device=", ".join(filter(None, (timed.arch, units))),
        label=label,
        flop=problem.flop,
        is_exhaustive=False,
        source=timed.tool,
        is_tabled=True,
        arch=timed.arch,
        compute_units=timed.compute_units,
    )


def beside(tabled: Sequence[Outcome], ours: Iterable[Outcome]) -> list[Outcome | None]:
    """Find each of our results in a table, which may hold rows for several cards.

    A row for our card gets our name for it. A row for another card is taken only for want of one.
    """
    rows: dict[Hashable, list[Outcome]] = defaultdict(list)
    for outcome in tabled:
        rows[outcome.meaning].append(outcome)
    return [_nearest(rows.get(own.meaning, ()), own) for own in ours]


def _nearest(rows: Sequence[Outcome], own: Outcome) -> Outcome | None:
    def is_our_card(row: Outcome) -> bool:
        pairs = (row.arch, own.arch), (row.compute_units, own.compute_units)
        return all(theirs == ours for theirs, ours in pairs if theirs and ours)

    row = max(rows, key=lambda it: (is_our_card(it), it.key == own.key), default=None)
    return replace(row, device=own.device) if row and row.device and is_our_card(row) else row
