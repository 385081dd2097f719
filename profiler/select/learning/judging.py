"""Judges a way of choosing by its share: the speed of its choice over the best measured speed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.learning.ranker import Ranker
from ckprof.profiler.select.learning.samples import Sample
from ckprof.profiler.select.proposals import Limits, Proposer


class Shares(NamedTuple):
    """Statistics of the shares of many problems."""

    mean: float
    tenth_percentile: float
    worst: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> Self:
        return cls(float(np.mean(shares)), float(np.percentile(shares, 10)), float(min(shares)))


class Case:
    """A sample whose measured candidates have been planned."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.proposer = Proposer(sample.problem, sample.hardware.target, Limits())
        # Samples often come fastest first, and a tie must not profit from that.
        keys = sorted(sample.times_us, key=lambda key: (key[0].uid, key[1]))
        built = (self.proposer.candidate(*key) for key in keys)
        self.candidates = [found for found in built if isinstance(found, Candidate)]
        self.times_us = np.array([sample.times_us[c.instance, c.split_k] for c in self.candidates])
        self.shares = min(self.times_us, default=0) / self.times_us
        self.instances = {each.instance.uid: each.instance for each in self.candidates}
        self.instance_shares: dict[str, float] = {}
        """The share of each instance at its best split-K."""
        for index in self.shares.argsort():
            self.instance_shares[self.candidates[index].instance.uid] = self.shares[index]

    def share(self, ranker: Ranker | None) -> float:
        """The share of selection's choice. If that was not measured, the next choice counts."""
        problem, target = self.proposer.problem, self.proposer.target
        instances = list(self.instances.values())
        if ranker and ranker.knows(instances):
            proposed = ranker.propose(self.proposer, instances)
            ranking = [each for each, _ in ranker.ranked(problem, proposed, target)]
        else:
            ranking = self.proposer.propose(instances)
        shares = {each.key: float(self.shares[at]) for at, each in enumerate(self.candidates)}
        return next((shares[each.key] for each in ranking if each.key in shares), 0.0)


def cases_of(samples: Sequence[Sample]) -> list[Case]:
    """The cases that have more than one candidate."""
    return [case for case in map(Case, samples) if len(case.candidates) > 1]


def single_instance_shares(unseen: Sequence[Case], seen: Sequence[Case]) -> list[float]:
    """The shares of always taking one instance: the best in training for those types and layout.

    It runs at its best split-K, and scores 0 on a problem that it does not support.
    """
    totals: Counter[str] = Counter()
    for case in seen:
        totals.update(case.instance_shares)
    instances = {uid: each for case in seen for uid, each in case.instances.items()}
    best_first = [instances[uid] for uid, _ in totals.most_common()]

    def share(case: Case) -> float:
        uids = (each.uid for each in best_first if each.is_of_kind(case.sample.problem))
        return case.instance_shares.get(next(uids, ""), 0)

    return list(map(share, unseen))
