"""`ckprof tune`."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any

import typer

from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    Json,
    Sources,
    choose_device,
    load_catalog,
)
from ckprof.profiler.cli.problems import Words, read_requests
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.options import Options
from ckprof.profiler.reports.progress import progress
from ckprof.profiler.reports.selection import job_records, print_jobs
from ckprof.profiler.reports.terminal import error, gist, note, print_json
from ckprof.profiler.tuning import Job, Tuner, jobs_of
from ckprof.registry.errors import InputError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem
from ckprof.registry.reading import counted

_RESUME = "the same command goes on from here"


def tune_command(
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    budget: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Start no candidate after this.", show_default=False),
    ] = inf,
    batch: Batch = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Try only each problem's N best-looking candidates."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Time briefly, with no final round.")
    ] = False,
    as_json: Json = False,
    families: Families = None,
) -> Exit:
    """Find and store each problem's best instance.

    What the store holds already is not measured again, so Ctrl-C loses nothing.

    \b
    ckprof tune --from layers.txt --budget 600
    """
    if not budget >= 0:
        raise InputError(f"--budget is {budget}, but must be 0 or more seconds")
    if not (sources or words):
        raise InputError("name a list of problems with --from FILE")
    device, known = choose_device(device_spec), load_catalog(families)
    requests, status = read_requests(words or [], sources or [], batch, device.target)
    if not requests:
        return status
    jobs = jobs_of(requests)
    calls = sum(job.count for job in jobs)
    merged = f" ({calls} with repeats)" * (calls > len(jobs))
    note(f"tuning {counted(len(jobs), 'problem')}{merged} on {device.spec}, {device.name}")

    def offered(problem: Problem) -> list[Instance[Any]]:
        return known.instances(problem.op, device.target, problem.dtype.name)

    tuner = Tuner(device, offered, Options(top=top, quick=quick, searched=True), budget)
    try:
        with progress() as update:
            tuner.tune(jobs, lambda done, total, left_s: update(_stage(left_s), done, total))
    except KeyboardInterrupt:
        note(f"interrupted; every finished measurement is stored, and {_RESUME}")
        raise
    return worst([status, _report(jobs, device, as_json)])


def _stage(left_s: float | None) -> str:
    if left_s is None:
        return "tuning"
    return f"tuning, about {f'{left_s:.0f} s' if left_s < 120 else f'{left_s / 60:.0f} min'} left"


def _report(jobs: Sequence[Job], device: DeviceInfo, as_json: bool) -> Exit:
    if as_json:
        for record in job_records(jobs, device):
            print_json(record)
    else:
        print_jobs(jobs, device)
    statuses = []
    for job in jobs:
        name = f"{job.problem.op}, {job.problem.describe()}"
        if job.error:
            job.error.args = (f"{name}: {job.error}",)
            statuses.append(reported(job.error))
        for failure in job.failures[:1]:
            more = f" (and {len(job.failures) - 1} more)" * (len(job.failures) > 1)
            error(f"{name}: {failure.uid} failed{more}: {failure.status}: {gist(failure.reason)}")
            statuses.append(Exit.FAILED)
    if left := sum(not (job.finished or job.error) for job in jobs):
        note(f"{counted(left, 'problem')} unfinished; {_RESUME}")
    return worst(statuses)
