"""The candidates that selection chooses among, found with as few programs built as possible."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from ckprof.profiler.candidates import SPLIT_MARGIN, Candidate
from ckprof.profiler.results import Result
from ckprof.registry.cost import bounds_us, estimate_us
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


class _Refusal(NamedTuple):
    instance: Instance[Any]
    split_k: int
    reason: str
    beyond_limits: Candidate | None = None

    @property
    def result(self) -> Result:
        if self.beyond_limits:
            return replace(self.beyond_limits.result, status="pruned", reason=self.reason)
        return Result(self.instance, self.split_k, "unsupported", self.reason)


class Proposer:
    """Builds each candidate of one problem at most once, and remembers why any is out."""

    def __init__(self, problem: Problem, target: Target, limits: Limits) -> None:
        self.problem, self.target, self._limits = problem, target, limits
        self._built: dict[tuple[str, int], Candidate | _Refusal] = {}

    @property
    def rejected(self) -> list[Result]:
        return [each.result for each in self._built.values() if isinstance(each, _Refusal)]

    def candidate(self, instance: Instance[Any], split_k: int) -> Candidate | Result:
        """Or the result that says why not: `unsupported`, or `pruned` by the limits."""
        found = self._build(instance, split_k)
        return found.result if isinstance(found, _Refusal) else found

    def _build(self, instance: Instance[Any], split_k: int) -> Candidate | _Refusal:
        if found := self._built.get(key := (instance.uid, split_k)):
            return found
        try:
            program = instance.program(self.problem, self.target, split_k)
        except UnsupportedError as error:
            found = _Refusal(instance, split_k, str(error))
        else:
            found = Candidate(instance, split_k, program, estimate_us(program, self.target))
            if reason := self._limits.objection(found):
                found = _Refusal(instance, split_k, reason, found)
        self._built[key] = found
        return found

    def supports(self, instance: Instance[Any]) -> bool:
        return next(self._splits(instance), None) is not None

    def propose(self, instances: Iterable[Instance[Any]]) -> list[Candidate]:
        """Each instance at its usual split-K, and others that promise to help; best estimate first.

        Only the instances with most to gain from a split are swept.
        """
        walks = [self._splits(instance) for instance in instances]
        return self._swept([(usual, walk) for walk in walks if (usual := next(walk, None))])

    def favourite(self, instances: Sequence[Instance[Any]]) -> list[Candidate]:
        """The first proposal alone. What cannot reach the best estimate so far is not built."""
        bounded = zip(bounds_us(instances, self.problem, self.target), instances, strict=True)
        started, best_us = [], inf
        for bound_us, instance in sorted(bounded, key=itemgetter(0)):
            if bound_us > best_us:
                break
            if usual := next(walk := self._splits(instance), None):
                started.append((usual, walk))
                best_us = min(best_us, usual.estimate_us)
        return self._swept(started)[:1]

    def _swept(self, started: list[tuple[Candidate, Iterator[Candidate]]]) -> list[Candidate]:
        """Each pair is an instance at its usual split-K, and the walk through its others."""
        proposed = [usual for usual, _ in started]
        best_us = min((usual.estimate_us for usual in proposed), default=0)
        hopes = [(self._hope_us(usual), usual, walk) for usual, walk in started]
        for hope_us, usual, walk in sorted(hopes, key=itemgetter(0))[:_MOST_SWEPT]:
            if hope_us < SPLIT_MARGIN * best_us:
                proposed += (helpful := _helpful(usual, walk))
                best_us = min([best_us, *(each.estimate_us for each in helpful)])
        return sorted(proposed, key=lambda c: (c.estimate_us, c.instance.uid, c.split_k))

    def _splits(self, instance: Instance[Any]) -> Iterator[Candidate]:
        """It ends at the first split-K that is unsupported, and skips those beyond the limits."""
        for split_k in instance.split_choices(self.problem, self.target):
            found = self._build(instance, split_k)
            if isinstance(found, Candidate):
                yield found
            elif not found.beyond_limits:
                return

    def _hope_us(self, usual: Candidate) -> float:
        """Its estimate if a split filled the idle part of the card for free."""
        launches = usual.program.launches
        blocks = launches[0].blocks if launches else 0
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
