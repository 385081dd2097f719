"""Reads the part of a command line that describes a problem."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated

import typer
from pydantic import ValidationError

from ckprof.profiler.cli.help import forms_of
from ckprof.profiler.cli.options import blaming
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.io.formats.arguments import operation_called, operation_names, read_arguments
from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.flags import HELP
from ckprof.profiler.io.formats.lists import read_command, read_source
from ckprof.profiler.io.formats.named import option_of
from ckprof.profiler.io.reports.terminal import note
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.operation import Operation
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import FP8, FP8_FNUZ, FP32, TF32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import explained, quoted, unknown

_SAME_OPTION = 0.8

Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="OP PROBLEM", hidden=True),
]


def operation_of(name: str) -> Operation:
    """On the command line, an operation that ckprof lacks counts as bad input."""
    with blaming("OP"):
        return operation_called(name)


def refuse_misspelt(words: Sequence[str], context: typer.Context) -> None:
    """A misspelt option of the command would otherwise be taken for part of the problem."""
    operation = operation_names().get(words[0]) if words else None
    # A pasted command has options of its own.
    if not words or not (operation or words[0].startswith("--")):
        return
    own = [option for parameter in context.command.params for option in parameter.opts]
    # Some names of an operation, such as cgemm, take the options of another.
    fields = {option_of(name) for each in operations() for name in each.problem.model_fields}
    for word in words:
        option = word.partition("=")[0]
        if option.replace("_", "-") in fields:
            continue
        if option.startswith("--") and get_close_matches(option, own, cutoff=_SAME_OPTION):
            raise InputError(unknown("option", option, own))


def requests_of(words: Sequence[str]) -> list[Request]:
    """Read the problems of a command line, which may be pasted from CK or MIOpen."""
    if not words or words[0].startswith("-"):
        names = ", ".join(operation.name for operation in operations())
        found = f"expected an operation before {words[0]}" if words else "name an operation"
        raise InputError(f"{found}: {names}")
    if HELP in words:
        operation_of(name := PurePath(words[0]).stem)
        print("\n\n".join(forms_of(name)))
        raise typer.Exit
    listing = read_command(words)
    if listing is None:
        operation_of(words[0])
        return [read_arguments(words[0], words[1:])]
    if listing.faults:
        raise InputError(listing.faults[0])
    if not listing.requests:
        raise listing.emptiness
    for text in listing.notes:
        note(text)
    return listing.requests


def read_requests(
    words: Sequence[str],
    sources: Sequence[str],
    ignored_columns: Sequence[str],
    batch: int | None,
    target: Target | None,
) -> tuple[list[Request], Exit]:
    """Read the problems of the words or the files. The status says whether a line was bad."""
    if sources:
        requests, status = read_files(words, sources, ignored_columns)
    else:
        requests, status = requests_of(words), Exit.FINE
    if batch is not None:
        requests = [replace(each, problem=rebatched(each.problem, batch)) for each in requests]
    return on_target(requests, target) if target else list(requests), status


def on_target(requests: Sequence[Request], target: Target) -> list[Request]:
    """As in CK, `fp8` on a command line or in a list means the flavour that the device has."""
    for text in dict.fromkeys(text for each in requests for text in each.notes):
        note(text)
    native = [replace(each, problem=each.problem.native(target)) for each in requests]
    if native != list(requests):
        note(f"on {target}, fp8 stands for {target.fp8}, and bf8 likewise")
    if target.fp8 == FP8 and (changed := list(map(_in_ocp, native))) != native:
        note(f"{target} has OCP's fp8, which stands in for the table's fp8_fnuz")
        native = changed
    if any(each.may_use_fp32 for each in native) and not _has_tf32(target):
        note(f"{target} has no tf32, so what may use it runs in fp32")
        return [_in_fp32(each) if each.may_use_fp32 else each for each in native]
    return native


def _in_ocp(request: Request) -> Request:
    if not request.may_use_ocp or request.problem.dtype != FP8_FNUZ:
        return request
    return replace(request, problem=request.problem.changed(dtype=FP8))


def _has_tf32(target: Target) -> bool:
    return any(TF32 in ATOMS[name].dtypes for name in target.atoms)


def _in_fp32(request: Request) -> Request:
    return replace(request, problem=request.problem.changed(dtype=FP32))


def read_files(
    words: Sequence[str], sources: Sequence[str], ignored_columns: Sequence[str]
) -> tuple[list[Request], Exit]:
    if extra := [word for index, word in enumerate(words) if index or word.startswith("-")]:
        raise InputError(f"with --from, only an operation may be given; found {quoted(extra[0])}")
    if op := next(iter(words), None):
        operation_of(op)
    requests, statuses = [], []
    for listing in [read_source(source, op, ignored_columns) for source in sources]:
        requests += listing.requests
        statuses += [reported(InputError(fault)) for fault in listing.faults]
        if listing.requests or listing.faults:
            for text in listing.notes:
                note(f"{listing.source}: {text}")
        else:
            statuses.append(reported(listing.emptiness))
    return requests, worst(statuses)


def rebatched(problem: Problem, batch: int) -> Problem:
    try:
        return problem.with_batch(batch)
    except ValidationError as error:
        raise InputError(f"--batch {batch}: {explained(error, type(problem))}") from None
