"""Ranks candidates without running them: by a trained ranker, or else by the cost model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.choices import Account, Choice
from ckprof.profiler.select.learning.ranker import Ranker, ranker_for
from ckprof.profiler.select.proposals import Proposer
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError


@dataclass
class Predictor:
    problem: Problem
    instances: Sequence[Instance[Any]]
    device: DeviceInfo
    account: Account = field(default_factory=Account)

    @cached_property
    def ranker(self) -> Ranker | None:
        ranker, op, notes = None, self.problem.op, self.account.notes
        hardware = Hardware.of(self.device)
        try:
            ranker = ranker_for(hardware, op)
        except InputError as error:
            self.account.warnings.append(str(error))
        if ranker and ranker.knows(self.instances):
            other = f", timed on {ranker.device}," * (ranker.device != hardware.name)
            notes.append(f"a model that was trained on {ranker.problems} problems{other} ranks")
            return ranker
        lacking = f"this kind of {op}" if ranker else op
        notes.append(f"the cost model ranks: {self.device.name} has no trained model for {lacking}")
        return None

    def ranked(self, candidates: Sequence[Candidate]) -> list[Choice]:
        """The candidates in the ranker's order. With no ranker, they keep the given order."""
        if not self.ranker:
            return [Choice(candidate, "cost_model") for candidate in candidates]
        scored = self.ranker.ranked(self.problem, candidates, self.device.target)
        return [Choice(candidate, "actor_critic", score=score) for candidate, score in scored]

    def choices(self, proposer: Proposer) -> Iterator[Choice]:
        """The ranker's shortlist comes first. Others are planned only if more are asked for."""
        first = self.ranked(self.ranker.propose(proposer, self.instances)) if self.ranker else []
        yield from first
        seen = {choice.key for choice in first}
        others = self.ranked(proposer.propose(self.instances))
        yield from (replace(each, score=None) for each in others if each.key not in seen)
