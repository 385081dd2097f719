"""`ckprof tune`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import Annotated, Any

import typer

from ckprof.profiler.cli.ck_headers import CkHeaders, mention_ck
from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    IgnoredColumns,
    Json,
    Sources,
    blaming,
    choose_device,
    load_catalog,
)
from ckprof.profiler.cli.problems import Words, on_target, read_requests, refuse_misspelt
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.selection import job_records, print_jobs
from ckprof.profiler.io.reports.terminal import error, gist, note, print_json, say
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.base import DeviceInfo, UnusableGpuError
from ckprof.profiler.runtime.devices.discovery import describe, gpus
from ckprof.profiler.select.fleet.connection import cluster_at
from ckprof.profiler.select.fleet.jobs import Job
from ckprof.profiler.select.fleet.pool import Pool
from ckprof.profiler.select.fleet.workers import Fleet, LocalFleet
from ckprof.profiler.select.tuning import Scheduler
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, DeviceError, InputError
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import counted

_RESUME = "the same command goes on from here"


def tune_command(
    context: typer.Context,
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    devices: Annotated[
        str | None,
        typer.Option(metavar="all|D,D", help="Every GPU of this machine, or a list of devices."),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Use every GPU of a Ray cluster: HOST:PORT, ray://HOST:PORT or auto.",
        ),
    ] = None,
    budget: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Start no candidate after this.", show_default=False),
    ] = inf,
    ignored_columns: IgnoredColumns = None,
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
    ck: CkHeaders = None,
) -> Exit:
    """Find and store each problem's best instance.

    What the store holds already is not measured again, so Ctrl-C loses nothing.

    \b
    ckprof tune --from layers.txt --budget 600
    ckprof tune --from layers.txt --devices all
    """
    refuse_misspelt(words or [], context)
    if not budget >= 0:
        raise InputError(f"--budget is {budget}, but must be 0 or more seconds")
    if not (sources or words):
        raise InputError("name a list of problems with --from FILE")
    chosen, known = _choose_devices(device_spec, devices, ray is not None), load_catalog(families)
    requests, status = read_requests(words or [], sources or [], ignored_columns or [], batch, None)
    if not requests:
        return status

    def workload(device: DeviceInfo) -> list[Job]:
        by_problem: dict[Problem, Job] = {}
        for request in on_target(requests, device.target):
            job = by_problem.setdefault(request.problem, Job(request.problem, request.label))
            job.count += request.count
        jobs = list(by_problem.values())
        calls = sum(job.count for job in jobs)
        merged = f" ({calls} with repeats)" * (calls > len(jobs))
        alike = [each.spec for each in chosen if each.name == device.name]
        where = "the cluster" if ray else " and ".join(alike)
        note(f"tuning {counted(len(jobs), 'problem')}{merged} on {where}, {device.name}")
        mention_ck(known, by_problem, device.target)
        return jobs

    def offer(problem: Problem, target: Target) -> list[Instance[Any]]:
        return known.candidates(problem.op, target, dtype=problem.dtype.name)

    options = Options(top=top, quick=quick, searched=True)
    try:
        with _fleet(chosen, ray) as fleet, progress() as update:
            pools = Scheduler(workload, offer, options, budget, note).run(
                fleet, lambda done, total, left_s: update(_stage(total, left_s), done, total)
            )
    except KeyboardInterrupt:
        note(f"interrupted; every finished measurement is stored, and {_RESUME}")
        raise
    if not pools:
        raise CkprofError("no device of the cluster became ready, so nothing was tuned")
    pools.sort(key=lambda pool: pool.device.name)
    return worst([status, *(_report_pool(pool, len(pools) > 1, as_json) for pool in pools)])


def _choose_devices(one: str | None, many: str | None, on_ray: bool) -> list[DeviceInfo]:
    """For a cluster, the result is the emulated devices that each node runs instead of GPUs."""
    if one is not None and many is not None:
        raise InputError("give --device or --devices, not both")
    text = one if many is None else many
    specs = [] if text is None else text.lower().replace(",", " ").split() or [text]
    if on_ray and specs in ([], ["all"]):
        return []
    if on_ray and not all(spec.startswith("emu") for spec in specs):
        raise InputError("Ray hands out the GPUs, so with --ray only emulated devices may be named")
    if many is None:
        return [choose_device(one)]
    if specs == ["all"]:
        try:
            return gpus()
        except UnusableGpuError as trouble:
            raise InputError(str(trouble)) from None
        except DeviceError:
            note("this machine has no GPU; `ckprof devices` says why")
            return [describe("emu")]
    with blaming("--devices"):
        found = list(map(describe, specs))
        for device in found:
            if not device.emulated and found.count(device) > 1:
                raise InputError(f"{device.spec} comes twice, but can time one kernel at a time")
    return found


def _fleet(devices: Sequence[DeviceInfo], ray: str | None) -> AbstractContextManager[Fleet]:
    if ray is None:
        return nullcontext(LocalFleet(devices))
    return cluster_at(ray.strip(), [device.spec for device in devices], note)


def _stage(total: int, left_s: float | None) -> str:
    if not total:
        return "starting workers"
    if left_s is None:
        return "tuning"
    return f"tuning, about {f'{left_s:.0f} s' if left_s < 120 else f'{left_s / 60:.0f} min'} left"


def _report_pool(pool: Pool, is_one_of_many: bool, as_json: bool) -> Exit:
    if is_one_of_many and not as_json:
        say(f"\n{pool.device.name}", "bold")
    status = _report(pool.jobs, pool.device, as_json)
    if pool.is_stranded:
        error(f"every {pool.device.name} was lost before its work was done")
        return worst([status, Exit.FAILED])
    return status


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
