"""The SQLite file. Records are only ever added, and each addition is one transaction.

It uses SQLite's rollback journal. The write-ahead log works neither in a read-only folder nor on
network file systems, where clusters keep their home folders.

Clocks can be wrong, so timestamps are never used for ordering. Records count in the order of their
arrival, and merged records count as older than any that this machine made.
"""

import hashlib
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ckprof.profiler.measure.results import FAILED
from ckprof.profiler.select.store.records import FORMAT, Hardware, Record, fields_of, problem_key
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError
from ckprof.registry.home import home

LOCK_WAIT_S = 30
_PAGE_ROWS = 1000
_SCHEMA = (
    "CREATE TABLE records (id BLOB UNIQUE, op TEXT, problem TEXT, device TEXT, record TEXT)",
    "CREATE INDEX by_problem ON records (problem, device)",
    f"PRAGMA user_version = {FORMAT}",
)
# A store gains these when it is first written to. A release that does not know them ignores them.
_LATER_TABLES = (
    "CREATE TABLE IF NOT EXISTS merged (id BLOB PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS checks (key TEXT, id BLOB, PRIMARY KEY (key, id))",
)
_INSERT = "INSERT OR IGNORE INTO records (id, op, problem, device, record) VALUES (?,?,?,?,?)"
_HOST = re.compile(r'"host":"(?:[^"\\]|\\.)*"')

ADDITIONS: Counter[str] = Counter()
"""Counts the results that this process has added by problem key, and its failures by UID. A cache
of anything derived from the store is out of date when its count changes.
"""


class StoreError(CkprofError):
    """The store cannot be read or written. Nothing in it was changed."""


class Store:
    """Each call has a connection of its own, so threads and processes may share the store."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or home() / "store.sqlite"

    def add(self, records: Iterable[Record], *, merged: bool = False) -> int:
        """Add the records, and return how many were new. `merged` ones come from another store."""
        rows, new = [(record, _row(record)) for record in records], 0
        with self._transaction() as database:
            for record, row in rows:
                is_new = database.execute(_INSERT, row).rowcount
                new += is_new
                if is_new and merged:
                    database.execute("INSERT OR IGNORE INTO merged VALUES (?)", row[:1])
                if key := record.check_key:
                    database.execute("INSERT OR IGNORE INTO checks VALUES (?,?)", (key, row[0]))
        for record, _ in rows:
            count_addition(record)
        return new

    def about(self, problem: Problem, hardware: Hardware) -> list[Record]:
        return self.under(problem_key(problem.op, fields_of(problem)), hardware.name)

    def under(self, problem: str, device: str) -> list[Record]:
        """The records of one problem key on one model of device, oldest first."""
        return self._records("problem=? AND device=?", problem, device)

    def checks(self, key: str) -> list[Record]:
        """The records with one check key, oldest first."""
        return self._records("id IN (SELECT id FROM checks WHERE key=?)", key)

    def type_strings(self, uid_prefix: str) -> set[str]:
        """The type strings of the recorded instances whose UID starts with these digits."""
        records = self._records("instr(record, ?)", f'"uid":"{uid_prefix}')
        return {each.type_string for each in records if each.uid.startswith(uid_prefix)}

    def _records(self, condition: str, *values: object) -> list[Record]:
        order = "id NOT IN (SELECT id FROM merged), rowid"
        rows = self._rows(f"SELECT record FROM records WHERE {condition} ORDER BY {order}", *values)
        try:
            return [Record.model_validate_json(text) for [text] in rows]
        except ValidationError:
            raise self._error("read", "a record is damaged") from None

    def contents(self) -> list[tuple[str, str, str]]:
        """The device, operation and key of each problem that has records."""
        return self._rows("SELECT DISTINCT device, op, problem FROM records ORDER BY 1, 2, 3")

    def lines(self) -> Iterator[str]:
        """Every record as JSON, without the host's name that the first release stored.

        Merged records come first, since they count as older than this store's own. It reads by
        pages, so a slow consumer never blocks a writer.
        """
        for origin in ("IN", "NOT IN"):
            condition = f"rowid>? AND id {origin} (SELECT id FROM merged)"
            query = f"SELECT rowid, record FROM records WHERE {condition} ORDER BY 1 LIMIT ?"
            last = 0
            while page := self._rows(query, last, _PAGE_ROWS):
                last = page[-1][0]
                yield from (_HOST.sub('"host":""', text) for _, text in page)

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._connection("read") as database:
            database.execute("BEGIN")  # One lock serves both reads.
            if not self._has_tables(database):
                return []
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name='checks'").fetchone():
                # The file may be read-only, so empty tables in memory stand in.
                for statement in _LATER_TABLES:
                    database.execute(statement.replace("TABLE", "TEMP TABLE"))
            return database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """All writing goes through here, so a store of a newer format is never changed."""
        with self._connection("write") as database:
            database.execute("BEGIN IMMEDIATE")
            for statement in (() if self._has_tables(database) else _SCHEMA) + _LATER_TABLES:
                database.execute(statement)
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _connection(self, purpose: str) -> Iterator[sqlite3.Connection]:
        try:
            if purpose == "write":
                self.path.parent.mkdir(parents=True, exist_ok=True)
            name = self.path if purpose == "write" or self.path.exists() else ":memory:"
            with closing(sqlite3.connect(name, LOCK_WAIT_S, isolation_level=None)) as database:
                yield database
        except (OSError, sqlite3.Error) as error:
            raise self._error(purpose, getattr(error, "strerror", None) or error) from error

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        [version] = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise StoreError(
                f"the store {self.path} has format {version}, and this ckprof knows only {FORMAT}."
                "\n  Upgrade ckprof, or set CKPROF_HOME to another folder."
            )
        return bool(version)

    def _error(self, purpose: str, cause: object) -> StoreError:
        return StoreError(
            f"cannot {purpose} the store {self.path}: {cause}.\n"
            "  Put that right, move the file away, or set CKPROF_HOME to another folder."
        )


def count_addition(record: Record) -> None:
    """A pass in a plan's check changes no choice, so it does not count."""
    if record.status in FAILED:
        ADDITIONS[record.uid] += 1
    if record.status != "ok" or not record.check_key:
        ADDITIONS[problem_key(record.op, record.problem)] += 1


def _row(record: Record) -> tuple[bytes, str, str, str, str]:
    text = record.model_dump_json(exclude_unset=True)
    problem = problem_key(record.op, record.problem)
    # Other programs reorder keys and respell numbers, so the text cannot identify a record.
    identity = record.run, record.recorded_us, problem, record.uid, record.split_k
    digest = hashlib.sha256(repr(identity).encode()).digest()[:16]
    return digest, record.op, problem, record.environment.hardware.name, text
