"""What profiling one problem produces."""

from dataclasses import dataclass
from typing import Any, Literal

from ckprof.profiler.runtime.compilers.base import Resources
from ckprof.profiler.runtime.devices.base import Counts, DeviceInfo
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem

Status = Literal[
    "ok", "unchecked", "unsupported", "pruned", "wrong", "fault", "timeout", "compile_error"
]
USABLE: tuple[Status, ...] = ("ok", "unchecked")
FAILED: tuple[Status, ...] = ("wrong", "fault", "timeout", "compile_error")


@dataclass(frozen=True)
class Timing:
    """The time of every launch that one call needs."""

    time_us: float
    """The median of the samples."""
    spread: float
    """Their interquartile range, as a share of the median."""
    samples: int
    cold: bool
    """Whether the buffers in rotation exceeded the last-level cache."""


@dataclass(frozen=True)
class Result:
    """The verdict on one instance at one split-K."""

    instance: Instance[Any]
    split_k: int
    status: Status
    reason: str | None = None
    estimate_us: float | None = None
    """The cost model's estimate for the full problem."""
    timing: Timing | None = None
    tied: bool = False
    """Whether noise leaves it indistinguishable from the best."""
    resources: Resources | None = None
    shared_bytes: int | None = None
    workspace_bytes: int = 0
    counts: Counts | None = None
    compile_key: str | None = None
    compiler: str | None = None
    """What built a foreign kernel. The device's own compiler builds all others."""

    @property
    def uid(self) -> str:
        return self.instance.uid

    @property
    def time_us(self) -> float | None:
        return self.timing.time_us if self.timing else None


@dataclass(frozen=True)
class PeerResult:
    """The vendor library on the same problem, timed in the same way and process."""

    name: str
    timing: Timing | None
    reason: str | None = None
    """Why there is no time."""


@dataclass(frozen=True)
class Report:
    """Every candidate for one problem, best first: by time, or by estimate where there is none."""

    problem: Problem
    device: DeviceInfo
    results: tuple[Result, ...]
    checked_problem: Problem
    """What was run. On the emulator it may be a smaller problem of the same kind."""
    floor_us: float
    empty_launch_us: float | None = None
    peer: PeerResult | None = None
    second_peer: PeerResult | None = None
    """Only attention has a second peer. The first is cuDNN, and the second FlashAttention-2."""

    @property
    def peers(self) -> list[PeerResult]:
        return [peer for peer in (self.peer, self.second_peer) if peer]

    @property
    def best(self) -> Result | None:
        return next((result for result in self.results if result.status in USABLE), None)
