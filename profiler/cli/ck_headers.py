"""The option `--ck`, which names the user's CK Tile and lets its kernels join a search."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from ckprof.profiler.io.reports.terminal import note
from ckprof.registry.catalog import Catalog
from ckprof.registry.ck_tile.adaptor import adaptor_for
from ckprof.registry.ck_tile.headers import VARIABLE, include_folder, is_asked_for
from ckprof.registry.ck_tile.instance import KERNEL
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import Target


@contextmanager
def headers_at(path: str | None) -> Iterator[None]:
    """The option sets the variable for the time of the command, so that workers inherit it."""
    if path is None:
        yield
        return
    if not path:
        raise InputError("--ck is empty; name a checkout of Composable Kernel")
    before = os.environ.get(VARIABLE, "")
    os.environ[VARIABLE] = path
    try:
        try:
            adaptor_for(include_folder())
        except UnsupportedError as error:
            raise InputError(f"--ck: ckprof {error}") from None
        yield
    finally:
        os.environ[VARIABLE] = before


def _use(context: typer.Context, path: str | None) -> None:
    context.with_resource(headers_at(path))


CkHeaders = Annotated[
    str | None,
    typer.Option(
        "--ck",
        metavar="PATH",
        callback=_use,
        help="A checkout of Composable Kernel, or its include folder, for CK Tile's own kernels. "
        f"It replaces {VARIABLE}.",
    ),
]


def mention_ck(known: Catalog, problems: Iterable[Problem], target: Target) -> None:
    """Say so if ROCm has headers from which CK Tile's kernels for these problems could be built."""
    if is_asked_for():
        return
    with suppress(UnsupportedError):
        folder = include_folder()
        for op, dtype in {(problem.op, problem.dtype.name) for problem in problems}:
            offered = known.instances(op, target, dtype, with_ck=True)
            if any(each.kernel == KERNEL for each in offered):
                adaptor_for(folder)
                note(f"--ck {folder} adds CK Tile's own kernels; each compiles for half a minute")
                return
