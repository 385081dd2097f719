"""The bundled clang and lld, which come inside the `ziglang` package's one executable."""

import subprocess
from functools import cache
from importlib import metadata, util
from pathlib import Path

from ckprof.registry.errors import CompileError


@cache
def _executable() -> Path:
    package = util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise CompileError(
            "the bundled compiler for AMD targets and the emulator is missing; "
            "install it with `pip install ziglang`"
        )
    return Path(package.origin).with_name("zig")


@cache
def zig_version() -> str:
    """The package's version, which fixes clang's. Asking starts no process."""
    _executable()
    return metadata.version("ziglang")


def run_zig(*arguments: str | Path) -> str:
    """Run `zig ARGUMENTS` and return its standard output, or raise `CompileError`.

    Use only `clang` and `ld.lld`. They go straight to LLVM, whereas `zig cc` would fill a cache of
    zig's own, which has no size limit.
    """
    try:
        finished = subprocess.run(
            [_executable(), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise CompileError(f"cannot start the bundled compiler: {error}") from error
    if finished.returncode:
        raise CompileError(
            finished.stderr.strip() or f"the compiler ended with status {finished.returncode}"
        )
    return finished.stdout


def zig_library() -> Path:
    """The folder with the package's headers of C and C++."""
    return _executable().with_name("lib")
