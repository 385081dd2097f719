"""The workers of one kind, and which of them measures what next."""

import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.fleet.jobs import Job, Planner
from ckprof.profiler.select.fleet.workers import FleetWorker, LostError, Order, Setup
from ckprof.profiler.select.store.records import Record
from ckprof.registry.core.cost import floor_us
from ckprof.registry.errors import CkprofError

_FIRST_ROUND = 4
# Each worker that shares a problem computes the reference again.
_LEAST_SHARD = 4
_MOST_LOSSES = 3


@dataclass(eq=False)
class Step:
    """One round of one job."""

    job: Job
    most: int | None
    """How many of the best-ranked candidates it covers. None means all."""
    candidates: list[Candidate] = field(default_factory=list)
    untried: set[tuple[str, int]] = field(default_factory=set)
    has_run: bool = False
    is_due_again: bool = False
    """True if it was sharded and still needs its final round, or if a worker failed at it."""


@dataclass(eq=False)
class Shard:
    """The part of a step that one worker measures."""

    step: Step
    order: Order
    compiled_by: FleetWorker | None = None
    done: float = 0

    def count(self, record: Record) -> None:
        if (key := (record.uid, record.split_k)) in self.step.untried:
            self.step.untried.remove(key)
            self.step.job.measured += 1


class Pool:
    """Hands out the work of one kind of worker.

    The most expensive problems go first. With a budget, the best-ranked candidates of every problem
    are tried before the others of any problem. A worker takes a whole problem while there are
    enough problems. The last ones are split into shards, and each then has its final round on one
    card.
    """

    def __init__(self, setup: Setup, jobs: Sequence[Job], planner: Planner, hurried: bool) -> None:
        self.device, self.jobs, self._planner = setup.device, jobs, planner
        self.run = uuid.uuid4().hex
        self.workers: dict[FleetWorker, Shard | None] = {}
        """Each worker with the shard that it is measuring, if any."""
        ordered = sorted(
            jobs, key=lambda job: -job.count * floor_us(job.problem, self.device.target)
        )
        rounds = (_FIRST_ROUND, None) if hurried and not self.device.emulated else (None,)
        self._due = deque(Step(job, most) for most in rounds for job in ordered)
        self.steps, self.skipped, self.worked = len(self._due), 0, 0
        self._waiting: list[Shard] = []
        self._errors: defaultdict[Job, dict[FleetWorker, CkprofError]] = defaultdict(dict)
        self._losses: Counter[Job] = Counter()

    @property
    def running(self) -> list[Shard]:
        return list(filter(None, self.workers.values()))

    @property
    def is_stranded(self) -> bool:
        return not self.workers and bool(self._due or self._waiting)

    @property
    def can_look_ahead(self) -> bool:
        return len(self._waiting) > 1

    @property
    def under_way(self) -> float:
        """The progress of the running shards, in steps."""
        sharing = Counter(each.step for each in (*self.running, *self._waiting))
        return sum(each.done / sharing[each.step] for each in self.running)

    def assignments(self) -> list[tuple[FleetWorker, Shard, Shard | None]]:
        """Give each idle worker a shard, and a second one to compile ahead.

        Another worker may still take that second shard.
        """
        started = []
        for worker in [each for each, shard in self.workers.items() if not shard]:
            own = (each for each in self._waiting if each.compiled_by is worker)
            if shard := next(own, None) or next(self._open_to(worker), None):
                self._waiting.remove(shard)
                self.workers[worker] = shard
                started.append((worker, shard))
        return [(worker, shard, self._reserve(worker)) for worker, shard in started]

    def plan_one(self) -> bool:
        """Plan a step, unless each worker has a shard to measure and one to compile."""
        usable = sum(each.step.job not in self._errors for each in self._waiting)
        if usable + len(self.running) >= 2 * len(self.workers):
            return False
        busy = {each.step.job for each in (*self.running, *self._waiting)}
        if step := next((each for each in self._due if each.job not in busy), None):
            self._due.remove(step)
            self._plan(step)
        return step is not None

    def finish(
        self, worker: FleetWorker, error: CkprofError | None
    ) -> dict[FleetWorker, CkprofError]:
        """Note that a worker has ended its shard, and return the workers that must be dropped.

        Those are a worker that is lost, and any that failed at a problem which another then
        managed.
        """
        shard, self.workers[worker] = self.workers[worker], None
        assert shard
        step, job = shard.step, shard.step.job
        unfit: dict[FleetWorker, CkprofError] = {}
        if isinstance(error, LostError):
            unfit = {worker: error}
            self._losses[job] += 1
            if self._losses[job] == _MOST_LOSSES:
                job.error = CkprofError(f"{_MOST_LOSSES} workers died while they measured it")
        elif error:
            self._errors[job][worker] = error
        else:
            unfit = self._errors.pop(job, {})
        step.has_run, step.is_due_again = True, step.is_due_again or bool(error)
        unfit = {each: why for each, why in unfit.items() if each in self.workers}
        interrupted = [self.workers.pop(each) for each in unfit]
        for lost in filter(None, interrupted):
            lost.step.is_due_again = True
        ended = [shard, *filter(None, interrupted), *self._drop_hopeless()]
        for each in dict.fromkeys(each.step for each in ended):
            self._conclude(each)
        return unfit

    def give_up(self) -> None:
        """Update the unfinished jobs with what their finished shards found."""
        for step in {each.step for each in self._waiting}:
            self._planner.review(step.job, step.candidates)

    def _open_to(self, worker: FleetWorker) -> Iterator[Shard]:
        return (each for each in self._waiting if worker not in self._errors.get(each.step.job, ()))

    def _reserve(self, worker: FleetWorker) -> Shard | None:
        for shard in self._open_to(worker):
            if shard.compiled_by not in self.workers:
                shard.compiled_by = worker
                return shard
        return None

    def _plan(self, step: Step) -> None:
        job = step.job
        if not (job.finished or job.error or step.candidates):
            step.candidates = self._planner.candidates(job)
        order = None
        if not (job.finished or job.error):
            order = self._planner.review(job, step.candidates, step.most)
        if not order or not (order.pending or (step.most is None and not job.finished)):
            self.worked += step.has_run
            self.skipped += not step.has_run
            return
        step.untried = {each.key for each in order.pending}
        ways = min(len(self.workers) // (len(self._due) + 1), len(order.pending) // _LEAST_SHARD)
        step.is_due_again = ways > 1 and not (order.options.first_pass or step.has_run)
        orders = [order]
        if step.is_due_again:
            part = replace(order, options=replace(order.options, finals=False), rivals=())
            orders = [replace(part, pending=order.pending[way::ways]) for way in range(ways)]
        place = 0 if step.has_run else len(self._waiting)
        self._waiting[place:place] = [Shard(step, each) for each in orders]

    def _drop_hopeless(self) -> list[Shard]:
        """A problem is to blame for an error once every worker has met it."""
        for job, errors in list(self._errors.items()):
            if self.workers and self.workers.keys() <= errors.keys():
                job.error = next(iter(self._errors.pop(job).values()))
        hopeless = [each for each in self._waiting if each.step.job.error]
        self._waiting = [each for each in self._waiting if not each.step.job.error]
        return hopeless

    def _conclude(self, step: Step) -> None:
        if all(each.step is not step for each in (*self.running, *self._waiting)):
            self._planner.review(step.job, step.candidates)
            if step.is_due_again and not step.job.error:
                self._due.appendleft(step)
            else:
                self.worked += 1
