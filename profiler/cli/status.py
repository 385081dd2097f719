"""Exit statuses, and the one place where errors become messages."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterable
from enum import IntEnum

from ckprof.profiler.io.reports import terminal
from ckprof.registry.errors import CkprofError, InputError, OutOfMemoryError, UnsupportedError


class Exit(IntEnum):
    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNSUPPORTED = 3


def worst(statuses: Iterable[Exit]) -> Exit:
    rank = (Exit.FINE, Exit.UNSUPPORTED, Exit.FAILED, Exit.BAD_INPUT)
    return max(statuses, key=rank.index, default=Exit.FINE)


def reported(error: CkprofError) -> Exit:
    """Print an error, and return the status that it stands for."""
    terminal.error(error)
    if isinstance(error, InputError | OutOfMemoryError):
        return Exit.BAD_INPUT
    return Exit.UNSUPPORTED if isinstance(error, UnsupportedError) else Exit.FAILED


def guarded(command: Callable[[], int]) -> int:
    """Run a command and return its status. Only a bug in ckprof ends in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command()
        sys.stdout.flush()
    except CkprofError as error:
        return reported(error)
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        terminal.error(f"{error.filename or 'cannot write the output'}: {error.strerror or error}")
        _discard_output()
        return Exit.FAILED
    return status


def _discard_output() -> None:
    """Python flushes once more at exit, which must not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
