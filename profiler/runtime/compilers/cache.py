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
from typing import Any, Self, TypeAlias

from ckprof.profiler.runtime.compilers import eviction
from ckprof.profiler.runtime.compilers.base import (
    KERNELS,
    Binary,
    Compiled,
    Compiler,
    Identified,
    RejectedError,
    Resources,
)
from ckprof.profiler.runtime.compilers.language import language_of
from ckprof.profiler.runtime.compilers.source import Source, source_of
from ckprof.registry.core.launch import AnyLaunch, Launch, Unit
from ckprof.registry.errors import CompileError
from ckprof.registry.home import FILE_MODE, CacheError, in_home, location, make_folder, write_file

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_FOLDER_OF_INCLUDE = re.compile(rb'(?<=#include ")/[^"]*/')
_FOREIGN_FACTS = ("compiler", "shared_bytes")
_NO_ROOM = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)

HeaderDigests: TypeAlias = dict[tuple[bytes | str, ...], bytes]


def unwritable(error: OSError) -> CacheError:
    return CacheError(
        f"cannot write the kernel cache in {location()}: {error.strerror or error}.\n"
        "  Make room there, or set CKPROF_HOME to a folder that can be written."
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def compile_key(compiler: Identified, source: Source, headers: HeaderDigests | None = None) -> str:
    """A hash of the compiler's identity, the source, and the text of every header it reaches.

    Calls for one compiler that share `headers` read the files only once.
    """
    headers = {} if headers is None else headers
    if isinstance(source, Unit):
        return _unit_key(compiler, source, headers)
    text = source.encode()
    if (includes := tuple(_INCLUDE.findall(text))) not in headers:
        seen = {str(KERNELS / name) for name in compiler.unused_headers}
        headers[includes] = b"".join(_reached(includes, str(KERNELS), seen))
    # Where a user's header lies does not matter, so results stay valid on other machines.
    digests = _digests(compiler.identity.encode(), _FOLDER_OF_INCLUDE.sub(b"", text))
    digests += headers[includes]
    return hashlib.sha256(digests).hexdigest()[:32]


def _unit_key(compiler: Identified, unit: Unit, headers: HeaderDigests) -> str:
    includes = _INCLUDE.findall(unit.text.encode())
    if (reach := (*includes, *unit.folders)) not in headers:
        headers[reach] = b"".join(_reached(includes, str(KERNELS), set(), unit.folders))
    identity = language_of(unit).identity(unit, compiler)
    texts = (unit.language, compiler.target.name, identity, unit.text, *unit.flags)
    return hashlib.sha256(_digests(*map(str.encode, texts)) + headers[reach]).hexdigest()[:32]


def own_headers(launch: AnyLaunch) -> list[Path]:
    """The user's headers that a launch's source reaches, without ckprof's own."""
    reached: set[str] = set()
    if not isinstance(launch, Launch):
        includes = _INCLUDE.findall(launch.unit.text.encode())
        list(_reached(includes, str(KERNELS), reached, launch.unit.folders))
    elif Path(launch.header).is_absolute():
        list(_reached([os.fsencode(launch.header)], str(KERNELS), reached))
    return [path for path in map(Path, reached) if not path.is_relative_to(KERNELS)]


def _digests(*texts: bytes) -> bytes:
    return b"".join(hashlib.sha256(text).digest() for text in texts)


def build(compiler: Compiler, launch: AnyLaunch) -> Binary:
    """The launch's binary, compiled now unless the cache has it. May raise `CompileError`."""
    return _build(compiler, source_of(launch, compiler.target))


class Builder:
    """Compiles in the background on every usable core, in order, and each source only once."""

    def __init__(self, cores: int | None = None) -> None:
        self._pool = ThreadPoolExecutor(cores or usable_cores())
        self._builds: dict[tuple[Compiler, Source], Future[Binary]] = {}

    def submit(self, compiler: Compiler, launch: AnyLaunch) -> Future[Binary]:
        return self.submit_source(compiler, source_of(launch, compiler.target))

    def submit_source(self, compiler: Compiler, source: Source) -> Future[Binary]:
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
        for language in {language_of(it) for _, it in self._builds if isinstance(it, Unit)}:
            language.release()


def _reached(
    includes: Sequence[bytes], folder: str, seen: set[str], searched: Sequence[str] = ()
) -> Iterator[bytes]:
    """The digest of each header that these includes reach, found as the compilers find them.

    Every file is read, since an edit can keep its size and date. This runs for every kernel of a
    search, even a cached one, so it uses strings, which are much quicker than `Path`.
    """
    for name in includes:
        places = _places(name, folder, *searched, KERNELS)
        header = next((each for each in places if each in seen or os.path.isfile(each)), None)  # noqa: PTH113
        if header and header not in seen:
            seen.add(header)
            with open(header, "rb", buffering=0) as file:  # noqa: PTH123
                digest, inner = _digest_and_includes(file.readall())
            yield digest
            yield from _reached(inner, os.path.dirname(header), seen, searched)  # noqa: PTH120


@lru_cache(maxsize=4096)
def _places(name: bytes, *folders: str | Path) -> list[str]:
    """Where an included header may lie."""
    return [os.path.normpath(Path(folder, os.fsdecode(name))) for folder in folders]


@lru_cache(maxsize=2048)
def _digest_and_includes(text: bytes) -> tuple[bytes, list[bytes]]:
    return _digests(text), _INCLUDE.findall(text)


def _build(compiler: Compiler, source: Source) -> Binary:
    key = compile_key(compiler, source)
    folder = eviction.use(in_home(eviction.KERNEL_FOLDER, key))
    entry = Binary(key, folder / "kernel.bin", None)
    return _read(entry) or _fill(entry, compiler, source) or _build(compiler, source)


def _fill(entry: Binary, compiler: Compiler, source: Source) -> Binary | None:
    """Compile into the entry. Returns None if a header changed meanwhile, since the key is then
    wrong.
    """
    from filelock import FileLock

    try:
        make_folder(entry.path.parent)
        with FileLock(entry.path.with_name("lock"), mode=FILE_MODE):
            if found := _read(entry):
                return found
            compiled = _compiled_unless_rejected(entry, compiler, source)
            if compile_key(compiler, source) != entry.key:
                return None
            _write(entry, source, compiled)
    except OSError as error:
        raise unwritable(error) from error
    eviction.added(entry.path.parent)
    return replace(entry, resources=compiled.resources, **_foreign_facts(compiled))


def _compiled_unless_rejected(entry: Binary, compiler: Compiler, source: Source) -> Compiled:
    rejection = entry.path.with_name("rejection.txt")
    if rejection.exists():
        raise RejectedError(rejection.read_text(errors="replace"))
    try:
        return _compiled(compiler, source)
    except RejectedError as error:
        if compile_key(compiler, source) == entry.key:
            write_file(rejection, str(error).encode())
        raise


def _compiled(compiler: Compiler, source: Source) -> Compiled:
    """Compile, but report a full disk as a `CacheError`, so that the kernel is not blamed."""
    try:
        if isinstance(source, Unit):
            return language_of(source).compile(source, compiler)
        return compiler.compile(source)
    except CompileError as error:
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            raise CacheError(
                f"the compiler cannot write its files: {cause}.\n"
                f"  Make room in {gettempdir()} and {location()}, or set TMPDIR and CKPROF_HOME."
            ) from error
        raise


def _foreign_facts(compiled: Compiled) -> dict[str, Any]:
    return {key: getattr(compiled, key) for key in _FOREIGN_FACTS}


def _checksums(entry: Binary) -> list[str]:
    paths = [entry.path, entry.source_path, entry.assembly_path]
    if entry.companion_path.exists():
        paths.append(entry.companion_path)
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


def _manifest_path(entry: Binary) -> Path:
    return entry.path.with_name("manifest.json")


def _read(entry: Binary) -> Binary | None:
    try:
        manifest = json.loads(_manifest_path(entry).read_bytes())
        if manifest["key"] != entry.key or manifest["checksums"] != _checksums(entry):
            return None
        resources = manifest["resources"] and Resources(**manifest["resources"])
        facts = {key: manifest[key] for key in _FOREIGN_FACTS if key in manifest}
        return replace(entry, resources=resources, **facts)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _write(entry: Binary, source: Source, compiled: Compiled) -> None:
    write_file(entry.path, compiled.code)
    write_file(entry.source_path, (source.text if isinstance(source, Unit) else source).encode())
    write_file(entry.assembly_path, compiled.assembly.encode())
    if compiled.companion:
        write_file(entry.companion_path, compiled.companion)
    resources = asdict(compiled.resources) if compiled.resources else None
    manifest = {"key": entry.key, "checksums": _checksums(entry), "resources": resources}
    write_file(
        _manifest_path(entry),
        json.dumps({**manifest, **_foreign_facts(compiled)}).encode(),
    )
