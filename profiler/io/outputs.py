"""The one rule for the files that commands write.

A command writes a file that is new or empty. It replaces another only if it recognises the content
as its own kind of output, and nothing in it is lost that the command could not write again.
Otherwise it stops before it does its work, and names `--force`.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeAlias

from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import MIB

STANDARD_OUTPUT = Path("-")

Loss: TypeAlias = Callable[[Path], str | None]
"""Says what replacing a file would lose, as words that follow its name, or returns None."""


def unless_it_matches(pattern: bytes, kind: str) -> Loss:
    """Allow replacing a file that has `pattern` near its start. Such output can be made again."""

    def loss(path: Path) -> str | None:
        with path.open("rb") as file:
            return None if re.search(pattern, file.read(MIB)) else f"is not {kind}"

    return loss


def refusal(name: object, loss: str) -> InputError:
    sentence = f"{name} {loss}" + "." * (not loss.endswith("?"))
    return InputError(f"{sentence}\n  It is left as it is; --force replaces it.")


@dataclass(frozen=True)
class Output:
    """A file that a command is going to write. Pipes and `-` are simply written."""

    path: Path
    loss: Loss
    force: bool

    def check(self) -> None:
        """Raise `InputError` if the file may not or cannot be written. Call it before the work."""
        if not self._is_stream():
            with writing_to(self.path), self._draft_folder():
                self._refuse_loss()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """An earlier file stays as it is until the new one is complete."""
        if self.path == STANDARD_OUTPUT:
            sys.stdout.flush()
            yield sys.stdout.buffer
            return
        with writing_to(self.path):
            if self._is_stream():
                with self.path.open("wb") as pipe:
                    yield pipe
                return
            with self._draft_folder() as folder:
                with (draft := Path(folder, "draft")).open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                # The file may have appeared or changed while the command worked.
                self._refuse_loss()
                if self.path.exists():
                    shutil.copymode(self.path, draft)
                draft.replace(self.path.resolve())

    def write(self, content: bytes) -> None:
        with self.open() as file:
            file.write(content)

    def _is_stream(self) -> bool:
        if self.path == STANDARD_OUTPUT:
            return True
        with writing_to(self.path):
            return self.path.exists() and not (self.path.is_file() or self.path.is_dir())

    def _draft_folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=Path(os.path.realpath(self.path)).parent, prefix=".ckprof-")

    def _refuse_loss(self) -> None:
        try:
            size = self.path.stat().st_size
        except FileNotFoundError:
            return
        if self.path.is_dir():
            raise InputError(f"cannot write {self.path}: it is a folder")
        if size and not self.force and (loss := self.loss(self.path)):
            raise refusal(self.path, loss)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn the system's errors into a message that names the output."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
