"""Reads files of results: `run --json`, `store export` and CK's logs, in any mix."""

import json
import re
from collections.abc import Sequence

from ckprof.profiler.io.formats.lines import without_colours
from ckprof.profiler.io.review.ck_logs import Log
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


def read_outcomes(paths: Sequence[str]) -> list[Outcome]:
    """One bad line makes its file an error, since a missing result could change the verdict."""
    return merged(outcome for path in paths for outcome in _read(path))


def _read(path: str) -> list[Outcome]:
    name, log, results = name_of_file(path), Log(), 0
    runs: list[Outcome] = []
    records: list[Record] = []
    for number, line in enumerate(file_lines(path), start=1):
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
            "export`, ckProfiler or tile_example_fmha"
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
