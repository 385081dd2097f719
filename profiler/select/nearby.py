"""Serves a new size of a problem with binaries that were compiled and checked for another size."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from math import log1p
from typing import NamedTuple

from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.source import Source, source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.proposals import Limits
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError

_MOST_TRIED = 4
"""Planning a candidate takes time, which the caller's step spends waiting."""


class Built(NamedTuple):
    candidate: Candidate
    executable: Executable

    @classmethod
    def of(cls, candidate: Candidate, device: DeviceInfo) -> "Built":
        return cls(candidate, Executable.build(compiler_for(device), candidate.program))


class _Neighbour(NamedTuple):
    sizes: list[int]
    built: Built
    binaries: dict[Source, Binary]


def distance(first: Iterable[int], second: Iterable[int]) -> float:
    """How far apart two lists of sizes are, by their ratios."""
    return sum(abs(log1p(a) - log1p(b)) for a, b in zip(first, second, strict=False))


class Neighbours:
    """The checked choices that this process holds. Cards of one model share them.

    A check counts for all problems that have the same traits and the same binaries, so nothing
    that `nearest` returns needs another one.
    """

    def __init__(self) -> None:
        self._kinds: defaultdict[str, dict[Problem, _Neighbour]] = defaultdict(dict)

    def add(self, problem: Problem, device: DeviceInfo, candidate: Candidate) -> None:
        """Keep a candidate that has passed its check, in place of any earlier one."""
        built = Built.of(candidate, device)
        binaries = dict(zip(_sources(candidate, device), built.executable.binaries, strict=True))
        self._kinds[_kind(problem, device)][problem] = _Neighbour(_sizes(problem), built, binaries)

    def nearest(self, problem: Problem, device: DeviceInfo, limits: Limits) -> Built | None:
        """The choice of the nearest problem whose binaries take this one. Nothing is compiled."""
        known, sizes = self._kinds.get(_kind(problem, device), {}).copy(), _sizes(problem)
        if (own := known.get(problem)) and not limits.objection(own.built.candidate):
            return own.built
        others = [it for it in known.values() if it.built.candidate.instance.knows_its_limits]
        for other in sorted(others, key=lambda it: distance(it.sizes, sizes))[:_MOST_TRIED]:
            with suppress(UnsupportedError):
                chosen = other.built.candidate
                candidate = Candidate.of(chosen.instance, problem, device.target, chosen.split_k)
                sources = _sources(candidate, device)
                if set(sources) == other.binaries.keys() and not limits.objection(candidate):
                    binaries = tuple(other.binaries[source] for source in sources)
                    return Built(candidate, Executable(candidate.program, binaries))
        return None


def _kind(problem: Problem, device: DeviceInfo) -> str:
    return json.dumps([device.name, problem.op, problem.traits], sort_keys=True)


def _sizes(problem: Problem) -> list[int]:
    fields = problem.sizes.values()
    return [size for each in fields for size in (each if isinstance(each, tuple) else [each])]


def _sources(candidate: Candidate, device: DeviceInfo) -> list[Source]:
    return [source_of(launch, device.target) for launch in candidate.program.launches]
