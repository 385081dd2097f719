"""Fitting a ranker, and judging it on networks that it has not seen."""

import importlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckprof.profiler.select.learning.features import (
    Features,
    features_of,
    instance_features,
    problem_features,
)
from ckprof.profiler.select.learning.forest import Forest, matrix
from ckprof.profiler.select.learning.judging import Case, Shares, cases_of, single_instance_shares
from ckprof.profiler.select.learning.ranker import Ranker
from ckprof.profiler.select.learning.samples import Sample
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import BF16, FP16

LEAST_PROBLEMS = 10
_FOLDS = 5
_SHORTLIST = 6
# Shortlisting an instance that refuses costs only a little time, but leaving out a good one costs
# speed on every call.
_REFUSAL_WEIGHT = 0.1
# What was measured in one of these types holds for the other.
_ALIKE = {FP16: BF16, BF16: FP16}
_SETTINGS = {
    "objective": "l2",
    "min_data_in_leaf": 10,
    "feature_fraction": 0.5,
    "lambda_l2": 1.0,
    "max_bin": 63,
    "use_missing": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}
_SCOUT = {"num_iterations": 80, "learning_rate": 0.175, "num_leaves": 16, "max_depth": 5}
_CRITIC = {"num_iterations": 200, "learning_rate": 0.08, "num_leaves": 16, "max_depth": 5}


@dataclass(frozen=True)
class Outcome:
    """A ranker that was fitted to all problems, and its cross-validated scores."""

    ranker: Ranker
    networks: int
    shares: dict[str, Shares]
    """By chooser: `actor_critic`, `cost_model`, `single_instance` and perhaps `shipped`."""

    @property
    def rival(self) -> str | None:
        """The way of choosing that this ranker does not beat, and that selection should keep."""
        other = "shipped" if "shipped" in self.shares else "cost_model"
        return None if self.shares["actor_critic"].mean > self.shares[other].mean else other


def require_lightgbm() -> Any:
    try:
        return importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise InputError(
            f"training needs LightGBM; install ckprof's train extra ({error})"
        ) from None


def train(samples: Sequence[Sample], shipped: Ranker | None = None) -> Outcome:
    """The samples are of one operation on one model of device."""
    cases = cases_of(samples)
    groups = _networks(cases)
    if len(cases) < LEAST_PROBLEMS or len(groups) < 2:
        raise InputError(
            f"training needs {LEAST_PROBLEMS} problems from 2 networks; "
            f"found {len(cases)} from {len(groups)}"
        )
    folds: list[list[Case]] = [[] for _ in groups[:_FOLDS]]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    shares: dict[str, list[float]] = defaultdict(list)
    for unseen in folds:
        seen = [case for fold in folds if fold is not unseen for case in fold]
        ranker = fit(seen)
        shares["actor_critic"] += (case.share(ranker) for case in unseen)
        shares["cost_model"] += (case.share(None) for case in unseen)
        shares["single_instance"] += single_instance_shares(unseen, seen)
    if shipped:
        shares["shipped"] = [case.share(shipped) for case in cases]
    return Outcome(fit(cases), len(groups), {key: Shares.of(shares[key]) for key in shares})


def _networks(cases: Sequence[Case]) -> list[list[Case]]:
    """Group the cases by network. A layer stays with its first network, whatever its batch."""
    owners: dict[Problem, object] = {}
    groups = defaultdict(list)
    for case in cases:
        layer = case.sample.problem.with_batch(1)
        groups[owners.setdefault(layer, case.sample.network or layer)].append(case)
    return list(groups.values())


def fit(cases: Sequence[Case]) -> Ranker:
    """Only the order of the fast candidates matters, so they weigh most."""
    known = {uid: each for case in cases for uid, each in case.instances.items()}
    for instance in [each for each in known.values() if each.dtype in _ALIKE]:
        twin = instance.model_copy(update={"dtype": _ALIKE[instance.dtype]})
        known.setdefault(twin.uid, twin)
    scouted: list[Features] = []
    built: list[Features] = []
    standings, stakes, errors, weights = [], [], [], []
    for case in cases:
        problem, target = case.proposer.problem, case.proposer.target
        shared = problem_features(problem, target)
        for uid, instance in known.items():
            if instance.is_of_kind(problem):
                scouted.append({**shared, **instance_features(instance)})
                # An instance that the search left out counts as bad.
                standings.append(case.instance_shares.get(uid, 0) ** 2)
                stakes.append(1 if case.proposer.supports(instance) else _REFUSAL_WEIGHT)
        built += features_of(shared, case.candidates, target)
        errors += list(np.log(case.times_us / [each.estimate_us for each in case.candidates]))
        weights += list(case.shares**2)
    return Ranker(
        format=1,
        device=cases[0].sample.hardware.name,
        card=cases[0].proposer.target.card,
        op=cases[0].sample.problem.op,
        problems=len(cases),
        scout=_boost(scouted, standings, stakes, _SCOUT),
        known=tuple(sorted(known)),
        width=_SHORTLIST,
        critic=_boost(built, errors, weights, _CRITIC),
    )


def _boost(
    rows: Sequence[Features],
    labels: Sequence[float],
    weights: Sequence[float],
    shape: Mapping[str, object],
) -> Forest:
    lightgbm, names = require_lightgbm(), sorted({name for row in rows for name in row})
    data = lightgbm.Dataset(matrix(rows, names), labels, weight=weights)
    return Forest.of_lightgbm(lightgbm.train({**_SETTINGS, **shape}, data).dump_model(), names)
