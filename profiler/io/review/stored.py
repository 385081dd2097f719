"""Turns the records of the store, or of its export, into outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ckprof.profiler.io.review.outcomes import Outcome, Row
from ckprof.profiler.io.review.run_records import device_name
from ckprof.profiler.io.review.superseded import without_superseded
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.keys import Toolchain
from ckprof.profiler.select.store.records import Record, problem_from, problem_key
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.errors import InputError


def exported_outcomes(records: Iterable[Record]) -> list[Outcome]:
    """Each candidate's latest record stands, since an export may be of another version's kernels.

    As in the store, the order of the records says which is the latest. Clocks can be wrong.
    """
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        key = problem_key(record.op, record.problem), record.environment.hardware.name
        groups[key].append(record)
    current = map(without_superseded, groups.values())
    return [_outcome(group, _history(group).latest()) for group in current]


def stored_outcomes(store: Store) -> tuple[list[Outcome], int]:
    """Return the outcomes that hold for today's kernels, and the number of stale results."""
    outcomes, stale = [], 0
    for device, _, key in store.contents():
        records = store.under(key, device)
        try:
            history = _history(records)
        except InputError:
            stale += len(records)
            continue
        latest, holding = history.latest(), []
        for record in latest:
            with suppress(InputError):
                holding.append(
                    history.verdict(parse_type_string(record.type_string), record.split_k)
                )
        standing = list(filter(None, holding))
        stale += len(latest) - len(standing)
        outcomes += [_outcome(records, standing)] if standing else []
    return outcomes, stale


def _history(records: Sequence[Record]) -> History:
    last = records[-1]
    where = last.environment
    toolchain = Toolchain(where.compiler, where.unused_headers, where.hardware.target)
    return History(problem_from(last.op, last.problem), records, toolchain)


def _outcome(records: Sequence[Record], standing: Sequence[Record]) -> Outcome:
    last = records[-1]
    problem, hardware = problem_from(last.op, last.problem), last.environment.hardware
    card, is_cold = hardware.card, any(record.cold for record in standing)
    return Outcome(
        problem,
        problem.describe(),
        [_row(record) for record in standing if not (is_cold and record.cold is False)],
        estimated=hardware.emulated,
        device=device_name(card.name, hardware.arch, hardware.emulated),
        label=next((record.label for record in reversed(records) if record.label), ""),
        flop=problem.flop,
        peaks=(card.tflops(problem.operand_type), card.bandwidth_gbps),
        is_exhaustive=False,
        arch=hardware.arch,
        compute_units=card.compute_units,
    )


def _row(record: Record) -> Row:
    return Row(
        record.type_string,
        time_us=record.figure_us if record.status == "ok" else None,
        spread=record.spread or 0,
        **record.model_dump(
            include={"status", "uid", "split_k", "reason", "cold", "registers", "spills"}
        ),
    )
