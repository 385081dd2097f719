"""Fitting a ranker, and judging it on networks that it has not seen."""

import importlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ckprof.profiler.candidates import Candidate
from ckprof.profiler.learning.features import (
    Features,
    features_of,
    instance_features,
    problem_features,
)
from ckprof.profiler.learning.forest import Forest, matrix
from ckprof.profiler.learning.ranker import Ranker
from ckprof.profiler.learning.samples import Sample
from ckprof.profiler.proposals import Limits, Proposer
from ckprof.registry.errors import InputError
from ckprof.registry.problem import Problem

LEAST_PROBLEMS = 10
_FOLDS = 5
_CRITIC_TREES, _SCOUT_TREES = 200, 80
_TOTAL_RATE = 14
"""The learning rate times the number of trees."""
_WIDTHS = (8, 16, None)
# The share of the best speed that a narrower, quicker shortlist may cost on average.
_WIDTH_COST = 0.003
_SETTINGS = {
    "objective": "l2",
    "num_leaves": 16,
    "max_depth": 5,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.5,
    "lambda_l2": 1.0,
    "use_missing": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}


class Shares(NamedTuple):
    """Of the best measured candidate's speed, over problems."""

    mean: float
    tenth_percentile: float
    worst: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> Self:
        return cls(float(np.mean(shares)), float(np.percentile(shares, 10)), float(min(shares)))


@dataclass(frozen=True)
class Outcome:
    """A ranker that was fitted to all problems, and how its like did on those held out."""

    ranker: Ranker
    networks: int
    actor_critic: Shares
    cost_model: Shares
    single_instance: Shares
    """The instance that did best in training, for each type and layout. It scores 0 on a problem
    that it does not support.
    """

    @property
    def helps(self) -> bool:
        return self.actor_critic.mean > self.cost_model.mean


class _Case:
    """A sample with its measured candidates built."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.proposer = Proposer(sample.problem, sample.hardware.target, Limits())
        # Samples often come fastest first, and a tie must not profit from that.
        keys = sorted(sample.times_us, key=lambda key: (key[0].uid, key[1]))
        built = (self.proposer.candidate(*key) for key in keys)
        self.candidates = [found for found in built if isinstance(found, Candidate)]
        times_us = [sample.times_us[each.instance, each.split_k] for each in self.candidates]
        self.shares = min(times_us, default=0) / np.array(times_us)
        self.instances = {each.instance.uid: each.instance for each in self.candidates}
        self.instance_shares: dict[str, float] = {}
        """Each instance's at its best split-K."""
        for index in self.shares.argsort():
            self.instance_shares[self.candidates[index].instance.uid] = self.shares[index]

    def share(self, ranker: Ranker | None) -> float:
        """That of selection's choice. A pruned search may lack it; then of the next one."""
        problem, target = self.proposer.problem, self.proposer.target
        instances = list(self.instances.values())
        ranking = (ranker.propose if ranker else Proposer.propose)(self.proposer, instances)
        if ranker and ranking:
            order = np.argsort(np.negative(ranker.scores(problem, ranking, target)), kind="stable")
            ranking = [ranking[index] for index in order]
        shares = dict(zip(map(id, self.candidates), self.shares.tolist(), strict=True))
        return float(next((shares[id(each)] for each in ranking if id(each) in shares), 0))


def require_lightgbm() -> Any:
    try:
        return importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise InputError(
            f"training needs LightGBM; install ckprof's train extra ({error})"
        ) from None


def train(samples: Sequence[Sample]) -> Outcome:
    """The samples are of one operation on one model of device."""
    cases = [case for case in map(_Case, samples) if len(case.candidates) > 1]
    groups = _networks([case.sample for case in cases])
    if len(cases) < LEAST_PROBLEMS or len(groups) < 2:
        raise InputError(
            f"training needs {LEAST_PROBLEMS} problems from 2 networks; "
            f"found {len(cases)} from {len(groups)}"
        )
    folds: list[list[int]] = [[] for _ in groups[:_FOLDS]]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    shares: dict[object, list[float]] = defaultdict(list)
    for fold in folds:
        seen = [case for index, case in enumerate(cases) if index not in fold]
        ranker = _fit(seen)
        rankers = {width: ranker.model_copy(update={"width": width}) for width in _WIDTHS}
        for case in (cases[index] for index in fold):
            for name, chooser in (*rankers.items(), ("cost model", None)):
                shares[name].append(case.share(chooser))
            shares["single"].append(case.instance_shares.get(_favourite(case, seen), 0))
    enough = np.mean(shares[None]) - _WIDTH_COST
    width = next(width for width in _WIDTHS if np.mean(shares[width]) >= enough)
    figures = (Shares.of(shares[name]) for name in (width, "cost model", "single"))
    return Outcome(_fit(cases).model_copy(update={"width": width}), len(groups), *figures)


def _networks(samples: Sequence[Sample]) -> list[list[int]]:
    """Indices by network. A layer stays with its first network, whatever its batch."""
    owners: dict[Problem, object] = {}
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        layer = sample.problem.with_batch(1)
        groups[owners.setdefault(layer, sample.network or layer)].append(index)
    return list(groups.values())


def _favourite(case: _Case, seen: Sequence[_Case]) -> str:
    """The instance with the most to show on the problems of the same types and layout."""
    totals: Counter[str] = Counter()
    for other in seen:
        if other.candidates[0].instance.is_of_kind(case.sample.problem):
            totals.update(other.instance_shares)
    return max(totals, key=totals.__getitem__, default="")


def _fit(cases: Sequence[_Case]) -> Ranker:
    """Only the order of the fast candidates matters, so they weigh most and set each level."""
    scouted: list[Features] = []
    built: list[Features] = []
    standings, errors, weights = [], [], []
    for case in cases:
        shared = problem_features(case.proposer.problem, case.proposer.target)
        scouted += ({**shared, **instance_features(each)} for each in case.instances.values())
        standings += [case.instance_shares[uid] ** 2 for uid in case.instances]
        built += features_of(shared, case.candidates, case.proposer.target)
        error = -np.log(case.shares * [each.estimate_us for each in case.candidates])
        errors += list(error - np.average(error, weights=case.shares**2))
        weights += list(case.shares**2)
    return Ranker(
        format=1,
        device=cases[0].sample.hardware.name,
        op=cases[0].sample.problem.op,
        problems=len(cases),
        scout=_boost(scouted, standings, None, _SCOUT_TREES),
        known=tuple(sorted({uid for case in cases for uid in case.instances})),
        width=None,
        critic=_boost(built, errors, weights, _CRITIC_TREES),
    )


def _boost(
    rows: Sequence[Features], labels: Sequence[float], weights: Sequence[float] | None, trees: int
) -> Forest:
    lightgbm, names = require_lightgbm(), sorted({name for row in rows for name in row})
    data = lightgbm.Dataset(matrix(rows, names), labels, weight=weights)
    booster = lightgbm.train({**_SETTINGS, "learning_rate": _TOTAL_RATE / trees}, data, trees)
    return Forest.of_lightgbm(booster.dump_model(), names)
