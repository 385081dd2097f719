"""Finds the best instance for each of many problems. A run can be stopped and resumed."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeAlias

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.fleet.jobs import Job, Offer, Planner
from ckprof.profiler.select.fleet.pool import Pool, Shard
from ckprof.profiler.select.fleet.workers import Fleet, FleetWorker
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.records import Record
from ckprof.registry.errors import CkprofError

Progress: TypeAlias = Callable[[int, int, float | None], None]
"""Takes the steps done, the steps in all, and the seconds left if they can be told."""

_POLL_S = 0.25
_CLOSING_S = 5


class Scheduler:
    """Keeps a fleet's workers busy. Every model of device among them is given every problem.

    The store is its only state, so a second run resumes where the first one stopped. Each running
    shard has a thread, which stores passes and leaves everything else to the caller's thread.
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
        self._threads: dict[FleetWorker, Thread] = {}
        self._news: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def run(self, fleet: Fleet, progress: Progress) -> list[Pool]:
        """Run until all is done, the budget is spent, or the workers are lost."""
        self._started_s = self._lost_s = time.monotonic()
        pools = self._pools.values()
        try:
            while True:
                for worker in fleet.arrivals():
                    self._welcome(worker)
                progress(*self._pace())
                has_time = self._left_s > 0
                planned = has_time and sum(map(self._advance, pools))
                if not (planned or self._threads or (has_time and self._waits_for(fleet))):
                    break
                self._take_news(0 if planned else _POLL_S)
        finally:
            for worker in [worker for pool in pools for worker in pool.workers]:
                worker.close()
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

    def _welcome(self, worker: FleetWorker) -> None:
        setup = worker.setup
        if setup.kind not in self._pools:
            if any(model == setup.kind[0] for model, _ in self._pools):
                self._note(
                    f"{worker.name} has another compiler than others of its model, so it is "
                    f"tuned on its own: {setup.compiler}"
                )
            planner = Planner(setup, self._offer, self._options)
            jobs = self._workload(setup.device)
            self._pools[setup.kind] = Pool(setup, jobs, planner, self._budget_s < inf)
        self._pools[setup.kind].workers[worker] = None

    def _advance(self, pool: Pool) -> bool:
        """Plan at most one step, so that no worker waits long. Returns whether it planned one."""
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

    def _start(self, pool: Pool, worker: FleetWorker, shard: Shard, ahead: Shard | None) -> None:
        def report(news: Record | float) -> None:
            if not isinstance(news, Record):
                shard.done = news
                return
            # The clocks of a cluster differ, and a record's time is part of its identity.
            record = news.model_copy(
                update={"run": pool.run, "recorded_us": time.time_ns() // 1000}
            )
            if record.status == "ok":
                Store().add([record])
            else:
                # The caller's thread stores failures. Ctrl-C also kills compilers and workers, but
                # interrupts that thread first, so those failures are never stored.
                self._news.put(partial(self._store_failure, pool, worker, record))
            self._news.put(partial(shard.count, record))

        def measure() -> None:
            failure = None
            try:
                worker.measure(shard.order, ahead.order if ahead else None, self._left_s, report)
            except BaseException as error:
                failure = error
            self._news.put(partial(self._finish, pool, worker, failure))

        thread = Thread(target=measure, daemon=True)
        thread.start()
        self._threads[worker] = thread

    def _store_failure(self, pool: Pool, worker: FleetWorker, record: Record) -> None:
        if worker in pool.workers:
            Store().add([record])

    def _finish(self, pool: Pool, worker: FleetWorker, error: BaseException | None) -> None:
        del self._threads[worker]
        if worker not in pool.workers:
            return  # Closing it ended its measurement.
        if isinstance(error, StoreError) or not isinstance(error, CkprofError | None):
            raise error
        for unfit, why in pool.finish(worker, error).items():
            self._note(f"going on without {unfit.name}: {why}")
            unfit.close()
            self._lost_s = time.monotonic()

    def _pace(self) -> tuple[int, int, float | None]:
        """The steps done, the steps in all, and the seconds left at the slowest pool's pace."""
        pools, spent_s = self._pools.values(), time.monotonic() - self._started_s
        paced_s = 0.0 if pools else inf
        for pool in pools:
            worked = pool.worked + pool.under_way
            if steps_left := pool.steps - pool.skipped - worked:
                paced_s = max(paced_s, spent_s / worked * steps_left if worked >= 0.25 else inf)
        left_s = max(min(paced_s, self._left_s), 0)
        done = sum(pool.skipped + pool.worked for pool in pools)
        return done, sum(pool.steps for pool in pools), left_s if left_s < inf else None
