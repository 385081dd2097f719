"""Finds the stale results in a store export, which may be of another version's kernels.

Today's sources cannot say whether such a result was valid when it was exported, but the export
itself can. A candidate that was tried again under another compile key shows that its kernel has
changed, and so the kernel's other results from before then are stale too.
"""

from collections import defaultdict
from collections.abc import Sequence

from ckprof.profiler.select.store.records import Record


def without_superseded(records: Sequence[Record]) -> list[Record]:
    """The records are of one problem on one device, oldest first."""
    keys = {(_candidate(each), str(each.checked_problem)): each.compile_key for each in records}
    # For each kernel, the position of the last result that is known to come before a change.
    before_change: dict[str, int] = defaultdict(lambda: -1)
    run_ends = {record.run: position for position, record in enumerate(records)}
    for record in records:
        is_superseded = keys[_candidate(record), str(record.checked_problem)] != record.compile_key
        if is_superseded and record.run != records[-1].run:
            before_change[_kernel(record)] = run_ends[record.run]
    current = {
        _candidate(each)
        for position, each in enumerate(records)
        if position > before_change[_kernel(each)] or each.run == records[-1].run
    }
    return [record for record in records if _candidate(record) in current]


def _candidate(record: Record) -> tuple[str, int]:
    return record.uid, record.split_k


def _kernel(record: Record) -> str:
    return record.type_string.partition("<")[0]
