"""The stations of one kind, and which of them measures what next."""

import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.fleet.jobs import Job, Planner
from ckprof.profiler.select.fleet.station import LostError, Order, Setup, Station
from ckprof.profiler.select.store.records import Record
from ckprof.registry.core.cost import floor_us
from ckprof.registry.errors import CkprofError

_FIRST_ROUND = 4
# Each station that shares a problem computes the reference again.
_LEAST_PORTION = 4
_MOST_LOSSES = 3


@dataclass(eq=False)
class Step:
    """One round of one job."""

    job: Job
    most: int | None
    """How many of the best-looking candidates it is for."""
    candidates: list[Candidate] = field(default_factory=list)
    untried: set[tuple[str, int]] = field(default_factory=set)
    has_run: bool = False
    is_due_again: bool = False
    """It was shared out and needs its final round, or a station failed it."""


@dataclass(eq=False)
class Portion:
    """What one station does of a step."""

    step: Step
    order: Order
    compiled_by: Station | None = None
    done: float = 0

    def count(self, record: Record) -> None:
        if (key := (record.uid, record.split_k)) in self.step.untried:
            self.step.untried.remove(key)
            self.step.job.measured += 1


class Pool:
    """The problems that weigh most go first. With a budget, every problem's best-looking
    candidates are tried before any problem's others.

    A station takes a whole problem while there are enough. The last ones are shared out, and each
    then has its final round on one card.
    """

    def __init__(self, setup: Setup, jobs: Sequence[Job], planner: Planner, hurried: bool) -> None:
        self.device, self.jobs, self._planner = setup.device, jobs, planner
        self.run = uuid.uuid4().hex
        self.stations: dict[Station, Portion | None] = {}
        """With what each is measuring."""
        ordered = sorted(
            jobs, key=lambda job: -job.count * floor_us(job.problem, self.device.target)
        )
        rounds = (_FIRST_ROUND, None) if hurried and not self.device.emulated else (None,)
        self._due = deque(Step(job, most) for most in rounds for job in ordered)
        self.steps, self.skipped, self.worked = len(self._due), 0, 0
        self._waiting: list[Portion] = []
        self._errors: defaultdict[Job, dict[Station, CkprofError]] = defaultdict(dict)
        self._losses: Counter[Job] = Counter()

    @property
    def running(self) -> list[Portion]:
        return list(filter(None, self.stations.values()))

    @property
    def is_stranded(self) -> bool:
        return not self.stations and bool(self._due or self._waiting)

    @property
    def can_look_ahead(self) -> bool:
        return len(self._waiting) > 1

    @property
    def under_way(self) -> float:
        """How many steps the running portions have come to."""
        sharing = Counter(each.step for each in (*self.running, *self._waiting))
        return sum(each.done / sharing[each.step] for each in self.running)

    def assignments(self) -> list[tuple[Station, Portion, Portion | None]]:
        """A portion for each idle station, and one to compile ahead, which another may yet take."""
        started = []
        for station in [each for each, portion in self.stations.items() if not portion]:
            own = (each for each in self._waiting if each.compiled_by is station)
            if portion := next(own, None) or next(self._open_to(station), None):
                self._waiting.remove(portion)
                self.stations[station] = portion
                started.append((station, portion))
        return [(station, portion, self._reserve(station)) for station, portion in started]

    def plan_one(self) -> bool:
        """Plan a step, unless each station has a portion to measure and one to compile."""
        usable = sum(each.step.job not in self._errors for each in self._waiting)
        if usable + len(self.running) >= 2 * len(self.stations):
            return False
        busy = {each.step.job for each in (*self.running, *self._waiting)}
        if step := next((each for each in self._due if each.job not in busy), None):
            self._due.remove(step)
            self._plan(step)
        return step is not None

    def finish(self, station: Station, error: CkprofError | None) -> dict[Station, CkprofError]:
        """It returns the stations that must go: one that is lost, and those that failed at a
        problem which another then managed.
        """
        portion, self.stations[station] = self.stations[station], None
        assert portion
        step, job = portion.step, portion.step.job
        unfit: dict[Station, CkprofError] = {}
        if isinstance(error, LostError):
            unfit = {station: error}
            self._losses[job] += 1
            if self._losses[job] == _MOST_LOSSES:
                job.error = CkprofError(f"{_MOST_LOSSES} workers died while they measured it")
        elif error:
            self._errors[job][station] = error
        else:
            unfit = self._errors.pop(job, {})
        step.has_run, step.is_due_again = True, step.is_due_again or bool(error)
        unfit = {each: why for each, why in unfit.items() if each in self.stations}
        interrupted = [self.stations.pop(each) for each in unfit]
        for lost in filter(None, interrupted):
            lost.step.is_due_again = True
        ended = [portion, *filter(None, interrupted), *self._drop_hopeless()]
        for each in dict.fromkeys(each.step for each in ended):
            self._conclude(each)
        return unfit

    def give_up(self) -> None:
        """Let the jobs show what their finished portions found."""
        for step in {each.step for each in self._waiting}:
            self._planner.review(step.job, step.candidates)

    def _open_to(self, station: Station) -> Iterator[Portion]:
        return (
            each for each in self._waiting if station not in self._errors.get(each.step.job, ())
        )

    def _reserve(self, station: Station) -> Portion | None:
        for portion in self._open_to(station):
            if portion.compiled_by not in self.stations:
                portion.compiled_by = station
                return portion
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
        step.untried = {(each.instance.uid, each.split_k) for each in order.pending}
        ways = min(len(self.stations) // (len(self._due) + 1), len(order.pending) // _LEAST_PORTION)
        step.is_due_again = ways > 1 and not (order.options.first_pass or step.has_run)
        orders = [order]
        if step.is_due_again:
            part = replace(order, options=replace(order.options, finals=False), rivals=())
            orders = [replace(part, pending=order.pending[way::ways]) for way in range(ways)]
        place = 0 if step.has_run else len(self._waiting)
        self._waiting[place:place] = [Portion(step, each) for each in orders]

    def _drop_hopeless(self) -> list[Portion]:
        """A problem is to blame for an error once every station has met it."""
        for job, errors in list(self._errors.items()):
            if self.stations and self.stations.keys() <= errors.keys():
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
