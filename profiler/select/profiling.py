"""From a problem and some instances to a report: compile, check, time and rank."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from queue import SimpleQueue
from typing import Any, Literal, Self, TypeAlias, get_args

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.checking.device_case import (
    EMPTY_LAUNCH,
    Kit,
    kit_launches,
    stays_on_device,
)
from ckprof.profiler.measure.finals import PEER_NAME, Entry, Finals, is_decided
from ckprof.profiler.measure.footprint import (
    MOST_EMULATORS,
    require_room,
    room_for_workspace,
)
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import USABLE, PeerResult, Report, Result, Status, Timing
from ckprof.profiler.measure.worker import SetUpError, Worker
from ckprof.profiler.runtime.compilers.base import Compiler, Resources
from ckprof.profiler.runtime.compilers.cache import Builder, usable_cores
from ckprof.profiler.runtime.compilers.language import shared_bytes_of
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.base import Counts, DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for, cross_compiler
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.runtime.process import ChildKilledError
from ckprof.profiler.select.candidates import Candidate, shortlist
from ckprof.profiler.select.store.journal import Journal
from ckprof.profiler.select.store.keys import joined_key
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import AnyLaunch, Program
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, CompileError, UnsupportedError
from ckprof.registry.home import CacheError

Progress: TypeAlias = Callable[[Literal["candidates", "finalists"], int, int], None]
"""Takes the stage, the steps done and the steps in all. It is called in the caller's thread."""

Recorder: TypeAlias = Callable[[Candidate, Entry], None]

_EMULATED_FLOP = 2 * 10**7
_DEFAULTS = Options()


class Profiler:
    """Checks and times candidates, keeping its workers and compiled kernels between problems.

    Every verdict goes to the store as soon as it exists. If it is given a `worker`, it uses only
    that one and leaves it running.
    """

    def __init__(
        self, device_info: DeviceInfo, cores: int | None = None, *, worker: Worker | None = None
    ) -> None:
        self.device = device_info
        self._compiler = compiler_for(device_info)
        self.journal = Journal(device_info, self._compiler)
        self.stop_at_s = inf
        """No candidate is started once `time.monotonic()` has passed this."""
        self._builder = Builder(cores)
        # Two kernels on one GPU would spoil each other's times.
        count = min(cores or usable_cores(), MOST_EMULATORS) if device_info.emulated else 1
        self._workers = [worker] if worker else [Worker(device_info) for _ in range(count)]
        self._borrowed = worker
        self._empty_launch_us: float | None = None
        self._room_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            if worker is not self._borrowed:
                worker.close()
        self._builder.__exit__()

    def compile_ahead(
        self, problem: Problem, instances: Iterable[Instance[Any]], options: Options = _DEFAULTS
    ) -> None:
        """Start compiling all that `profile` will need for these arguments, without waiting."""
        candidates, _ = shortlist(problem, instances, self.device.target, options)
        self.compile_candidates(problem, candidates, options)

    def compile_candidates(
        self, problem: Problem, candidates: Sequence[Candidate], options: Options
    ) -> None:
        self._submit(checked_problem(problem, self.device, options), candidates, options)

    def wait_for_compiles(self) -> None:
        self._builder.wait()

    def profile(
        self,
        problem: Problem,
        instances: Iterable[Instance[Any]],
        options: Options = _DEFAULTS,
        progress: Progress | None = None,
    ) -> Report:
        """Every instance of the problem's operation and type, with its verdict, best first."""
        # If the problem is too large, that error is more useful than the instances' refusals.
        if not problem.is_empty:
            room_for_workspace(checked_problem(problem, self.device, options), self.device, options)
        candidates, left_out = shortlist(problem, instances, self.device.target, options)
        report = self.measure(problem, candidates, options, progress)
        return replace(report, results=tuple(sorted([*report.results, *left_out], key=_rank)))

    def measure(
        self,
        problem: Problem,
        candidates: Sequence[Candidate],
        options: Options = _DEFAULTS,
        progress: Progress | None = None,
        rivals: Sequence[tuple[Candidate, Entry]] = (),
    ) -> Report:
        """Try the candidates in this order. `rivals` were timed earlier, and join the finals."""
        progress = progress or (lambda stage, done, total: None)
        checked = checked_problem(problem, self.device, options)
        entries = [Entry(candidate.result) for candidate in candidates]
        record = partial(self._record, problem, checked, options)
        peers: list[PeerResult] = []
        why_untimed = None
        if problem.is_empty:
            why_untimed = "the problem is empty"
            for entry in entries:
                entry.result = replace(entry.result, status="ok" if options.verify else "unchecked")
        elif not (candidates or rivals):
            why_untimed = "there is no candidate to compare it with"
        else:
            task = self._start(checked, candidates, options)
            self._run_all(task, candidates, entries, progress, record)
            entries += [entry for _, entry in rivals]
            if not options.time or self.device.emulated:
                why_untimed = "the emulator does not time" if options.time else "timing is off"
            elif options.finals and not options.quick and time.monotonic() < self.stop_at_s:
                progress("finalists", 0, 1)
                peers = self._finals(task, [*candidates, *(c for c, _ in rivals)], entries, record)
                progress("finalists", 1, 1)
        if options.peer and why_untimed:
            peers = [PeerResult(PEER_NAME, None, why_untimed)]
        return Report(
            problem=problem,
            device=self.device,
            results=tuple(sorted((entry.result for entry in entries), key=_rank)),
            checked_problem=checked,
            floor_us=floor_us(problem, self.device.target),
            empty_launch_us=None if why_untimed else self._empty_launch_us,
            peer=peers[0] if peers else None,
            second_peer=peers[1] if peers[1:] else None,
        )

    def _finals(
        self, task: Task, candidates: Sequence[Candidate], entries: list[Entry], record: Recorder
    ) -> list[PeerResult]:
        peers, before = [], [entry.result.timing for entry in entries]
        if task.options.peer or not is_decided(entries):
            for candidate, entry in zip(candidates, entries, strict=True):
                if entry.result.timing and not entry.executable:
                    entry.executable = self._executable(self._compiler, candidate.program)
            peers = Finals(self._workers[0], task, self._deadline_s(task)).run(entries)
        for candidate, entry, timing in zip(candidates, entries, before, strict=True):
            if entry.result.timing is not timing:
                record(candidate, entry)
        self._time_empty_launch(task)
        return peers

    def _record(
        self, problem: Problem, checked: Problem, options: Options, tried: Candidate, entry: Entry
    ) -> None:
        if self.device.sanitized:
            return  # Its binaries are not those that plans run.
        with suppress(UnsupportedError):
            program = self._program(tried, checked)
            self.journal.add(problem, checked, program, entry, searched=options.searched)

    def _start(self, checked: Problem, candidates: Sequence[Candidate], options: Options) -> Task:
        """Start the compilers and the workers, so that their start-up times overlap."""
        self._room_bytes = room_for_workspace(checked, self.device, options)
        for worker in self._workers[: 1 if options.first_pass else len(candidates)]:
            worker.start()
        _ = self._compiler.identity  # A missing compiler is no candidate's fault.
        self._submit(checked, [] if options.first_pass else candidates, options)
        kit = {
            source_of(launch, self.device.target): self._builder.submit(self._compiler, launch)
            for launch in self._kit_launches(checked)
        }
        binaries = {source: future.result() for source, future in kit.items()}
        return Task(checked, options, Kit(binaries) if binaries else None)

    def _kit_launches(self, checked: Problem) -> list[AnyLaunch]:
        return kit_launches(checked) if stays_on_device(checked, self.device) else []

    def _submit(self, checked: Problem, candidates: Sequence[Candidate], options: Options) -> None:
        for launch in self._kit_launches(checked):
            self._builder.submit(self._compiler, launch)
        if options.time and not self.device.emulated:
            self._builder.submit(self._compiler, EMPTY_LAUNCH)
        cross = self._cross_compiler(options) if candidates else None
        for candidate in candidates:
            with suppress(UnsupportedError):
                for launch in self._program(candidate, checked).launches:
                    self._builder.submit(self._compiler, launch)
            if cross:
                for launch in candidate.program.launches:
                    self._builder.submit(cross, launch)

    def _cross_compiler(self, options: Options) -> Compiler | None:
        if self.device.emulated and options.resources:
            with suppress(CompileError):
                compiler = cross_compiler(self.device.target)
                return compiler if compiler.identity else None
        return None

    def _program(self, candidate: Candidate, checked: Problem) -> Program:
        if not self.device.emulated:
            return candidate.program
        return candidate.instance.program(checked, self.device.target, candidate.split_k)

    def _executable(self, compiler: Compiler, program: Program) -> Executable:
        futures = [self._builder.submit(compiler, launch) for launch in program.launches]
        return Executable(program, tuple(future.result() for future in futures))

    def _run_all(
        self,
        task: Task,
        candidates: Sequence[Candidate],
        entries: list[Entry],
        progress: Progress,
        record: Recorder,
    ) -> None:
        options = task.options
        workers = self._workers[: 1 if options.first_pass else len(candidates) or 1]
        cross = self._cross_compiler(options)
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def run(candidate: Candidate, entry: Entry) -> None:
            if options.first_pass and any(other.result.status == "ok" for other in entries):
                reason = "a candidate with a better estimate passed"
                entry.result = replace(entry.result, status="pruned", reason=reason)
                return
            if time.monotonic() >= self.stop_at_s:
                entry.result = replace(entry.result, status="pruned", reason="the time was up")
                return
            worker = idle.get()
            try:
                worker.set_up(task)  # The reference is computed while the candidate compiles.
                best_us = min(other.time_us for other in entries)
                self._run_one(worker, task, candidate, entry, best_us, cross)
            except (SetUpError, CacheError):
                raise
            except CkprofError as error:
                entry.fail(error)
            finally:
                idle.put(worker)
            if entry.result.status in USABLE:
                record(candidate, entry)

        progress("candidates", 0, len(entries))
        pool = ThreadPoolExecutor(len(workers))
        try:
            runs = {pool.submit(run, *pair): pair for pair in zip(candidates, entries, strict=True)}
            for done, finished in enumerate(as_completed(runs), 1):
                finished.result()
                # Failures are recorded here, in the caller's thread. Ctrl-C also kills compilers
                # and workers, but interrupts this thread first, so those failures are never stored.
                if runs[finished][1].result.status not in (*USABLE, "pruned"):
                    record(*runs[finished])
                progress("candidates", done, len(entries))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in self._workers:
                worker.close()
            self._workers = [Worker(self.device) for _ in self._workers]
            raise
        finally:
            pool.shutdown()

    def _run_one(
        self,
        worker: Worker,
        task: Task,
        candidate: Candidate,
        entry: Entry,
        best_us: float,
        cross: Compiler | None,
    ) -> None:
        if cross:
            resources = _resources(self._executable(cross, candidate.program))
            entry.result = replace(entry.result, resources=resources)
        try:
            program = self._program(candidate, task.problem)
        except UnsupportedError as error:
            entry.result = replace(entry.result, reason=f"on the smaller problem it {error}")
            return
        require_room(program.workspace_bytes, self._room_bytes)
        entry.executable = executable = self._executable(self._compiler, program)
        entry.result = replace(
            entry.result,
            resources=entry.result.resources or _resources(executable),
            compile_key=joined_key([binary.key for binary in executable.binaries]),
            compiler=next((it.compiler for it in executable.binaries if it.compiler), None),
        )
        if entry.result.compiler:
            sizes = map(shared_bytes_of, program.launches, executable.binaries)
            entry.result = replace(entry.result, shared_bytes=max(sizes))

        def trial() -> tuple[Timing | None, Counts | None]:
            deadline_s = self._deadline_s(task)
            return worker.call(task, Bench.trial, executable, best_us, deadline_s=deadline_s)

        try:
            timing, counts = trial()
        except ChildKilledError:  # A kill from outside counts against it only if it happens twice.
            timing, counts = trial()
        status: Status = "ok" if task.options.verify else "unchecked"
        entry.result = replace(entry.result, status=status, timing=timing, counts=counts)

    def _deadline_s(self, task: Task) -> float:
        """The time limit, which allows many runs of a kernel that is hundreds of times too slow."""
        if task.options.deadline_s is not None:
            return task.options.deadline_s
        if self.device.emulated:
            return 60 + 1e-6 * (task.problem.flop + task.problem.bytes)
        return 10 + 1e-2 * floor_us(task.problem, self.device.target)

    def _time_empty_launch(self, task: Task) -> None:
        if self._empty_launch_us is None:
            executable = self._executable(self._compiler, Program((EMPTY_LAUNCH,)))
            self._empty_launch_us = self._workers[0].call(
                task, Bench.empty_launch_us, executable, deadline_s=self._deadline_s(task)
            )


def checked_problem(problem: Problem, device: DeviceInfo, options: Options) -> Problem:
    return problem.shrink(_EMULATED_FLOP) if options.shrink and device.emulated else problem


def _resources(executable: Executable) -> Resources | None:
    """The resources of the program's most demanding kernel."""
    known = [binary.resources for binary in executable.binaries if binary.resources]
    return max(known, key=lambda found: (found.spills, found.registers), default=None)


def _rank(result: Result) -> tuple[int, float, float]:
    return get_args(Status).index(result.status), result.time_us or inf, result.estimate_us or inf
