"""The times of our kernels beside those of a framework's own kernels.

They are valid only for one installation and its settings, so they have a table of their own, which
`store export` leaves out.
"""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from ckprof.profiler.measure.results import Timing
from ckprof.profiler.select.store.database import Store

_TABLE = "CREATE TABLE IF NOT EXISTS races (terms TEXT PRIMARY KEY, timings TEXT)"
_TIMINGS = TypeAdapter(list[Timing])


class Races(Store):
    """`terms` is a text that describes everything on which the times depend."""

    def timings(self, terms: str) -> list[Timing]:
        if not self._rows("SELECT 1 FROM sqlite_master WHERE name='races'"):
            return []
        rows = self._rows("SELECT timings FROM races WHERE terms=?", terms)
        try:
            return _TIMINGS.validate_json(rows[0][0]) if rows else []
        except ValidationError:
            raise self._error("read", "a record is damaged") from None

    def add_timings(self, terms: str, timings: Sequence[Timing]) -> None:
        with self._transaction() as database:
            database.execute(_TABLE)
            row = terms, _TIMINGS.dump_json(list(timings))
            database.execute("INSERT OR REPLACE INTO races VALUES (?,?)", row)
