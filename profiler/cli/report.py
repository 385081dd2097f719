"""`ckprof report`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ckprof.profiler.cli.options import (
    Batch,
    Families,
    Force,
    IgnoredColumns,
    TableOp,
    load_catalog,
)
from ckprof.profiler.cli.problems import read_files, rebatched
from ckprof.profiler.cli.status import Exit
from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.outputs import STANDARD_OUTPUT, Output, unless_it_matches
from ckprof.profiler.io.reports.page import PAGE_MARK, page_of
from ckprof.profiler.io.reports.terminal import note
from ckprof.profiler.io.review.comparison import change_of, paired
from ckprof.profiler.io.review.files import read_outcomes
from ckprof.profiler.io.review.outcomes import Outcome
from ckprof.profiler.io.review.stored import stored_outcomes
from ckprof.profiler.select.store.database import Store
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.reading import counted


def report_command(
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write, or -.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RESULTS]...", help="As for compare. The default is the store."),
    ] = None,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Show only this workload's problems, with its names and counts. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Show the times of this file, as compare reads it."),
    ] = None,
    op: TableOp = None,
    ignored_columns: IgnoredColumns = None,
    batch: Batch = None,
    title: Annotated[str, typer.Option(metavar="TEXT", help="The heading.")] = "Kernel report",
    families: Families = None,
    force: Force = False,
) -> Exit:
    """Write one self-contained HTML page: roofline, time by layer and instances.

    \b
    ckprof report --from model.yaml --out model.html
    ckprof report run.jsonl --out run.html
    ckprof report run.jsonl --baseline tunableop_results0.csv --out run.html
    """
    store, notes, status = Store(), [], Exit.FINE
    given = (*(files or ()), *(sources or ()), *filter(None, [baseline]))
    read = {Path(name).resolve() for name in (*given, store.path)}
    if out != STANDARD_OUTPUT and out.resolve() in read:
        raise InputError(f"--out {out} would replace what the report is made from")
    if batch is not None and not sources:
        raise InputError("--batch changes the workload of --from, which is not given")
    output = Output(out, unless_it_matches(PAGE_MARK, "a page that `ckprof report` wrote"), force)
    output.check()
    load_catalog(families)
    ignored, stale, skipped = ignored_columns or [], 0, list[str]()
    if files:
        outcomes, skipped = read_outcomes(files, op, ignored)
    else:
        outcomes, stale = stored_outcomes(store)
    if stale:
        notes.append(
            f"left out {counted(stale, 'stored result')} of kernels that have changed since, "
            "or that are not loaded"
        )
    if not outcomes:
        raise InputError(
            "; ".join(["the store holds no results", *notes, "run `ckprof tune` first"])
        )
    if sources:
        requests, status = read_files([op] if op else [], sources, ignored)
        if batch is not None:
            requests = [replace(it, problem=rebatched(it.problem, batch)) for it in requests]
        outcomes = _of_workload(outcomes, requests)
    changes = []
    if baseline:
        theirs, remarks = read_outcomes([baseline], op, ignored)
        changes = [change_of(pair, 0) for pair in paired(theirs, outcomes)[0] if all(pair)]
        skipped += remarks
    for text in (*skipped, *notes):
        note(text)
    output.write(page_of(outcomes, title, notes, changes).encode())
    note(f"wrote {counted(len(outcomes), 'problem')} to {out}")
    return status


def _of_workload(outcomes: Sequence[Outcome], requests: Sequence[Request]) -> list[Outcome]:
    """Select a workload's outcomes on each device that has any. A missing one has no rows."""
    calls: dict[Problem, Request] = {}
    for request in requests:
        first = calls.setdefault(request.problem, replace(request, count=0))
        calls[request.problem] = replace(first, count=first.count + request.count)
    chosen = []
    for device, estimated in dict.fromkeys((each.device, each.estimated) for each in outcomes):
        own = {it.key: it for it in outcomes if (it.device, it.estimated) == (device, estimated)}
        listed = []
        for problem, request in calls.items():
            flavours = (own.get(problem.native(target)) for target in TARGETS.values())
            missing = Outcome(problem, problem.describe(), (), estimated, device)
            found = own.get(problem) or next(filter(None, flavours), missing)
            listed.append(replace(found, label=request.label or found.label, count=request.count))
        chosen += listed if any(each.rows for each in listed) else []
    if not chosen:
        raise InputError("there is no result for any problem of --from; run `ckprof tune` on it")
    return chosen
