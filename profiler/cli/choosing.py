"""The options and the code that `select` and `export` share."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import typer

from ckprof.profiler.cli.status import Exit, reported
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.terminal import error, gist, note
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.choices import Choice
from ckprof.profiler.select.proposals import Limits
from ckprof.profiler.select.selection import Selector, algorithm_named
from ckprof.registry.catalog import Catalog
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.reading import quoted

_SIZE = re.compile(r"([0-9]{1,18}) *(?:([KMG])iB|B?)", re.IGNORECASE)

Algo = Annotated[
    str | None,
    typer.Option(
        metavar="A",
        help="brute_force measures every candidate, and actor_critic times nothing. "
        "The default is a stored winner that is still valid, or else actor_critic.",
    ),
]
WorkspaceLimit = Annotated[
    str | None, typer.Option(metavar="BYTES", help="The most workspace, as in 0 or 64MiB.")
]
Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="Only results that repeat bit for bit.")
]
Check = Annotated[
    bool,
    typer.Option(
        "--check/--no-check", help="Take only a candidate whose binaries have passed a check."
    ),
]


class Chosen(NamedTuple):
    selector: Selector
    places: list[Choice]
    """The ranking down to the rank that was asked for. Its last entry is the answer."""
    rest: Iterator[Choice]


class Chooser:
    """Chooses for one problem after another. A note that repeats is printed only once."""

    def __init__(self, algo: str | None, workspace_limit: str | None, deterministic: bool) -> None:
        self._algo = algorithm_named(algo)
        self._limits = Limits(_bytes(workspace_limit), deterministic)
        self._said: set[str] = set()
        self.statuses: list[Exit] = []

    def choose(
        self, problem: Problem, known: Catalog, device: DeviceInfo, *, check: bool, rank: int = 1
    ) -> Chosen | None:
        offered = known.instances(problem.op, device.target, problem.dtype.name)
        try:
            with progress() as update:
                selector = Selector(
                    problem,
                    offered,
                    device,
                    self._limits,
                    progress=update,
                    shrink=True,
                    known=known,
                )
                places, rest = selector.choose(self._algo, rank, check=check)
        except CkprofError as trouble:
            self.statuses.append(reported(trouble))
            return None
        for text in (*selector.warnings, *selector.notes):
            if text not in self._said:
                self._said.add(text)
                note(text)
        for failed in selector.failures[:1]:
            error(f"{failed.uid} failed: {failed.status}: {gist(failed.reason)}")
            self.statuses.append(Exit.FAILED)
        return Chosen(selector, places, rest)


def _bytes(text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := _SIZE.fullmatch(text.strip())):
        raise InputError(f"--workspace-limit is {quoted(text)}; write bytes, KiB, MiB or GiB")
    return int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())
