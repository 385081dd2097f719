"""Runs an object in a child process, so that a crash or a hang there does not harm the caller.

The process is started with `python -m` and never forked. Callers therefore need no main guard, and
the child does not inherit their GPU context.
"""

import os
import pkgutil
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO, Generic, TypeVar, TypeVarTuple, cast

from ckprof.registry.core.package import PACKAGE
from ckprof.registry.errors import CkprofError

Service = TypeVar("Service")
Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")

_REPORTED_CHARACTERS = 600
_EXIT_S = 5


class ChildDiedError(CkprofError):
    """The process ended in the middle of a call."""


class ChildKilledError(ChildDiedError):
    """It was ended from outside, by a person, a batch system or a shortage of memory."""


class DeadlineError(CkprofError):
    """A call took too long, and its process was ended."""


class Child(Generic[Service]):
    """A process that holds one object of the class `service`, and runs its methods one at a time.

    The class must be importable, and its methods, arguments and results must be picklable.
    """

    def __init__(self, service: type[Service]) -> None:
        name = f"{service.__module__}:{service.__qualname__}"
        self._connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": _import_path()},
                process_group=0,  # The parent handles Ctrl-C.
            )
        self.close = weakref.finalize(self, _end, self._process, self._output)

    @property
    def alive(self) -> bool:
        return self.close.alive and self._process.poll() is None

    def call(
        self,
        method: Callable[[Service, *Arguments], Returned],
        *arguments: *Arguments,
        deadline_s: float | None = None,
    ) -> Returned:
        """Run a method of the service. A `CkprofError` that it raises is raised again here."""
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(deadline_s):
                raise DeadlineError(f"no answer within {deadline_s:.3g} s")
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            status = _exit_status(self._process)
            killed = status in (-signal.SIGKILL, -signal.SIGTERM)
            kind = ChildKilledError if killed else ChildDiedError
            raise kind(self._post_mortem(status)) from None
        except BaseException:
            self.close()  # A late answer would be mistaken for that of the next call.
            raise
        if error:
            raise error
        return cast(Returned, result)

    def _post_mortem(self, status: int | None) -> str:
        cause: str | None = "it hung while exiting"
        if status is not None:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        said = ""
        if self.close.alive:
            self._output.seek(0)
            said = self._output.read().decode(errors="replace").strip()[-_REPORTED_CHARACTERS:]
            self.close()
        return f"the process died ({cause})" + (f": {said}" if said else "")


def _serve(service_name: str, descriptor: str) -> None:
    """Answer the parent's calls until it goes away."""
    _leave_no_core_file()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    service, connection = pkgutil.resolve_name(service_name)(), Connection(int(descriptor))
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((method(service, *arguments), None))
        except CkprofError as error:
            connection.send((None, error))


def _leave_no_core_file() -> None:
    """The parent reports a crash. ROCm would also write the GPU's memory to a `gpucore` file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Later releases of ROCm ignore that limit when the system sends core dumps to a program.
    os.environ["HSA_DISABLE_COREDUMP_ON_EXCEPTION"] = "1"


def _exit_with_parent() -> None:
    """Leave even if the main thread is stuck in a kernel that never ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _import_path() -> str:
    """The parent's import path, without the entries that depend on the current folder."""
    folders = [folder for folder in sys.path if Path(folder).is_absolute()]
    root = str(PACKAGE.parent)
    return os.pathsep.join(folders if root in folders else [root, *folders])


def _end(process: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
    assert process.stdin
    with output, process.stdin:
        process.kill()
        _exit_status(process)


def _exit_status(process: "subprocess.Popen[bytes]") -> int | None:
    """None if it does not exit soon. No signal ends a process that hangs in a GPU's driver."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(_EXIT_S)
    return None


if __name__ == "__main__":
    _serve(*sys.argv[1:])
