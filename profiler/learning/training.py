"""Fitting a ranker, and judging it on networks that it has not seen."""

import importlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ckprof.profiler.candidates import Candidate
from ckprof.profiler.learning.features import Features, features_of
from ckprof.profiler.learning.ranker import Ranker, matrix
from ckprof.profiler.learning.samples import Sample
from ckprof.profiler.proposals import Limits, Proposer
from ckprof.registry.errors import InputError
from ckprof.registry.problem import Array, Problem

LEAST_PROBLEMS = 10
_FOLDS = 5
_TREES = 200
_SETTINGS = {
    "objective": "l2",
    "learning_rate": 0.07,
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
        return cls(float(np.mean(shares)), float(np.percentile(shares, 10)), min(shares))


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


@dataclass(frozen=True)
class _Case:
    """A sample with its measured candidates as arrays."""

    sample: Sample
    candidates: list[Candidate]
    features: list[Features]
    estimates_us: Array
    times_us: Array
    proposed: Array
    """Whether selection would consider each."""

    def share(self, predicted: Array) -> float:
        choice = np.where(self.proposed, predicted, np.inf).argmin()
        return float(self.times_us.min() / self.times_us[choice])


def require_lightgbm() -> Any:
    try:
        return importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise InputError(f"training needs LightGBM; install ckprof[train] ({error})") from None


def train(samples: Sequence[Sample]) -> Outcome:
    """The samples are of one operation on one model of device."""
    cases = list(filter(None, map(_case, samples)))
    groups = _networks([case.sample for case in cases])
    if len(cases) < LEAST_PROBLEMS or len(groups) < 2:
        raise InputError(
            f"training needs {LEAST_PROBLEMS} problems from 2 networks; "
            f"found {len(cases)} from {len(groups)}"
        )
    folds: list[list[int]] = [[] for _ in groups[:_FOLDS]]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    shares = []
    for fold in folds:
        seen = [case for index, case in enumerate(cases) if index not in fold]
        ranker, totals = _fit(seen), Counter[str]()
        for case in seen:
            totals.update(_instance_shares(case))
        for case in (cases[index] for index in fold):
            factors = np.exp(ranker.predict(case.features))
            shares.append(
                (
                    case.share(case.estimates_us * factors),
                    case.share(case.estimates_us),
                    _instance_shares(case).get(_favourite(case, seen, totals), 0),
                )
            )
    return Outcome(_fit(cases), len(groups), *map(Shares.of, zip(*shares, strict=True)))


def _case(sample: Sample) -> _Case | None:
    target = sample.hardware.target
    proposer = Proposer(sample.problem, target, Limits())
    built = [(proposer.candidate(*key), time_us) for key, time_us in sample.times_us.items()]
    timed = [(found, time_us) for found, time_us in built if isinstance(found, Candidate)]
    # Samples often come fastest first, and a tie between estimates must not profit from that.
    timed.sort(key=lambda pair: (pair[0].instance.uid, pair[0].split_k))
    candidates = [candidate for candidate, _ in timed]
    proposals = proposer.propose(dict.fromkeys(each.instance for each in candidates))
    proposed = np.isin(list(map(id, candidates)), list(map(id, proposals)))
    if len(timed) < 2 or not proposed.any():
        return None
    return _Case(
        sample,
        candidates,
        features_of(sample.problem, candidates, target),
        np.array([each.estimate_us for each in candidates]),
        np.array([time_us for _, time_us in timed]),
        proposed,
    )


def _networks(samples: Sequence[Sample]) -> list[list[int]]:
    """Indices by network. A layer stays with its first network, whatever its batch."""
    owners: dict[Problem, object] = {}
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        layer = sample.problem.with_batch(1)
        groups[owners.setdefault(layer, sample.network or layer)].append(index)
    return list(groups.values())


def _instance_shares(case: _Case) -> dict[str, float]:
    """Each instance at its best split-K."""
    pairs = sorted(
        zip(case.times_us.min() / case.times_us, case.candidates, strict=True), key=lambda p: p[0]
    )
    return {candidate.instance.uid: float(share) for share, candidate in pairs}


def _favourite(case: _Case, seen: Sequence[_Case], totals: Counter[str]) -> str:
    alike = {
        candidate.instance.uid
        for other in seen
        if other.candidates[0].instance.is_of_kind(case.sample.problem)
        for candidate in other.candidates
    }
    return max(sorted(alike), key=totals.__getitem__, default="")


def _fit(cases: Sequence[_Case]) -> Ranker:
    """Only the order of the fast candidates matters, so they weigh most and set each level."""
    lightgbm = require_lightgbm()
    rows = [row for case in cases for row in case.features]
    names = sorted({name for row in rows for name in row})
    labels, weights = [], []
    for case in cases:
        weight = (case.times_us.min() / case.times_us) ** 2
        errors = np.log(case.times_us / case.estimates_us)
        labels.append(errors - np.average(errors, weights=weight))
        weights.append(weight)
    data = lightgbm.Dataset(
        matrix(rows, names), np.concatenate(labels), weight=np.concatenate(weights)
    )
    trees = lightgbm.train(_SETTINGS, data, _TREES).dump_model()["tree_info"]
    sample = cases[0].sample
    about = {"device": sample.hardware.name, "op": sample.problem.op, "problems": len(cases)}
    return Ranker(format=1, **about, **flattened([tree["tree_structure"] for tree in trees], names))


def flattened(roots: Sequence[dict[str, Any]], names: Sequence[str]) -> dict[str, Any]:
    """LightGBM's nested trees as the lists of a `Ranker`, with only the names that they use."""
    nodes = [node for root in roots for node in _nodes(root)]
    place = {id(node): index for index, node in enumerate(nodes)}
    used = sorted({node.get("split_feature", 0) for node in nodes})
    sides = ("left_child", "right_child")
    return {
        "names": [names[index] for index in used],
        "depth": _SETTINGS["max_depth"],
        "roots": [place[id(root)] for root in roots],
        "features": [used.index(node.get("split_feature", 0)) for node in nodes],
        "numbers": [
            float(f"{node.get('threshold', node.get('leaf_value')):.6g}") for node in nodes
        ],
        "children": [place[id(node.get(side, node))] for node in nodes for side in sides],
    }


def _nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    if "left_child" in node:
        yield from _nodes(node["left_child"])
        yield from _nodes(node["right_child"])
