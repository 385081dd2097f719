"""How much of the best measured speed a way of choosing reaches."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.learning.ranker import Ranker
from ckprof.profiler.select.learning.samples import Sample
from ckprof.profiler.select.proposals import Limits, Proposer


class Shares(NamedTuple):
    """Of the best measured candidate's speed, over problems."""

    mean: float
    tenth_percentile: float
    worst: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> Self:
        return cls(float(np.mean(shares)), float(np.percentile(shares, 10)), float(min(shares)))


class Case:
    """A sample with its measured candidates built."""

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
        """Each instance's at its best split-K."""
        for index in self.shares.argsort():
            self.instance_shares[self.candidates[index].instance.uid] = self.shares[index]

    def share(self, ranker: Ranker | None) -> float:
        """That of selection's choice. A pruned search may lack it; then of the next one."""
        problem, target = self.proposer.problem, self.proposer.target
        instances = list(self.instances.values())
        if ranker and ranker.knows(instances):
            proposed = ranker.propose(self.proposer, instances)
            ranking = [each for each, _ in ranker.ranked(problem, proposed, target)]
        else:
            ranking = self.proposer.propose(instances)
        shares = dict(zip(map(_key, self.candidates), self.shares.tolist(), strict=True))
        return next((shares[key] for key in map(_key, ranking) if key in shares), 0.0)


def _key(candidate: Candidate) -> tuple[str, int]:
    return candidate.instance.uid, candidate.split_k


def cases_of(samples: Sequence[Sample]) -> list[Case]:
    """Those in which there is a choice."""
    return [case for case in map(Case, samples) if len(case.candidates) > 1]


def single_instance_shares(unseen: Sequence[Case], seen: Sequence[Case]) -> list[float]:
    """Of the instance that did best in training on the same types and layout, at its best split-K.

    It scores 0 on a problem that it does not support.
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
