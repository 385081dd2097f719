"""What a selection produces: its choices, and an account of how it came to them."""

from dataclasses import dataclass, field, replace
from typing import Literal

from ckprof.profiler.measure.results import Result, Status
from ckprof.profiler.select.candidates import Candidate

Source = Literal["store", "actor_critic", "cost_model", "brute_force"]


@dataclass(frozen=True)
class Choice:
    """A candidate, and the grounds for its place in the ranking."""

    candidate: Candidate
    source: Source
    time_us: float | None = None
    """The measured time, if there is one."""
    score: float | None = None
    """The predicted speed as a share of the best one. Only the ranker's shortlist has a score."""
    checked: bool = False
    """Whether its binaries are known to have passed a check."""

    @property
    def key(self) -> tuple[str, int]:
        return self.candidate.key


@dataclass
class Account:
    """The parts of one selection all write here what they have to tell the user."""

    notes: list[str] = field(default_factory=list)
    """How the choice came about."""
    warnings: list[str] = field(default_factory=list)
    """What went wrong on the way."""
    failures: list[Result] = field(default_factory=list)
    """The candidates that failed when this selection ran them."""
    rejected: dict[tuple[str, int], Result] = field(default_factory=dict)
    """The candidates that are ruled out, by UID and split-K."""

    def reject(self, result: Result) -> None:
        self.rejected[result.uid, result.split_k] = result

    def rule_out(self, candidate: Candidate, status: Status, reason: str | None) -> Result:
        self.reject(result := replace(candidate.result, status=status, reason=reason))
        return result
