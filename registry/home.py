"""Where ckprof keeps its files, and who may have written them.

The home holds shared libraries and code objects, and the results that decide which of them run.
Nothing is therefore read from a place that every user of the machine can write to.
"""

import os
import shlex
import stat
import uuid
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from ckprof.registry.errors import CkprofError

# The umask still applies to these modes, so it decides whether the group may write.
FILE_MODE = 0o664
_FOLDER_MODE = 0o775

_STORE = "store.sqlite"
_DATA_FOLDERS = ("models", "index-1")


class CacheError(CkprofError):
    """The home, or a cache in it, cannot be used. No kernel is to blame for this."""


class _Found(NamedTuple):
    """A file or a folder, under a path that contains no symbolic link."""

    path: str
    status: os.stat_result


def location() -> Path:
    """`CKPROF_HOME`, or the user's cache folder. Use `home` or `in_home` to read from it."""
    chosen = os.environ.get("CKPROF_HOME")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("ckprof")


def home() -> Path:
    """The home, for those who use the store, the rankers or the index of the user's families.

    Raises `CacheError` if everyone can write to one of them. Their folders are created here, so
    that they get safe permissions under any umask.
    """
    folder = location()
    if found := _open_home(folder):
        _enter(found, _STORE)
        for name in _DATA_FOLDERS:
            if inner := _enter(found, name):
                _check_files_once(inner.path, inner.status.st_ctime_ns)
            else:
                with suppress(OSError):
                    make_folder(folder / name)
    return folder


def in_home(*names: str) -> Path:
    """The path of a file or a folder in the home. It need not exist yet.

    Raises `CacheError` if everyone can write to it, to a file in it, or to a folder on the way.
    """
    folder = location()
    found = _open_home(folder)
    for name in names:
        found = found and _enter(found, name)
    if found:
        _check_files(found)
    return folder.joinpath(*names)


def make_folder(folder: Path) -> None:
    """Create a folder and its parents. `Path.mkdir` would give the parents the default mode."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(_FOLDER_MODE, exist_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Write a file in the home. A reader sees either the old content or all of the new."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        partial.touch(FILE_MODE)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _open_home(folder: Path) -> _Found | None:
    """A missing home is created first, so that nobody else can create it after the check."""
    root = _Found(os.sep, os.lstat(os.sep))
    if found := _enter(root, str(folder)):
        return found
    with suppress(OSError):
        make_folder(folder)
    return _enter(root, str(folder))


def _enter(folder: _Found, route: str) -> _Found | None:
    """Check a part of the home, for which the sticky bit is no excuse. None if it is absent."""
    try:
        found = _follow(folder, route)
    except OSError:
        return None  # Whoever opens it will get the same error, and can say what it was for.
    if found.status.st_mode & stat.S_IWOTH:
        command = f"chmod -R o-w {shlex.quote(found.path)}"
        raise _refusal(f"everyone can write to {found.path}", command)
    return found


def _follow(here: _Found, route: str) -> _Found:
    """Resolve a path as the system does, and check each folder that it passes through.

    Every selection waits for this, and strings are quicker than `Path`.
    """
    if route.startswith(os.sep):
        here = _Found(os.sep, os.lstat(os.sep))
    for name in filter(None, route.split(os.sep)):  # noqa: PTH206
        is_open = here.status.st_mode & stat.S_IWOTH
        if is_open and not here.status.st_mode & stat.S_ISVTX:
            cause = f"everyone can write to {here.path}, and so replace what is in it"
            raise _refusal(cause, f"chmod o-w {shlex.quote(here.path)}")
        path = os.path.normpath(os.path.join(here.path, name))  # noqa: PTH118
        status = os.lstat(path)
        if is_open and not _is_ours(status, here.status):
            cause = f"{path} belongs to another user, and everyone can create files beside it"
            raise _refusal(cause, f"sudo chown -hR {os.geteuid()} {shlex.quote(path)}")
        if stat.S_ISLNK(status.st_mode):
            Path(path).stat()  # This raises for a loop of links.
            here = _follow(here, str(Path(path).readlink()))
        else:
            here = _Found(path, status)
    return here


def _is_ours(status: os.stat_result, sticky_folder: os.stat_result) -> bool:
    """In a sticky folder such as /tmp, nobody can replace our files, but anyone can add one."""
    is_teams = status.st_mode & stat.S_IWGRP and status.st_gid in (os.getegid(), *os.getgroups())
    return bool(is_teams) or status.st_uid in (os.geteuid(), 0, sticky_folder.st_uid)


def _check_files(folder: _Found) -> None:
    with suppress(OSError):
        for name in os.listdir(folder.path):  # noqa: PTH208
            _enter(folder, name)


@lru_cache(maxsize=16)
def _check_files_once(folder: str, changed_ns: int) -> None:
    """The files are examined again when one is added or replaced, which changes `changed_ns`."""
    with suppress(OSError):
        _check_files(_Found(folder, os.lstat(folder)))


def _refusal(cause: str, command: str) -> CacheError:
    return CacheError(
        f"ckprof loads nothing from {location()}, because {cause}.\n"
        f"  If you trust what is there, run `{command}`. "
        "Otherwise set CKPROF_HOME to a folder of your own."
    )
