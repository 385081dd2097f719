"""Finding the best instance for each of many problems, in a way that can stop and go on."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from math import inf
from typing import Any, TypeAlias

from ckprof.profiler.candidates import Candidate, shortlist
from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.finals import Entry, is_decided
from ckprof.profiler.formats.base import Request
from ckprof.profiler.options import Options
from ckprof.profiler.profiling import Profiler
from ckprof.profiler.results import FAILED
from ckprof.profiler.selection import Selector
from ckprof.profiler.store.database import StoreError
from ckprof.profiler.store.history import History, standing_us
from ckprof.profiler.store.records import Record
from ckprof.registry.cost import floor_us
from ckprof.registry.errors import CkprofError, UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem

Progress: TypeAlias = Callable[[int, int, float | None], None]
"""Takes the steps done, the steps in all, and the seconds left if they can be told."""

_FIRST_ROUND = 4
_MOST_RIVALS = 5


@dataclass
class Job:
    """One problem of a workload, and how far its search has come."""

    problem: Problem
    label: str
    count: int = 0
    """How often the workload holds it."""
    measured: int = 0
    """Candidates that were tried in this run."""
    known: int = 0
    """Candidates whose verdicts the store held already."""
    finished: bool = False
    best: Record | None = None
    failures: Sequence[Record] = ()
    error: CkprofError | None = None


@dataclass(frozen=True)
class _Step:
    job: Job
    pending: list[Candidate]
    rivals: list[tuple[Candidate, Entry]]
    candidates: list[Candidate]


def jobs_of(requests: Iterable[Request]) -> list[Job]:
    jobs: dict[Problem, Job] = {}
    for request in requests:
        job = jobs.setdefault(request.problem, Job(request.problem, request.label))
        job.count += request.count
    return list(jobs.values())


class Tuner:
    """The store is its only state, so a second run goes on where the first one stopped.

    The problems that weigh most go first. With a budget, every problem's best-looking candidates
    are tried before any problem's others.
    """

    def __init__(
        self,
        device: DeviceInfo,
        offered: Callable[[Problem], Sequence[Instance[Any]]],
        options: Options,
        budget_s: float = inf,
    ) -> None:
        self._device, self._offered = device, offered
        # The emulator cannot time, so nothing can beat the best estimate that passes.
        self._options = replace(options, shrink=True, resources=False, first_pass=device.emulated)
        self._rounds = (_FIRST_ROUND, None) if budget_s < inf and not device.emulated else (None,)
        self._stop_at_s = time.monotonic() + budget_s

    def tune(self, jobs: Sequence[Job], progress: Progress) -> None:
        target = self._device.target
        ordered = sorted(jobs, key=lambda job: -job.count * floor_us(job.problem, target))
        meter = _Meter(len(jobs) * len(self._rounds), self._stop_at_s, progress)
        with Profiler(self._device) as profiler:
            profiler.stop_at_s, profiler.journal.essential = self._stop_at_s, True
            for most in self._rounds:
                # The next problem compiles while this one is measured.
                steps = self._steps(ordered, most, profiler, meter)
                for step, _ in pairwise(chain(steps, [None])):
                    if step and time.monotonic() < self._stop_at_s:
                        self._measure(step, profiler, meter)

    def _steps(
        self, jobs: Sequence[Job], most: int | None, profiler: Profiler, meter: "_Meter"
    ) -> Iterator[_Step]:
        for job in jobs:
            if time.monotonic() >= self._stop_at_s:
                return
            step = None if job.finished or job.error else self._plan(job, most)
            if step and (step.pending or (most is None and not job.finished)):
                ahead = step.pending[: 1 if self._options.first_pass else None]
                profiler.compile_candidates(job.problem, ahead, self._options)
                yield step
            else:
                meter.skip()

    def _plan(self, job: Job, most: int | None) -> _Step | None:
        problem, device, instances = job.problem, self._device, self._offered(job.problem)
        everything = replace(self._options, top=None)
        found, left_out = shortlist(problem, instances, device.target, everything)
        if not found:
            cause = f": {left_out[0].reason}, and the like" if left_out else ""
            job.error = UnsupportedError(f"no instance supports it on {device.spec}{cause}")
            return None
        if not any(tensor.size for tensor in problem.outputs.values()):
            job.finished = True
            return None
        ranked = Selector(problem, instances, device).ranked(found)[: self._options.top]
        return self._review(job, [choice.candidate for choice in ranked], most)

    def _review(self, job: Job, candidates: list[Candidate], most: int | None) -> _Step:
        """Bring the job up to date with the store, and see what is left to do."""
        history = History.read(job.problem, self._device)
        pending, passed, failures = [], [], []
        for place, candidate in enumerate(candidates):
            record = history.verdict(candidate.instance, candidate.split_k)
            if record and history.ranks(record):
                passed.append((record, candidate))
            elif record and record.status in FAILED:
                failures.append(record)
                # A compiler may have failed for lack of memory, and compiling measures nothing.
                if record.status == "compile_error" and not job.measured:
                    pending.append((place, candidate))
            elif record and record.status == "unsupported":
                continue  # It ran out of memory.
            elif not (self._options.first_pass and passed):
                pending.append((place, candidate))
        passed.sort(key=lambda pair: standing_us(pair[0]))
        if passed and not (pending or history.last_search):
            pending.append((0, passed.pop(0)[1]))  # Only a search makes a winner of it.
        rivals = [
            (
                each,
                Entry(replace(each.result, status="ok", timing=seen.timing), None, seen.thorough),
            )
            for seen, each in passed[:_MOST_RIVALS]
        ]
        job.best, job.failures = passed[0][0] if passed else None, failures
        job.known = max(len(passed) + len(failures) - job.measured, 0)
        job.finished = not pending and (self._options.quick or is_decided(e for _, e in rivals))
        due = [candidate for place, candidate in pending if most is None or place < most]
        return _Step(job, due, rivals, candidates)

    def _measure(self, step: _Step, profiler: Profiler, meter: "_Meter") -> None:
        job = step.job
        profiler.journal.label = job.label
        try:
            report = profiler.measure(
                job.problem, step.pending, self._options, meter.within_step, step.rivals
            )
        except StoreError:
            raise
        except CkprofError as error:
            job.error = error
        else:
            tried = sum(result.status != "pruned" for result in report.results)
            job.measured += tried - len(step.rivals)
            self._review(job, step.candidates, None)
        meter.step()


class _Meter:
    """Tells the time left from the pace of the steps that took any work."""

    def __init__(self, total: int, stop_at_s: float, progress: Progress) -> None:
        self._total, self._stop_at_s, self._progress = total, stop_at_s, progress
        self._started_s = time.monotonic()
        self._skipped = self._worked = 0

    def skip(self) -> None:
        self._skipped += 1
        self._report(0)

    def step(self) -> None:
        self._worked += 1
        self._report(0)

    def within_step(self, stage: str, done: int, total: int) -> None:
        self._report(done / (total + 1) if stage == "candidates" else 0.99)

    def _report(self, part: float) -> None:
        now_s, worked = time.monotonic(), self._worked + part
        steps_left = self._total - self._skipped - worked
        paced_s = (now_s - self._started_s) / worked * steps_left if worked >= 0.25 else inf
        left_s = max(min(paced_s, self._stop_at_s - now_s), 0)
        self._progress(self._skipped + self._worked, self._total, left_s if left_s < inf else None)
