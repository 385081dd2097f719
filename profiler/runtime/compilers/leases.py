"""Tells eviction which cache entries a running process has been given.

Each cache folder has one empty lock file, and the name of an entry, which is a hash, picks one byte
of it. A process that uses the entry holds a shared lock on that byte, and eviction needs the
exclusive lock. One descriptor thus covers any number of entries, and the system releases the locks
when the process ends, however it ends.
"""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ckprof.registry.home import FILE_MODE

_LOCK_FILE = ".leases"


@dataclass
class _LockFile:
    descriptor: int
    """It is never closed, since closing any descriptor of a file releases all locks on it."""
    taken: set[str] = field(default_factory=set)
    """A process's own locks never conflict, so it has to remember its leases."""


_OPENED: dict[tuple[int, int], _LockFile] = {}
_THREAD_LOCK = threading.Lock()


def take(entry: Path) -> None:
    """Keep the entry until this process ends. This waits while the entry is being deleted."""
    with _THREAD_LOCK:
        file = _lock_file(entry.parent)
        file.taken.add(entry.name)
        fcntl.lockf(file.descriptor, fcntl.LOCK_SH, 1, _byte_of(entry))


def are_kept_in(folder: Path) -> bool:
    return os.path.lexists(folder / _LOCK_FILE)


@contextmanager
def excluding_users(entry: Path, *, except_this_process: bool) -> Iterator[None]:
    """Keep other processes from taking the entry. Raises `OSError` if one already has."""
    with _THREAD_LOCK:
        file = _lock_file(entry.parent)
        if entry.name in file.taken and not except_this_process:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        fcntl.lockf(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte_of(entry))
        try:
            yield
        finally:
            fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, _byte_of(entry))


def _byte_of(entry: Path) -> int:
    return int(entry.name[:15], 16)


def _lock_file(folder: Path) -> _LockFile:
    """Lock files are identified by inode, since links may give one folder several paths."""
    path = folder / _LOCK_FILE
    with suppress(FileNotFoundError, KeyError):
        return _OPENED[_inode(path.stat())]
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, FILE_MODE)
    except OSError:
        descriptor = os.open(path, os.O_RDONLY)  # That is enough for a shared lock.
    return _OPENED.setdefault(_inode(os.fstat(descriptor)), _LockFile(descriptor))


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
