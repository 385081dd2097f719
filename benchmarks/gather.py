"""Measure the table that the shipped rankers are fitted to. It skips the problems that it has."""

import argparse
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from math import inf
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.layers import chosen_gpu, run
from benchmarks.networks import Entry, entries
from benchmarks.stopwatch import Service
from benchmarks.table import TABLE, UID_DIGITS, Row, append, read
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.cache import Builder
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.runtime.process import Child
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError

_PLANNERS = 3
_LAYERS_AT_ONCE = 18
_DEADLINE_S = 60


class Planned(NamedTuple):
    uid: str
    split_k: int
    program: Program
    sources: list[str]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=TABLE, metavar="FILE")
    parser.add_argument("--device", help="a GPU; by default the first")
    parser.add_argument("--op", nargs="+", default=[], help="only these operations")
    parser.add_argument("--budget", type=float, default=inf, metavar="SECONDS")
    parser.add_argument(
        "--within",
        type=float,
        default=2.25,
        metavar="FACTOR",
        help="except in held-out networks, time only estimates within this factor of the best",
    )
    parser.add_argument("--compile-only", action="store_true", help="only fill the kernel cache")
    arguments = parser.parse_args()
    ops = tuple(f"{operation_named(name).name} " for name in arguments.op) or ""
    return Gathering(arguments).run([each for each in entries() if each.lines[0].startswith(ops)])


def plan(problem: Problem, device: DeviceInfo, within: float) -> list[Planned]:
    target = device.target
    offered = catalog().instances(problem.op, target, problem.dtype.name)
    candidates, _ = shortlist(problem, offered, target, Options(prune=False))
    return [
        Planned(
            each.instance.uid,
            each.split_k,
            each.program,
            [source_of(launch, target) for launch in each.program.launches],
        )
        for each in candidates
        if each.estimate_us <= within * candidates[0].estimate_us
    ]


class Gathering:
    """Compiling takes most of the time, so the card times whichever layer is compiled first."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._started, self._arguments = time.monotonic(), arguments
        self._device = chosen_gpu(arguments)
        self._compiler, own = compiler_for(self._device), Hardware.of(self._device)
        if not arguments.table.exists():
            append(arguments.table, own)
        hardware, rows = read(arguments.table)
        if hardware.name != own.name:
            raise InputError(f"{arguments.table} is of {hardware.name}; name another --table")
        self._done = {row.line for row in rows}
        self._planners = ProcessPoolExecutor(_PLANNERS, get_context("spawn"))
        self._builder = Builder()
        self._submitting, self._card = threading.Lock(), threading.Lock()
        self._stopwatch: Child[Service] | None = None
        self._failures = 0

    def run(self, layers: list[Entry]) -> int:
        pool = ThreadPoolExecutor(_LAYERS_AT_ONCE)
        with self._planners, self._builder:
            try:
                list(pool.map(self._measure, layers))
            finally:
                self._arguments.budget = 0
                pool.shutdown(cancel_futures=True)
        return 1 if self._failures else 0

    @property
    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def _measure(self, layer: Entry) -> None:
        if self._done.issuperset(layer.lines) or self._elapsed_s > self._arguments.budget:
            return
        within = inf if layer.held_out else self._arguments.within
        plans = [
            (line, problem, self._planners.submit(plan, problem, self._device, within).result())
            for line, problem in zip(layer.lines, layer.problems, strict=True)
            if line not in self._done
        ]
        with self._submitting:
            builds = {
                source: self._builder.submit_source(self._compiler, source)
                for _, _, planned in plans
                for each in planned
                for source in each.sources
            }
        for line, problem, planned in plans:
            executables = []
            for each in planned:
                if self._elapsed_s > self._arguments.budget:
                    return
                binaries = tuple(builds[source].result() for source in each.sources)
                executables.append(Executable(each.program, binaries))
            if executables and not self._arguments.compile_only:
                with self._card:
                    self._time(layer, line, problem, planned, executables, within)

    def _time(
        self,
        layer: Entry,
        line: str,
        problem: Problem,
        planned: list[Planned],
        executables: list[Executable],
        within: float,
    ) -> None:
        if (started_s := self._elapsed_s) > self._arguments.budget:
            return
        self._stopwatch = self._stopwatch or Child(Service)
        try:
            times_us = self._stopwatch.call(
                Service.times_us, self._device, problem, executables, deadline_s=_DEADLINE_S
            )
        except CkprofError as error:
            self._stopwatch.close()
            self._stopwatch, self._failures = None, self._failures + 1
            print(f"{line}: {error}", flush=True)
            return
        by_uid: dict[str, dict[int, float]] = {}
        for each, time_us in zip(planned, times_us, strict=True):
            by_uid.setdefault(each.uid[:UID_DIGITS], {})[each.split_k] = float(f"{time_us:.4g}")
        row = Row(
            network=layer.network,
            line=line,
            whole=within == inf,
            times_us=by_uid,
        )
        append(self._arguments.table, row)
        print(
            f"[{started_s:.1f} s] {layer.network}, {problem.op}: {len(planned)} candidates "
            f"in {self._elapsed_s - started_s:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    run(main)
