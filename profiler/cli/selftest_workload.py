"""The second part of `ckprof selftest`: a fixed workload, timed beside the vendor's and CK's."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.records import report_record
from ckprof.profiler.io.reports.tables import Column, figure, print_table, problem_names, share
from ckprof.profiler.io.reports.terminal import gist, say, say_reasons
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report, Result
from ckprof.profiler.select.candidates import shortlist
from ckprof.registry.catalog import Catalog
from ckprof.registry.ck_tile.adaptor import adaptor_for
from ckprof.registry.ck_tile.headers import include_folder
from ckprof.registry.ck_tile.instance import KERNEL as CK_TILE
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import CkprofError, UnsupportedError
from ckprof.registry.hardware.targets import Target

if TYPE_CHECKING:
    from ckprof.profiler.select.profiling import Profiler

WORKLOAD = Path(__file__).with_name("selftest.yaml")
# Each of CK's instances compiles for half a minute, so only the best by estimate take part.
_CK_OPTIONS = Options(split_k=1, top=3)


@dataclass
class Job:
    """One problem of the workload. It ends with a report, or with the reason for having none."""

    request: Request
    instances: list[Instance[Any]]
    report: Report | None = None
    reason: str | None = None

    @property
    def failures(self) -> list[Result]:
        results = self.report.results if self.report else ()
        return [each for each in results if each.status in FAILED]

    @property
    def record(self) -> dict[str, Any]:
        head = {"name": self.request.label, "op": self.request.problem.op}
        run = self.report and report_record(self.report)
        return {**head, "reason": without_folders(self.reason), "run": run}

    def best_us(self, *, of_ck: bool) -> float | None:
        results = self.report.results if self.report else ()
        chosen = (each for each in results if (each.instance.kernel == CK_TILE) == of_ck)
        return min(filter(None, (each.time_us for each in chosen)), default=None)


def why_no_ck() -> str | None:
    try:
        adaptor_for(include_folder())
    except UnsupportedError as error:
        return f"ckprof {error}"
    return None


def workload(
    known: Catalog, chosen: Sequence[Instance[Any]], target: Target, *, with_ck: bool
) -> list[Job]:
    """The problems that have any of the chosen instances, and with those some of CK's."""
    jobs: list[Job] = []
    for request in read_source(str(WORKLOAD)).requests:
        problem = request.problem
        ours = [each for each in chosen if each.op == problem.op and each.kernel != CK_TILE]
        if not any(each.is_of_kind(problem) for each in ours):
            continue
        theirs = []
        if with_ck and all(job.request.problem.op != problem.op for job in jobs):
            offered = known.instances(problem.op, target, problem.dtype.name, with_ck=True)
            theirs = [each for each in offered if each.kernel == CK_TILE]
        best, _ = shortlist(problem, theirs, target, _CK_OPTIONS)
        jobs.append(Job(request, ours + [each.instance for each in best]))
    return jobs


def time_all(
    profiler: "Profiler", jobs: Sequence[Job], options: Options, stop_at_s: float
) -> Iterator[int]:
    """Fill the jobs in, and yield the number of each as it starts. A search is never cut short."""
    for number, job in enumerate(jobs):
        if time.monotonic() >= stop_at_s:
            job.reason = "the time was up"
            continue
        yield number
        for soon in jobs[number : number + 2]:
            profiler.compile_ahead(soon.request.problem, soon.instances, options)
        profiler.journal.label = job.request.label
        try:
            job.report = profiler.profile(job.request.problem, job.instances, options)
        except CkprofError as error:
            job.reason = str(error)


def print_workload(jobs: Sequence[Job]) -> None:
    timed = [(job, job.report) for job in jobs if job.report]
    ours = [job.best_us(of_ck=False) for job, _ in timed]

    def beside(heading: str, times_us: Sequence[float | None]) -> Column:
        pairs = zip(times_us, ours, strict=True)
        return Column(
            heading, [f"{time / own:.2f}x" if time and own else "" for time, own in pairs]
        )

    if timed:
        names = problem_names([(job.request.label, report.problem) for job, report in timed])
        floors = [share(report.floor_us, own) for (_, report), own in zip(timed, ours, strict=True)]
        peers = [report.peer and report.peer.timing for _, report in timed]
        print_table(
            [
                Column("Problem", names, numeric=False, wraps=True),
                Column("Ours\nus", list(map(figure, ours))),
                Column("Of\nfloor", floors),
                beside("Library\n/ours", [timing.time_us if timing else None for timing in peers]),
                beside("CK Tile\n/ours", [job.best_us(of_ck=True) for job, _ in timed]),
            ]
        )
    say_reasons("Not timed", (job.reason for job in jobs if job.reason))
    absent = (report.peer.reason for _, report in timed if report.peer and report.peer.reason)
    say_reasons("Without the vendor's library", absent)
    for result in (each for job in jobs for each in job.failures):
        say(f"{result.uid}: {result.status}: {gist(result.reason)}", "red")
