"""Works out from the store what is left to measure of a problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ckprof.profiler.measure.finals import Entry, is_decided
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED
from ckprof.profiler.select.candidates import Candidate, shortlist
from ckprof.profiler.select.fleet.workers import Order, Setup
from ckprof.profiler.select.prediction import Predictor
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.history import History, standing_us
from ckprof.profiler.select.store.records import Hardware, Record
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, UnsupportedError
from ckprof.registry.hardware.targets import Target

Offer: TypeAlias = Callable[[Problem, Target], Sequence[Instance[Any]]]

_MOST_RIVALS = 5


@dataclass(eq=False)
class Job:
    """One problem of a workload on one model of device, and how far its search has come."""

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


class Planner:
    """Plans the orders for one kind of worker. It needs neither the device nor its compiler."""

    def __init__(self, setup: Setup, offer: Offer, options: Options) -> None:
        self._setup, self._device, self._offer = setup, setup.device, offer
        # The emulator cannot time, so nothing can beat the best estimate that passes.
        first_pass = setup.device.emulated
        self._options = replace(options, shrink=True, resources=False, first_pass=first_pass)

    def candidates(self, job: Job) -> list[Candidate]:
        """The candidates, best-ranked first. If there are none, the job is finished or failed."""
        problem, device = job.problem, self._device
        instances = self._offer(problem, device.target)
        everything = replace(self._options, top=None)
        found, left_out = shortlist(problem, instances, device.target, everything)
        if not found:
            cause = f": {left_out[0].reason}, and the like" if left_out else ""
            job.error = UnsupportedError(f"no instance supports it on {device.spec}{cause}")
            return []
        if problem.is_empty:
            job.finished = True
            return []
        of_kind = [each for each in instances if each.is_of_kind(problem)]
        ranking = Predictor(problem, of_kind, device).ranked(found)
        return [choice.candidate for choice in ranking[: self._options.top]]

    def review(self, job: Job, candidates: Sequence[Candidate], most: int | None = None) -> Order:
        """Update the job from the store, and order what is left of the first `most` candidates."""
        records = Store().about(job.problem, Hardware.of(self._device))
        history = History(job.problem, records, self._setup.toolchain())
        pending, passed, failures = [], [], []
        for place, candidate in enumerate(candidates):
            record = history.verdict(candidate.instance, candidate.split_k)
            if record and history.ranks(record):
                passed.append((record, candidate))
            elif record and record.status in FAILED:
                failures.append(record)
                # Try again, since the compiler may only have run out of memory.
                if record.status == "compile_error" and not job.measured:
                    pending.append((place, candidate))
            elif record and record.status == "unsupported":
                continue  # It ran out of memory.
            elif not (self._options.first_pass and passed):
                pending.append((place, candidate))
        passed.sort(key=lambda pair: standing_us(pair[0]))
        if passed and not (pending or history.has_search):
            # The store names a winner only after a search, so one candidate is run again.
            pending.append((0, passed.pop(0)[1]))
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
        return Order(job.problem, job.label, self._options, due, rivals)
