"""The files that commands write."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ckprof.registry.errors import InputError

STANDARD_OUTPUT = Path("-")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An earlier file stays as it is until the new one is complete. A pipe is simply written."""
    if path == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as pipe:
                yield pipe
            return
        with TemporaryDirectory(dir=path.resolve().parent, prefix=".ckprof-") as folder:
            with (draft := Path(folder, "draft")).open("wb") as file:
                yield file
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
