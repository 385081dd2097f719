"""The file that `capture` writes. A later capture recognises it by its first line."""

from functools import partial
from hashlib import sha256
from pathlib import Path

from ckprof.profiler.io.outputs import Output
from ckprof.registry.errors import InputError

_WORDS = "# Written by ckprof.torch.capture, with the digest"


def marked(workload: str) -> str:
    """Prepend a line with the workload's digest, which no longer matches after an edit."""
    return _mark(workload.encode()) + workload if workload else ""


def write(path: Path, text: str, *, has_problems: bool, force: bool) -> None:
    Output(path.absolute(), partial(_refuse_loss, has_problems), force).write(text.encode())


def _refuse_loss(has_problems: bool, path: Path) -> None:
    """Raise the error here, because the message of `Output` would name a command-line option."""
    with path.open("rb") as file:
        first_line = file.readline(len(_mark(b"")))
        if not first_line.startswith(_WORDS.encode()):
            loss = "was not written by capture"
        elif first_line != _mark(file.read()).encode():
            loss = "was edited after capture wrote it"
        elif not has_problems:
            loss = "holds a workload, but this model has no problems"
        else:
            return
    raise InputError(f"{path} {loss}.\n  It is left as it is; force=True replaces it.")


def _mark(workload: bytes) -> str:
    return f"{_WORDS} {sha256(workload).hexdigest()[:16]}\n"
