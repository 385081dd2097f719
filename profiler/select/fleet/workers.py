"""A fleet's workers. Each runs a profiler on one device, and knows nothing of the store."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from ckprof.profiler.measure.finals import Entry
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.cache import usable_cores
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.store.keys import Toolchain
from ckprof.profiler.select.store.records import Hardware, Record
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError

Reporter: TypeAlias = Callable[[Record | float], None]
"""Takes each verdict before the next candidate starts, and the fraction of the order done."""


class LostError(CkprofError):
    """A worker has stopped answering."""


@dataclass(frozen=True)
class Order:
    """The candidates of one problem to try, and the rivals that join their final round.

    A rival is a candidate that was timed earlier.
    """

    problem: Problem
    label: str
    options: Options
    pending: Sequence[Candidate]
    rivals: Sequence[tuple[Candidate, Entry]]


@dataclass(frozen=True)
class Setup:
    """All that planning needs to know of a worker, which may be on another machine."""

    device: DeviceInfo
    compiler: str
    unused_headers: tuple[str, ...]

    @classmethod
    def of(cls, device: DeviceInfo) -> Self:
        compiler = compiler_for(device)
        return cls(device, compiler.identity, compiler.unused_headers)

    @property
    def kind(self) -> tuple[str, str]:
        """Workers of one kind are interchangeable."""
        return Hardware.of(self.device).name, self.compiler

    def toolchain(self) -> Toolchain:
        return Toolchain(self.compiler, self.unused_headers, self.device.target)


class FleetWorker(ABC):
    name: str
    setup: Setup

    @abstractmethod
    def measure(
        self, order: Order, upcoming: Order | None, left_s: float, report: Reporter
    ) -> None:
        """Start no candidate after `left_s`. Spare cores compile `upcoming` meanwhile."""

    @abstractmethod
    def close(self) -> None:
        """End the worker permanently. A measurement that another thread is making ends at once."""


class LocalWorker(FleetWorker):
    def __init__(self, device: DeviceInfo, cores: int) -> None:
        self.name, self.setup = device.spec, Setup.of(device)
        self._profiler = Profiler(device, cores)

    def measure(
        self, order: Order, upcoming: Order | None, left_s: float, report: Reporter
    ) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            report(done / (total + 1) if stage == "candidates" else 0.99)

        profiler = self._profiler
        profiler.stop_at_s = time.monotonic() + left_s
        profiler.journal.label, profiler.journal.sink = order.label, report
        for each in filter(None, (order, upcoming)):
            likely = each.pending[: 1 if each.options.first_pass else None]
            profiler.compile_candidates(each.problem, likely, each.options)
        profiler.measure(order.problem, order.pending, order.options, progress, order.rivals)

    def close(self) -> None:
        self._profiler.__exit__()


class Fleet(ABC):
    """Where workers come from."""

    @abstractmethod
    def arrivals(self) -> list[FleetWorker]:
        """The workers that have become ready since the last call. It does not wait."""

    def may_grow(self, stranded_s: float | None) -> bool:
        """Whether to wait for more workers. `stranded_s` is how long work has had none, if so."""
        return False


class LocalFleet(Fleet):
    """Devices of this machine, each with its share of the cores."""

    def __init__(self, devices: Sequence[DeviceInfo]) -> None:
        cores = max(usable_cores() // len(devices), 1)
        self._new: list[FleetWorker] = [LocalWorker(device, cores) for device in devices]

    def arrivals(self) -> list[FleetWorker]:
        new, self._new = self._new, []
        return new
