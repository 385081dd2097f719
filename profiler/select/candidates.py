"""Which instances, at which split-K, are worth running for a problem."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Result
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Program
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.hardware.targets import Target

# The model is too rough to choose between splits whose estimates are closer than this.
_SPLIT_MARGIN = 1.15


@dataclass(frozen=True)
class Candidate:
    """An instance that supports the problem at one split-K."""

    instance: Instance[Any]
    split_k: int
    plan: ProgramPlan
    estimate_us: float

    @classmethod
    def of(cls, instance: Instance[Any], problem: Problem, target: Target, split_k: int) -> Self:
        """Raises `UnsupportedError` with the instance's reason."""
        plan = instance.plan(problem, target, split_k)
        return cls(instance, split_k, plan, estimate_us(plan, target))

    @property
    def key(self) -> tuple[str, int]:
        return self.instance.uid, self.split_k

    @cached_property
    def program(self) -> Program:
        """The launches with their configs, which only a candidate that is compiled needs."""
        return self.plan.emit()

    @property
    def result(self) -> Result:
        """Its result before it has run."""
        return Result(
            self.instance,
            self.split_k,
            "unchecked",
            estimate_us=self.estimate_us,
            shared_bytes=max((launch.shared_bytes for launch in self.plan.launches), default=0),
            workspace_bytes=self.plan.workspace_bytes,
        )


def shortlist(
    problem: Problem, instances: Iterable[Instance[Any]], target: Target, options: Options
) -> tuple[list[Candidate], list[Result]]:
    """The candidates to run, best estimate first, and the results of all that will not be run."""
    candidates: list[Candidate] = []
    left_out: list[Result] = []
    typed = [each for each in instances if (each.op, each.dtype) == (problem.op, problem.dtype)]
    # Instances for other layouts are reported as unsupported only if there are no others.
    for instance in [each for each in typed if each.is_of_kind(problem)] or typed:
        asked = options.split_k
        splits = instance.split_choices(problem, target) if asked == "sweep" else (asked,)
        if isinstance(found := sweep(problem, instance, target, splits), Result):
            left_out.append(found)
            continue
        candidates += (kept := promising(found) if options.prune else found)
        useless = (each for each in found if each.split_k not in {it.split_k for it in kept})
        left_out += [_pruned(each, "by its estimate, this split-K cannot help") for each in useless]
    candidates = by_estimate(candidates)
    top = options.top or len(candidates)
    left_out += [
        _pruned(found, f"not among the {top} best estimates") for found in candidates[top:]
    ]
    return candidates[:top], left_out


def sweep(
    problem: Problem, instance: Instance[Any], target: Target, splits: Iterable[int]
) -> list[Candidate] | Result:
    """The instance at each split-K that it takes, or the reason why it takes none."""
    supported: list[Candidate] = []
    refusals = []
    for split_k in splits:
        try:
            found = Candidate.of(instance, problem, target, split_k)
        except UnsupportedError as error:
            refusals.append(Result(instance, split_k, "unsupported", str(error)))
            continue
        # A split that changes no launch is the same candidate again.
        if not supported or found.plan != supported[0].plan:
            supported.append(found)
    return supported or refusals[0]


def promising(splits: Sequence[Candidate]) -> list[Candidate]:
    """Of one instance's candidates, keep its usual split-K and those whose estimates are better."""
    usual, *others = splits
    bound_us = min(usual.estimate_us, _SPLIT_MARGIN * min(each.estimate_us for each in splits))
    return [usual, *(each for each in others if each.estimate_us < bound_us)]


def by_estimate(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (each.estimate_us, each.key))


def _pruned(candidate: Candidate, reason: str) -> Result:
    return replace(candidate.result, status="pruned", reason=reason)
