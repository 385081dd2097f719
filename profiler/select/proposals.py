"""The candidates that selection chooses among: those of a search, within the caller's limits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ckprof.profiler.measure.results import Result
from ckprof.profiler.select.candidates import Candidate, by_estimate, promising, sweep
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import Target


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
        plan = candidate.plan
        if self.workspace_bytes is not None and plan.workspace_bytes > self.workspace_bytes:
            return f"needs more than {self.workspace_bytes:,} bytes of workspace"
        if self.deterministic and not all(launch.deterministic for launch in plan.launches):
            return "adds in an order that varies from run to run"
        return None


class Proposer:
    """Plans the candidates of one problem, and keeps the reason for each that it rules out."""

    def __init__(self, problem: Problem, target: Target, limits: Limits) -> None:
        self.problem, self.target, self._limits = problem, target, limits
        self._planned: dict[str, list[Candidate]] = {}
        self.rejected: list[Result] = []

    def candidate(self, instance: Instance[Any], split_k: int) -> Candidate | Result:
        """The candidate, or the result that says why there is none."""
        allowed = self._allowed(instance, (split_k,))
        return allowed[0] if allowed else self.rejected[-1]

    def supports(self, instance: Instance[Any]) -> bool:
        return bool(self._swept(instance))

    def propose(self, instances: Iterable[Instance[Any]]) -> list[Candidate]:
        """Each instance at the values of split-K that a search would run, best estimate first."""
        return by_estimate(each for instance in instances for each in self._promising(instance))

    def everything(self, instances: Iterable[Instance[Any]]) -> list[Candidate]:
        """Each instance at all of its values of split-K, best estimate first."""
        return by_estimate(each for instance in instances for each in self._swept(instance))

    def _promising(self, instance: Instance[Any]) -> list[Candidate]:
        return promising(swept) if (swept := self._swept(instance)) else []

    def _swept(self, instance: Instance[Any]) -> list[Candidate]:
        if instance.uid not in self._planned:
            splits = instance.split_choices(self.problem, self.target)
            self._planned[instance.uid] = self._allowed(instance, splits)
        return self._planned[instance.uid]

    def _allowed(self, instance: Instance[Any], splits: Iterable[int]) -> list[Candidate]:
        if isinstance(supported := sweep(self.problem, instance, self.target, splits), Result):
            self.rejected.append(supported)
            return []
        allowed = []
        for candidate in supported:
            if reason := self._limits.objection(candidate):
                self.rejected.append(replace(candidate.result, status="pruned", reason=reason))
            else:
                allowed.append(candidate)
        return allowed
