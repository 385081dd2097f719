"""Finding the best instance for each of many problems, in a way that can stop and go on."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeAlias

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.fleet.jobs import Job, Offer, Planner, jobs_of
from ckprof.profiler.select.fleet.pool import Pool, Portion
from ckprof.profiler.select.fleet.station import Fleet, LocalFleet, Station
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.records import Record
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, CompileError

__all__ = ["Job", "Scheduler", "Tuner", "jobs_of"]

Progress: TypeAlias = Callable[[int, int, float | None], None]
"""Takes the steps done, the steps in all, and the seconds left if they can be told."""

_POLL_S = 0.25
_CLOSING_S = 5


class Scheduler:
    """Keeps a fleet's stations busy. Every model of device among them is given every problem.

    The store is its only state, so a second run goes on where the first one stopped. Each running
    portion has a thread, which stores passes and leaves all else to the caller's thread.
    """

    def __init__(
        self,
        workload: Callable[[DeviceInfo], Sequence[Job]],
        offer: Offer,
        options: Options,
        budget_s: float = inf,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._workload, self._offer, self._options, self._note = workload, offer, options, note
        self._budget_s = budget_s
        self._pools: dict[tuple[str, str], Pool] = {}
        self._threads: dict[Station, Thread] = {}
        self._news: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def run(self, fleet: Fleet, progress: Progress) -> list[Pool]:
        """Until all is done, the budget is spent, or the stations are lost."""
        self._started_s = self._lost_s = time.monotonic()
        pools = self._pools.values()
        try:
            while True:
                for station in fleet.arrivals():
                    self._welcome(station)
                progress(*self._pace())
                has_time = self._left_s > 0
                planned = has_time and sum(map(self._advance, pools))
                if not (planned or self._threads or (has_time and self._waits_for(fleet))):
                    break
                self._take_news(0 if planned else _POLL_S)
        finally:
            for station in [station for pool in pools for station in pool.stations]:
                station.close()
            for thread in self._threads.values():
                thread.join(_CLOSING_S)
        for pool in pools:
            pool.give_up()
        return list(pools)

    @property
    def _left_s(self) -> float:
        return self._started_s + self._budget_s - time.monotonic()

    def _waits_for(self, fleet: Fleet) -> bool:
        is_stranded = any(pool.is_stranded for pool in self._pools.values())
        return fleet.may_grow(time.monotonic() - self._lost_s if is_stranded else None)

    def _welcome(self, station: Station) -> None:
        setup = station.setup
        if setup.kind not in self._pools:
            if any(model == setup.kind[0] for model, _ in self._pools):
                self._note(
                    f"{station.name} has another compiler than others of its model, so it is "
                    f"tuned on its own: {setup.compiler}"
                )
            planner = Planner(setup, self._offer, self._options)
            jobs = self._workload(setup.device)
            self._pools[setup.kind] = Pool(setup, jobs, planner, self._budget_s < inf)
        self._pools[setup.kind].stations[station] = None

    def _advance(self, pool: Pool) -> bool:
        """Plan one step at most, so that no station waits long for its next. Whether it did."""
        planned = pool.plan_one()
        if not planned or pool.can_look_ahead:
            for assignment in pool.assignments():
                self._start(pool, *assignment)
        return planned

    def _take_news(self, wait_s: float) -> None:
        with suppress(Empty):
            self._news.get(timeout=wait_s)()
            while True:
                self._news.get_nowait()()

    def _start(self, pool: Pool, station: Station, portion: Portion, ahead: Portion | None) -> None:
        def tell(news: Record | float) -> None:
            if not isinstance(news, Record):
                portion.done = news
                return
            # The clocks of a cluster differ, and a record's time is part of its identity.
            record = news.model_copy(
                update={"run": pool.run, "recorded_us": time.time_ns() // 1000}
            )
            if record.status == "ok":
                Store().add([record])
            else:
                # Ctrl-C ends compilers and workers too. The caller's thread never sees that.
                self._news.put(partial(self._store_failure, pool, station, record))
            self._news.put(partial(portion.count, record))

        def measure() -> None:
            failure = None
            try:
                station.measure(portion.order, ahead.order if ahead else None, self._left_s, tell)
            except BaseException as error:
                failure = error
            self._news.put(partial(self._finish, pool, station, failure))

        thread = Thread(target=measure, daemon=True)
        thread.start()
        self._threads[station] = thread

    def _store_failure(self, pool: Pool, station: Station, record: Record) -> None:
        if station in pool.stations:
            Store().add([record])

    def _finish(self, pool: Pool, station: Station, error: BaseException | None) -> None:
        del self._threads[station]
        if station not in pool.stations:
            return  # Closing it ended its measurement.
        if isinstance(error, StoreError) or not isinstance(error, CkprofError | None):
            raise error
        for unfit, why in pool.finish(station, error).items():
            self._note(f"going on without {unfit.name}: {why}")
            unfit.close()
            self._lost_s = time.monotonic()

    def _pace(self) -> tuple[int, int, float | None]:
        """The time left follows from the steps that took any work, in the slowest pool."""
        pools, spent_s = self._pools.values(), time.monotonic() - self._started_s
        paced_s = 0.0 if pools else inf
        for pool in pools:
            worked = pool.worked + pool.under_way
            if steps_left := pool.steps - pool.skipped - worked:
                paced_s = max(paced_s, spent_s / worked * steps_left if worked >= 0.25 else inf)
        left_s = max(min(paced_s, self._left_s), 0)
        done = sum(pool.skipped + pool.worked for pool in pools)
        return done, sum(pool.steps for pool in pools), left_s if left_s < inf else None


class Tuner:
    """The scheduler, for one device of this machine."""

    def __init__(
        self,
        device: DeviceInfo,
        offered: Callable[[Problem], Sequence[Instance[Any]]],
        options: Options,
        budget_s: float = inf,
    ) -> None:
        self._device, self._offered = device, offered
        self._options, self._budget_s = options, budget_s

    def tune(self, jobs: Sequence[Job], progress: Progress) -> None:
        try:
            fleet = LocalFleet([self._device])
        except CompileError as error:
            for job in jobs:
                job.error = error
            return
        Scheduler(
            lambda _: jobs, lambda problem, _: self._offered(problem), self._options, self._budget_s
        ).run(fleet, progress)
