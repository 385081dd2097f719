"""Reads files of results: `run --json`, `store export`, CK's logs and other tools' tables."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from ckprof.profiler.io.formats.lines import without_colours
from ckprof.profiler.io.formats.lists import is_tools_file, listing_for
from ckprof.profiler.io.formats.registration import HEAD_LINES
from ckprof.profiler.io.review.baselines import tabled_outcomes
from ckprof.profiler.io.review.ck_logs import Log, holds_time
from ckprof.profiler.io.review.outcomes import Outcome, merged
from ckprof.profiler.io.review.run_records import run_outcome
from ckprof.profiler.io.review.stored import exported_outcomes
from ckprof.profiler.select.store.exchange import record_in
from ckprof.profiler.select.store.records import Record
from ckprof.registry.errors import InputError
from ckprof.registry.reading import file_lines, name_of_file

MOST_RESULTS = 1_000_000
# The keys identify a JSON line even if its start is missing, or other text comes before it.
_JSON = re.compile(r'^\s*(?:\[\s*)?\{\s*(?:"|$)|(?:split_k|unused_headers)":')


def read_outcomes(
    paths: Sequence[str], op: str | None = None, ignored_columns: Sequence[str] = ()
) -> tuple[list[Outcome], list[str]]:
    """Return the outcomes, and notes on the rows of other tools' tables that were skipped.

    `op` and `ignored_columns` are for those tables, and mean the same as for a workload.
    """
    outcomes, notes = list[Outcome](), list[str]()
    for path in paths:
        name, rest = name_of_file(path), file_lines(path)
        first = list(islice(rest, HEAD_LINES))
        has_results = any(_JSON.search(line) or holds_time(line) for line in first)
        if has_results or not is_tools_file(first, name):
            outcomes += _results(chain(first, rest), name)
            continue
        listing = listing_for(name, ignored_columns)
        outcomes += tabled_outcomes(chain(first, rest), listing, op)
        notes += (f"{name}: {text}" for text in listing.notes)
    return merged(outcomes), notes


def _results(lines: Iterable[str], name: str) -> list[Outcome]:
    """One bad line makes its file an error, since a missing result could change the verdict."""
    log, results = Log(), 0
    runs: list[Outcome] = []
    records: list[Record] = []
    for number, line in enumerate(lines, start=1):
        try:
            if not _JSON.search(line):
                log.add(without_colours(line))
            elif "compile_key" in (record := _object(line)):
                records.append(record_in(line))
            else:
                runs.append(run_outcome(record))
                results += len(runs[-1].rows)
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
        if results + len(records) + log.size > MOST_RESULTS:
            raise InputError(f"{name} holds more than the limit of {MOST_RESULTS:,} results")
    try:
        outcomes = [*runs, *exported_outcomes(records), *log.outcomes()]
    except InputError as error:
        raise InputError(f"{name} holds results that this ckprof cannot read: {error}") from None
    if not any(outcome.rows for outcome in outcomes):
        raise InputError(
            f"{name} holds no results; expected those of `ckprof run --json`, `ckprof store "
            "export`, CK's programs, hipblaslt-bench, rocblas-bench, TunableOp or AITER"
        )
    return outcomes


def _object(line: str) -> dict[str, object]:
    advice = "each line must hold one whole JSON object"
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{advice} ({getattr(error, 'msg', 'it is too large')})") from None
    if not isinstance(record, dict):
        raise InputError(advice)
    return record
