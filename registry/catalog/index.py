"""The index of the user's own families, so that they are validated once and not at every start.

It is stamped with a hash of everything that it was derived from: those families, the shipped
ones and the code of the models. An index that has another stamp, or is damaged, is built again.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.registry.catalog.declarations import Declaration, Place
from ckprof.registry.catalog.extensions import model_files
from ckprof.registry.catalog.families_yaml import MOST_MIB
from ckprof.registry.catalog.type_strings import instance_model
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.home import home
from ckprof.registry.reading import read_file

_PACKAGE = Path(__file__).parents[2]
_SCHEMA = """
CREATE TABLE about (stamp TEXT, notes TEXT);
CREATE TABLE declared (uid TEXT UNIQUE, op TEXT, dtype TEXT, facts TEXT);
CREATE INDEX by_operation ON declared (op, dtype);
"""

Reader = Callable[[list[str]], Iterable[Declaration]]
"""Validates the families, and appends any notes for the user to the list."""


class Index:
    """An SQLite file in ckprof's home. If that cannot be written, the index stays in memory."""

    def __init__(self, files: Sequence[Path], read: Reader) -> None:
        names = json.dumps([(str(file), str(file.resolve())) for file in files])
        path = home() / "index-1" / f"{hashlib.sha256(names.encode()).hexdigest()[:32]}.sqlite"
        stamp = _stamp(files)
        # A pipe can be read only once, so it has no stamp.
        if not (stamp and self._open(path, stamp)):
            self._build(read, stamp)
            if stamp and stamp == _stamp(files):
                self._save(path)

    def starting_with(self, prefix: str) -> list[str]:
        query = "SELECT uid FROM declared WHERE uid BETWEEN ?1 AND ?1 || 'g'"
        is_hex = not prefix.strip("0123456789abcdef")
        return [uid for [uid] in self._database.execute(query, [prefix])] if is_hex else []

    def get(self, uid: str) -> Declaration | None:
        return next(self._select("uid = ?", [uid]), None)

    def declarations(self, op: str, dtypes: Sequence[str]) -> Iterator[Declaration]:
        marks = ",".join("?" * len(dtypes))
        return self._select("op = ?" + f" AND dtype IN ({marks})" * bool(dtypes), [op, *dtypes])

    def _select(self, condition: str, values: Sequence[str]) -> Iterator[Declaration]:
        query = f"SELECT op, facts FROM declared WHERE {condition} ORDER BY rowid"
        for op, facts in self._database.execute(query, values).fetchall():
            kernel, fields, targets, optional, retired, path, *within = json.loads(facts)
            yield Declaration(
                instance_model(op, kernel),
                fields,
                tuple(TARGETS[name] for name in targets),
                tuple(TARGETS[name] for name in optional),
                retired,
                Place(Path(path), *within),
            )

    def _open(self, path: Path, stamp: str) -> bool:
        with suppress(sqlite3.Error, ValueError):
            address = f"{path.as_uri()}?immutable=1&mode=ro"
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            [(found, notes)] = self._database.execute("SELECT * FROM about")
            self.notes: list[str] = json.loads(notes)
            if found == stamp:
                return True
            self._database.close()
        return False

    def _build(self, read: Reader, stamp: str | None) -> None:
        self.notes = []
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        with self._database as rows:
            rows.executemany("INSERT INTO declared VALUES (?,?,?,?)", map(_row, read(self.notes)))
            rows.execute("INSERT INTO about VALUES (?,?)", (stamp, json.dumps(self.notes)))

    def _save(self, path: Path) -> None:
        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent) as folder:
                partial = Path(folder, path.name)
                self._database.execute("VACUUM INTO ?", [str(partial)])
                partial.replace(path)


def _row(found: Declaration) -> tuple[str, str, str, str]:
    instance, place = found.instance, found.place
    targets = [[each.name for each in part] for part in (found.targets, found.optional_targets)]
    facts = instance.kernel, instance.fields, *targets, found.retired, str(place.path), *place[1:]
    return found.uid, instance.op, instance.dtype.name, json.dumps(facts)


def _stamp(files: Sequence[Path]) -> str | None:
    if not all(map(os.path.isfile, files)):
        return None
    digest = hashlib.sha256(_package_digest())
    for file in (*files, *filter(os.path.isfile, model_files())):
        digest.update(hashlib.sha256(read_file(file, MOST_MIB).encode()).digest())
    return digest.hexdigest()


@cache
def _package_digest() -> bytes:
    digest = hashlib.sha256(str(_PACKAGE).encode())
    for folder, pattern in (("registry", "*.py"), ("instances", "*.y*ml")):
        for file in sorted((_PACKAGE / folder).rglob(pattern)):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.digest()
