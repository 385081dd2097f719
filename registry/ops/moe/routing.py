"""Expert ids for checks and timings. Each token chooses distinct experts, as a router does."""

from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.problem import Array

if TYPE_CHECKING:
    from ckprof.registry.ops.moe.problem import MoeProblem

# Further tokens repeat the choices of these, so that the scores stay small.
_MOST_DRAWN = 4096


def usual_routing(problem: "MoeProblem", random: np.random.Generator) -> Array:
    """The experts' loads differ by about a quarter, and as many experts as possible get a token."""
    ids = _choices(problem, random, random.normal(0, problem.load_spread, problem.experts))
    if np.unique(ids).size < problem.busy_experts:
        covering = min(problem.tokens, ceil_div(problem.experts, problem.top_k))
        ids[:covering] = np.resize(random.permutation(problem.experts), (covering, problem.top_k))
    return ids


def awkward_routing(problem: "MoeProblem", random: np.random.Generator) -> Array:
    """Very uneven loads, an expert that nobody chooses, and a few ids that are out of range."""
    popularity = random.normal(0, 1, problem.experts)
    popularity[random.integers(problem.experts)] = -np.inf
    ids = _choices(problem, random, popularity)
    bad = (problem.experts, -1, 2**31 - 1, -(2**31))[: problem.routes // 4]
    ids.flat[random.choice(problem.routes, len(bad), replace=False)] = bad
    return ids


def _choices(problem: "MoeProblem", random: np.random.Generator, popularity: Array) -> Array:
    drawn = min(problem.tokens, _MOST_DRAWN)
    scores = popularity + random.gumbel(size=(drawn, problem.experts))
    ids = np.argsort(-scores)[:, : problem.top_k].astype(np.int32)
    return np.concatenate((ids, ids[random.integers(drawn or 1, size=problem.tokens - drawn)]))
