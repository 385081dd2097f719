"""The content-addressed cache of compiled kernels.

An entry is a folder named by its compile key. Each file arrives by renaming, and the manifest,
which holds the key and the others' checksums, arrives last. Readers therefore never wait for a
writer, and an entry that is cut short, half written or copied from another key is a miss.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from tempfile import gettempdir
from typing import Protocol, Self, TypeAlias

from ckprof.profiler.runtime.compilers import eviction
from ckprof.profiler.runtime.compilers.base import KERNELS, Binary, Compiled, Compiler, Resources
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.registry.core.launch import Launch
from ckprof.registry.errors import CompileError
from ckprof.registry.home import FILE_MODE, CacheError, in_home, location, make_folder, write_file

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_FOLDER_OF_INCLUDE = re.compile(rb'(?<=#include ")/[^"]*/')
_NO_ROOM = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)

HeaderDigests: TypeAlias = dict[tuple[bytes, ...], bytes]


class Identified(Protocol):
    """The parts of a `Compiler` that a compile key depends on."""

    @property
    def identity(self) -> str: ...

    @property
    def unused_headers(self) -> tuple[str, ...]: ...


def unwritable(error: OSError) -> CacheError:
    return CacheError(
        f"cannot write the kernel cache in {location()}: {error.strerror or error}.\n"
        "  Make room there, or set CKPROF_HOME to a folder that can be written."
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def compile_key(compiler: Identified, source: str, headers: HeaderDigests | None = None) -> str:
    """A hash of the compiler's identity, the source, and the text of every header it reaches.

    Calls for one compiler that share `headers` read the files only once.
    """
    headers = {} if headers is None else headers
    text = source.encode()
    if (includes := tuple(_INCLUDE.findall(text))) not in headers:
        seen = {str(KERNELS / name) for name in compiler.unused_headers}
        headers[includes] = b"".join(_reached(includes, str(KERNELS), seen))
    # Where a user's header lies does not matter, so results stay valid on other machines.
    digests = _digests(compiler.identity.encode(), _FOLDER_OF_INCLUDE.sub(b"", text))
    digests += headers[includes]
    return hashlib.sha256(digests).hexdigest()[:32]


def own_headers(header: str) -> list[Path]:
    """A user's header and all that it includes, without ckprof's own headers."""
    reached: set[str] = set()
    if Path(header).is_absolute():
        list(_reached([os.fsencode(header)], str(KERNELS), reached))
    return [path for path in map(Path, reached) if not path.is_relative_to(KERNELS)]


def _digests(*texts: bytes) -> bytes:
    return b"".join(hashlib.sha256(text).digest() for text in texts)


def build(compiler: Compiler, launch: Launch) -> Binary:
    """The launch's binary, compiled now unless the cache has it. May raise `CompileError`."""
    return _build(compiler, source_of(launch, compiler.target))


class Builder:
    """Compiles in the background on every usable core, in order, and each source only once."""

    def __init__(self, cores: int | None = None) -> None:
        self._pool = ThreadPoolExecutor(cores or usable_cores())
        self._builds: dict[tuple[Compiler, str], Future[Binary]] = {}

    def submit(self, compiler: Compiler, launch: Launch) -> Future[Binary]:
        return self.submit_source(compiler, source_of(launch, compiler.target))

    def submit_source(self, compiler: Compiler, source: str) -> Future[Binary]:
        request = compiler, source
        if request not in self._builds:
            self._builds[request] = self._pool.submit(_build, *request)
        return self._builds[request]

    def wait(self) -> None:
        wait(self._builds.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for compiler in {compiler for compiler, _ in self._builds}:
            compiler.release()


def _reached(includes: Sequence[bytes], folder: str, seen: set[str]) -> Iterator[bytes]:
    """The digest of each header that these includes reach, found as the compilers find them.

    Every file is read, since an edit can keep its size and date. This runs for every kernel of a
    search, even a cached one, so it uses strings, which are much quicker than `Path`.
    """
    for name in includes:
        places = _places(name, folder, KERNELS)
        header = next((each for each in places if each in seen or os.path.isfile(each)), None)  # noqa: PTH113
        if header and header not in seen:
            seen.add(header)
            with open(header, "rb", buffering=0) as file:  # noqa: PTH123
                digest, inner = _digest_and_includes(file.readall())
            yield digest
            yield from _reached(inner, os.path.dirname(header), seen)  # noqa: PTH120


@lru_cache(maxsize=4096)
def _places(name: bytes, *folders: str | Path) -> list[str]:
    """Where an included header may lie."""
    return [os.path.normpath(Path(folder, os.fsdecode(name))) for folder in folders]


@lru_cache(maxsize=512)
def _digest_and_includes(text: bytes) -> tuple[bytes, list[bytes]]:
    return _digests(text), _INCLUDE.findall(text)


def _build(compiler: Compiler, source: str) -> Binary:
    key = compile_key(compiler, source)
    folder = eviction.use(in_home(eviction.KERNEL_FOLDER, key))
    entry = Binary(key, folder / "kernel.bin", None)
    return _read(entry) or _fill(entry, compiler, source) or _build(compiler, source)


def _fill(entry: Binary, compiler: Compiler, source: str) -> Binary | None:
    """Compile into the entry. Returns None if a header changed meanwhile, since the key is then
    wrong.
    """
    from filelock import FileLock

    try:
        make_folder(entry.path.parent)
        with FileLock(entry.path.with_name("lock"), mode=FILE_MODE):
            if found := _read(entry):
                return found
            compiled = _compiled(compiler, source)
            if compile_key(compiler, source) != entry.key:
                return None
            _write(entry, source, compiled)
    except OSError as error:
        raise unwritable(error) from error
    eviction.added(entry.path.parent)
    return replace(entry, resources=compiled.resources)


def _compiled(compiler: Compiler, source: str) -> Compiled:
    """Compile, but report a full disk as a `CacheError`, so that the kernel is not blamed."""
    try:
        return compiler.compile(source)
    except CompileError as error:
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            raise CacheError(
                f"the compiler cannot write its files: {cause}.\n"
                f"  Make room in {gettempdir()} and {location()}, or set TMPDIR and CKPROF_HOME."
            ) from error
        raise


def _checksums(entry: Binary) -> list[str]:
    paths = (entry.path, entry.source_path, entry.assembly_path)
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


def _manifest_path(entry: Binary) -> Path:
    return entry.path.with_name("manifest.json")


def _read(entry: Binary) -> Binary | None:
    try:
        manifest = json.loads(_manifest_path(entry).read_bytes())
        if manifest["key"] != entry.key or manifest["checksums"] != _checksums(entry):
            return None
        return replace(
            entry, resources=manifest["resources"] and Resources(**manifest["resources"])
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _write(entry: Binary, source: str, compiled: Compiled) -> None:
    write_file(entry.path, compiled.code)
    write_file(entry.source_path, source.encode())
    write_file(entry.assembly_path, compiled.assembly.encode())
    resources = asdict(compiled.resources) if compiled.resources else None
    manifest = {"key": entry.key, "checksums": _checksums(entry), "resources": resources}
    write_file(_manifest_path(entry), json.dumps(manifest).encode())
