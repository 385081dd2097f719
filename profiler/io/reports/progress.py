"""Progress, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ckprof.profiler.io.reports.terminal import console

Update: TypeAlias = Callable[[str, int, int], None]
"""Takes a stage's name, the steps done and the steps in all."""

_QUIET_S = 5


@contextmanager
def progress() -> Iterator[Update]:
    """On a terminal, show a bar that vanishes at the end. Otherwise log a line now and then."""
    screen = console(stderr=True)
    if not screen.is_interactive:
        last_line = time.monotonic()

        def log(stage: str, done: int, total: int) -> None:
            nonlocal last_line
            if time.monotonic() - last_line >= _QUIET_S:
                last_line = time.monotonic()
                screen.print(f"{stage}: {done} of {total} done")

        yield log
        return
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeElapsedColumn(), console=screen, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
