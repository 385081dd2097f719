"""Tables that people write. Their columns are the named options of an operation."""

from collections.abc import Collection

from ckprof.profiler.io.formats.registration import Table
from ckprof.profiler.io.formats.rows import known_columns, request_of

_FEWEST_KNOWN_COLUMNS = 2


def _recognises(columns: Collection[str], source: str) -> bool:
    return len(set(columns).intersection(known_columns())) >= _FEWEST_KNOWN_COLUMNS


TABLES = [
    Table(
        _recognises,
        known_columns,
        lambda row, op, _: [request_of(row, op)],
        is_machine_written=False,
    )
]
