"""The candidates that selection chooses among, found with as few programs built as possible."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ckprof.profiler.candidates import SPLIT_MARGIN, Candidate
from ckprof.profiler.results import Result
from ckprof.registry.cost import estimate_us
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem
from ckprof.registry.targets import Target

_MOST_SWEPT = 8
_FULL_BLOCKS_PER_UNIT = 2
# A split adds a launch, so a larger split may pay where the first does not.
_PATIENCE = 2


@dataclass(frozen=True)
class Limits:
    """What the caller can accept."""

    workspace_bytes: int | None = None
    deterministic: bool = False

    def __post_init__(self) -> None:
        limit = self.workspace_bytes
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise InputError(f"workspace_limit must be a number of bytes; found {limit!r}")

    def objection(self, candidate: Candidate) -> str | None:
        program = candidate.program
        if self.workspace_bytes is not None and program.workspace_bytes > self.workspace_bytes:
            return f"needs more than {self.workspace_bytes:,} bytes of workspace"
        if self.deterministic and not all(launch.deterministic for launch in program.launches):
            return "adds in an order that varies from run to run"
        return None


class Proposer:
    """Builds each candidate of one problem at most once, and remembers why any is out."""

    def __init__(self, problem: Problem, target: Target, limits: Limits) -> None:
        self.problem, self.target, self._limits = problem, target, limits
        self._built: dict[tuple[str, int], Candidate | Result] = {}

    @property
    def rejected(self) -> list[Result]:
        return [each for each in self._built.values() if isinstance(each, Result)]

    def candidate(self, instance: Instance[Any], split_k: int) -> Candidate | Result:
        """Or the result that says why not: `unsupported`, or `pruned` by the limits."""
        if (key := (instance.uid, split_k)) not in self._built:
            try:
                program = instance.program(self.problem, self.target, split_k)
            except UnsupportedError as error:
                self._built[key] = Result(instance, split_k, "unsupported", str(error))
            else:
                found = Candidate(instance, split_k, program, estimate_us(program, self.target))
                reason = self._limits.objection(found)
                self._built[key] = (
                    replace(found.result, status="pruned", reason=reason) if reason else found
                )
        return self._built[key]

    def supports(self, instance: Instance[Any]) -> bool:
        return next(self._splits(instance), None) is not None

    def propose(self, instances: Iterable[Instance[Any]]) -> list[Candidate]:
        """Each instance at its usual split-K, and others that promise to help; best estimate first.

        Only the instances with most to gain from a split are swept.
        """
        walks = [self._splits(instance) for instance in instances]
        started = [(usual, walk) for walk in walks if (usual := next(walk, None))]
        proposed = [usual for usual, _ in started]
        best_us = min((usual.estimate_us for usual in proposed), default=0)
        started.sort(key=lambda pair: self._hope_us(pair[0]))
        for usual, walk in started[:_MOST_SWEPT]:
            if self._hope_us(usual) < SPLIT_MARGIN * best_us:
                proposed += (helpful := _helpful(usual, walk))
                best_us = min([best_us, *(each.estimate_us for each in helpful)])
        return sorted(proposed, key=lambda c: (c.estimate_us, c.instance.uid, c.split_k))

    def _splits(self, instance: Instance[Any]) -> Iterator[Candidate]:
        """It ends at the first split-K that is unsupported, and skips those beyond the limits."""
        for split_k in instance.split_choices(self.problem, self.target):
            found = self.candidate(instance, split_k)
            if isinstance(found, Candidate):
                yield found
            elif found.status == "unsupported":
                return

    def _hope_us(self, usual: Candidate) -> float:
        """Its estimate if a split filled the idle part of the card for free."""
        blocks = max((launch.blocks for launch in usual.program.launches[:1]), default=0)
        full = _FULL_BLOCKS_PER_UNIT * self.target.card.compute_units
        return usual.estimate_us * min(1, blocks / full)


def _helpful(usual: Candidate, others: Iterable[Candidate]) -> list[Candidate]:
    """The splits that a search would not prune."""
    tried, best_us, misses = [], usual.estimate_us, 0
    for found in others:
        tried.append(found)
        misses = 0 if found.estimate_us < best_us else misses + 1
        best_us = min(best_us, found.estimate_us)
        if misses == _PATIENCE:
            break
    bound_us = min(usual.estimate_us, SPLIT_MARGIN * best_us)
    return [found for found in tried if found.estimate_us < bound_us]
