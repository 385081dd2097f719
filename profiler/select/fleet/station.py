"""One device at work. It measures what it is told to, and knows nothing of the store."""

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

Tell: TypeAlias = Callable[[Record | float], None]
"""Takes each verdict before the next candidate starts, and the share of the order that is done."""


class LostError(CkprofError):
    """A station has stopped answering."""


@dataclass(frozen=True)
class Order:
    """Candidates of one problem to try, and those timed earlier that join their final round."""

    problem: Problem
    label: str
    options: Options
    pending: Sequence[Candidate]
    rivals: Sequence[tuple[Candidate, Entry]]


@dataclass(frozen=True)
class Setup:
    """All that planning needs to know of a station, which may be on another machine."""

    device: DeviceInfo
    compiler: str
    unused_headers: tuple[str, ...]

    @classmethod
    def of(cls, device: DeviceInfo) -> Self:
        compiler = compiler_for(device)
        return cls(device, compiler.identity, compiler.unused_headers)

    @property
    def kind(self) -> tuple[str, str]:
        """Stations of one kind can stand in for each other."""
        return Hardware.of(self.device).name, self.compiler

    def toolchain(self) -> Toolchain:
        return Toolchain(self.compiler, self.unused_headers, self.device.target)


class Station(ABC):
    name: str
    setup: Setup

    @abstractmethod
    def measure(self, order: Order, upcoming: Order | None, left_s: float, tell: Tell) -> None:
        """Start no candidate after `left_s`. Spare cores compile `upcoming` meanwhile."""

    @abstractmethod
    def close(self) -> None:
        """For good. A measurement that another thread is making ends at once."""


class LocalStation(Station):
    def __init__(self, device: DeviceInfo, cores: int) -> None:
        self.name, self.setup = device.spec, Setup.of(device)
        self._profiler = Profiler(device, cores)

    def measure(self, order: Order, upcoming: Order | None, left_s: float, tell: Tell) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            tell(done / (total + 1) if stage == "candidates" else 0.99)

        profiler = self._profiler
        profiler.stop_at_s = time.monotonic() + left_s
        profiler.journal.label, profiler.journal.sink = order.label, tell
        for each in filter(None, (order, upcoming)):
            likely = each.pending[: 1 if each.options.first_pass else None]
            profiler.compile_candidates(each.problem, likely, each.options)
        profiler.measure(order.problem, order.pending, order.options, progress, order.rivals)

    def close(self) -> None:
        self._profiler.__exit__()


class Fleet(ABC):
    """Where stations come from."""

    @abstractmethod
    def arrivals(self) -> list[Station]:
        """Those that have become ready since the last call. It does not wait."""

    def may_grow(self, stranded_s: float | None) -> bool:
        """Whether more are worth waiting for, when work has had no station for so long."""
        return False


class LocalFleet(Fleet):
    """Devices of this machine, each with its share of the cores."""

    def __init__(self, devices: Sequence[DeviceInfo]) -> None:
        cores = max(usable_cores() // len(devices), 1)
        self._new: list[Station] = [LocalStation(device, cores) for device in devices]

    def arrivals(self) -> list[Station]:
        new, self._new = self._new, []
        return new
