"""Which instances, at which split-K, are worth running for a problem."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ckprof.profiler.options import Options
from ckprof.profiler.results import Result
from ckprof.registry.cost import estimate_us
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Program
from ckprof.registry.problem import Problem
from ckprof.registry.targets import Target

# The model is too rough to choose between splits whose estimates are closer than this.
SPLIT_MARGIN = 1.15


@dataclass(frozen=True)
class Candidate:
    """An instance that supports the problem at one split-K."""

    instance: Instance[Any]
    split_k: int
    program: Program
    estimate_us: float

    @property
    def result(self) -> Result:
        """What is known before it runs."""
        return Result(
            self.instance,
            self.split_k,
            "unchecked",
            estimate_us=self.estimate_us,
            shared_bytes=max((launch.shared_bytes for launch in self.program.launches), default=0),
            workspace_bytes=self.program.workspace_bytes,
        )


def shortlist(
    problem: Problem, instances: Iterable[Instance[Any]], target: Target, options: Options
) -> tuple[list[Candidate], list[Result]]:
    """The candidates to run, best estimate first, and the results of all that will not be run."""
    candidates: list[Candidate] = []
    left_out: list[Result] = []
    typed = [each for each in instances if (each.op, each.dtype) == (problem.op, problem.dtype)]
    # Those for other layouts are worth a word only if there are no others.
    for instance in [each for each in typed if each.is_of_kind(problem)] or typed:
        asked = options.split_k
        splits = instance.split_choices(problem, target) if asked == "sweep" else (asked,)
        for found in _sweep(problem, instance, target, splits, options.prune):
            if isinstance(found, Candidate):
                candidates.append(found)
            else:
                left_out.append(found)
    candidates.sort(key=lambda found: (found.estimate_us, found.instance.uid, found.split_k))
    top = options.top or len(candidates)
    left_out += [
        _pruned(found, f"not among the {top} best estimates") for found in candidates[top:]
    ]
    return candidates[:top], left_out


def _sweep(
    problem: Problem, instance: Instance[Any], target: Target, splits: tuple[int, ...], prune: bool
) -> Iterator[Candidate | Result]:
    """An instance is unsupported once, and only if it takes none of the splits."""
    supported, refusals = [], []
    for split_k in splits:
        try:
            program = instance.program(problem, target, split_k)
            supported.append(Candidate(instance, split_k, program, estimate_us(program, target)))
        except UnsupportedError as error:
            refusals.append(Result(instance, split_k, "unsupported", str(error)))
    if not supported:
        yield refusals[0]
        return
    usual, *others = supported
    yield usual
    best_us = min(found.estimate_us for found in supported)
    # A split that changes no launch is the same candidate again.
    for found in (other for other in others if other.program != usual.program):
        can_help = not prune or found.estimate_us < min(usual.estimate_us, SPLIT_MARGIN * best_us)
        yield found if can_help else _pruned(found, "by its estimate, this split-K cannot help")


def _pruned(candidate: Candidate, reason: str) -> Result:
    return replace(candidate.result, status="pruned", reason=reason)
