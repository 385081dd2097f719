"""Keeps the home's caches under their size limit, by deleting what was used least recently.

An entry is a compiled kernel, a set of headers that a fleet has sent, or an index of families. The
store and the rankers are not entries, and are never deleted.

Measuring the caches takes a pass over all of their files. A small file, the ledger, therefore says
how much may still be added, and the next pass comes when that room is used up or a day has gone by.
"""

import atexit
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ckprof.profiler.runtime.compilers import leases
from ckprof.registry.home import CacheError, location, make_folder, write_file

KERNEL_FOLDER = "kernels-2"
"""The number is the entries' format. Versions of ckprof with different formats can share a home."""

VARIABLE = "CKPROF_CACHE_LIMIT"
_DEFAULT_LIMIT = "4GiB"
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) *(?:([KMGT])iB|B?)", re.IGNORECASE)
# A pass frees this share of the limit, so that many kernels fit before the next one.
_SLACK = 0.1
_DAY_S = 24 * 60 * 60
_LEDGER = Path(KERNEL_FOLDER, ".ledger")
# The folders of other versions of ckprof count too, so that their space is reclaimed.
_FOLDERS = ("kernels-[0-9]*", "index-[0-9]*", "headers")
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(\.sqlite)?")


class _Ledger(NamedTuple):
    limit: int
    room: int
    """The bytes that may be added before the next pass."""
    measured_s: float


class _Entry(NamedTuple):
    used_s: float
    size: int
    path: Path


def use(entry: Path) -> Path:
    """Mark an entry as just used, and keep it for as long as this process lives.

    Call this before reading or creating the entry, whose path it returns.
    """
    # A read-only cache is still usable. Only adding to it reports an error.
    with suppress(OSError):
        make_folder(entry.parent)
        leases.take(entry)
        os.utime(entry)
    _check_once(location(), _limit())
    return entry


def added(path: Path) -> None:
    """Count a new file or folder against the limit."""
    trim_if_due(sum(map(_size, _statuses(path))))


def trim_if_due(added_bytes: int = 0) -> None:
    """Subtract new bytes from the ledger, and make a pass if its room is used up.

    The ledger has no lock. If two writers race, the next pass makes up for the lost count.
    """
    home, limit = location(), _limit()
    ledger = _read_ledger(home, limit)
    if ledger and added_bytes <= ledger.room:
        if added_bytes:
            _write_ledger(home, ledger._replace(room=ledger.room - added_bytes))
    elif _is_writable(home) and not _trim(home, limit):
        _trim_at_exit(home, limit)


@cache
def _check_once(home: Path, limit: int) -> None:
    """A process that finds all of its kernels must still notice that the limit was lowered."""
    trim_if_due()


@cache
def _trim_at_exit(home: Path, limit: int) -> None:
    """The entries that this process uses can go only when it has finished with them."""
    atexit.register(_trim, home, limit, is_exiting=True)


def _is_writable(home: Path) -> bool:
    return any(os.access(folder, os.W_OK) for folder in (home, home / KERNEL_FOLDER))


def _limit() -> int:
    text = os.environ.get(VARIABLE, "").strip() or _DEFAULT_LIMIT
    if not (match := _SIZE.fullmatch(text)):
        raise CacheError(f"{VARIABLE} is {text[:40]!r}; write bytes, KiB, MiB, GiB or TiB")
    return int(float(match[1]) * 2 ** (10 * " KMGT".index((match[2] or " ").upper())))


def _read_ledger(home: Path, limit: int) -> _Ledger | None:
    """None if the ledger is missing, damaged, old or for another limit."""
    with suppress(OSError, ValueError, TypeError):
        ledger = _Ledger(**json.loads((home / _LEDGER).read_bytes()))
        is_recent = abs(time.time() - ledger.measured_s) < _DAY_S
        if ledger.limit == limit and ledger.room >= 0 and is_recent:
            return ledger
    return None


def _write_ledger(home: Path, ledger: _Ledger) -> None:
    with suppress(OSError):
        make_folder(home / KERNEL_FOLDER)
        write_file(home / _LEDGER, json.dumps(ledger._asdict()).encode())


def _trim(home: Path, limit: int, *, is_exiting: bool = False) -> bool:
    """Make one pass. Returns False if entries that are in use leave too little room."""
    entries = sorted(_entries(home))
    total, slack = sum(entry.size for entry in entries), int(limit * _SLACK)
    for entry in entries:
        if total <= limit - slack:
            break
        if _delete(entry, is_exiting=is_exiting):
            total -= entry.size
    if home.is_dir():  # A temporary home may be gone by the time the process exits.
        _write_ledger(home, _Ledger(limit, max(limit - total, slack), time.time()))
    return total <= limit - slack


def _entries(home: Path) -> Iterator[_Entry]:
    for folder in (folder for pattern in _FOLDERS for folder in home.glob(pattern)):
        is_leased = leases.are_kept_in(folder)
        for path in folder.glob("*"):
            if _ENTRY_NAME.fullmatch(path.name) and (statuses := list(_statuses(path))):
                # Folders without leases are not marked by `use`, so the last read counts there.
                files = statuses[1:] or statuses
                read_s = 0 if is_leased else max(status.st_atime for status in files)
                yield _Entry(max(statuses[0].st_mtime, read_s), sum(map(_size, statuses)), path)


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """The status of a path and of everything below it. Another process may be deleting them."""
    with suppress(OSError):
        yield path.lstat()
        if not path.is_symlink():
            yield from (inner.lstat() for inner in path.rglob("*"))


def _size(status: os.stat_result) -> int:
    return max(status.st_size, 512 * status.st_blocks)


def _delete(entry: _Entry, *, is_exiting: bool) -> bool:
    """Returns False if the entry is in use, or cannot be deleted."""
    path = entry.path
    try:
        if path.is_file():
            path.unlink()  # A process that has an index open can go on reading it.
        elif leases.are_kept_in(path.parent):
            with leases.excluding_users(path, except_this_process=is_exiting):
                shutil.rmtree(path)
        elif time.time() - entry.used_s > _DAY_S:
            # An older ckprof takes no leases, and the system notes reads only once a day.
            shutil.rmtree(path)
    except OSError:
        pass
    return not os.path.lexists(path)
