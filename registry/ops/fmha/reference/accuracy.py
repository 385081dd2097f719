"""The size of a check's data, and the errors that a correct kernel can make on them.

Each output element is a sum of terms, and each term has an independent error with a known bound.
Such errors add as a root sum of squares, which both references compute with each element.
"""

from __future__ import annotations

from math import sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import ml_dtypes

from ckprof.registry.hardware.dtypes import FP32

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention

DEVIATIONS = 5
"""The tolerance in root sums of squares. Uniform errors exceed it once in 10^16 sums."""
NEGLIGIBLE = 1e-15
"""This error is always allowed, because the squares of smaller ones underflow in fp32."""
ABSORBING = 2.0**64
"""A bias of this size absorbs any product in fp32 and fp64 alike, so it adds no noise."""

_limits: Any = ml_dtypes.finfo
_ULP = 2 * FP32.unit_roundoff
# The mean square of random numbers with magnitudes from 1/16 to 1.
_MEAN_SQUARE = (1 + 1 / 16 + 1 / 256) / 3
# These bounds keep Q and K in the normal range of every type. With an extreme scale, the scores
# then have another deviation than the one asked for.
_MAGNITUDES = (1 / 4, 16)
# No partial sum of a product lies further out than this many deviations.
_SUM_DEVIATIONS = 4


class Accuracy(NamedTuple):
    """With `noise = per_score * (|lse| + score_size)`, a weight p of a row errs by at most
    `p * (rounding + summing + noise) + min(2 p, underflow)`. An `lse` of at least `ABSORBING`
    counts as 0.
    """

    rounding: float
    """The relative error of rounding P and dS to the input type."""
    summing: float
    """The error of summing along a sequence in fp32, relative to each term."""
    per_score: float
    """The error of a dot product over the head, relative to its size."""
    score_size: float
    underflow: float
    """The input type's smallest subnormal. Forward, it is relative to the largest P of the row."""
    gradient_underflow: float
    """The same for dS, which a kernel may scale before it rounds it."""
    cancellation: float
    """The absolute error of `dP - delta`, which is all that remains where the two cancel."""
    lse: float
    """The error that a fast exponential may add to the log-sum-exp."""


def score_magnitude(problem: Attention, deviation: float) -> float:
    """The bound on Q and K that gives scores of this deviation."""
    wanted = sqrt(deviation / _unit_deviation(problem))
    return min(max(wanted, _MAGNITUDES[0]), _MAGNITUDES[1])


def lowest_bias(problem: Attention) -> float:
    """The lowest finite number of an added bias's type, or 0 if there is no such bias."""
    return float(_limits(problem.bias_type.numpy).min) if problem.bias == "added" else 0.0


def accuracy_of(problem: Attention, deviation: float, terms: int, cap: float = 0) -> Accuracy:
    """`terms` is the length of the longest sum along a sequence, and `cap` the soft cap."""
    rounding = problem.dtype.unit_roundoff
    deviation = _unit_deviation(problem) * score_magnitude(problem, deviation) ** 2
    # Processors flush what is subnormal in fp32.
    underflow = max(float(_limits(problem.dtype.numpy).smallest_subnormal), 2.0**-126)
    gradient_size = _SUM_DEVIATIONS * sqrt(problem.d_v) * _MEAN_SQUARE / (1 - problem.p_drop)
    # Matrix units add fp8 products with 14 bits, so they lose terms that are small beside the sum.
    step = 2.0**-13 if problem.dtype.bits == 8 else _ULP
    return Accuracy(
        rounding=rounding,
        # Rounding errors grow as a square root. A matrix unit also truncates once in 16 terms, and
        # those errors grow linearly.
        summing=min(_ULP * (sqrt(terms) + terms / 16), 2.0**-8),
        per_score=step + _ULP * (sqrt(problem.d) + 4),
        score_size=_SUM_DEVIATIONS * deviation + cap + 1,
        underflow=underflow,
        gradient_underflow=underflow * max(1, 1 / problem.softmax_scale),
        cancellation=_ULP * (sqrt(problem.d_v) + 4) * gradient_size,
        lse=min(rounding, 2.0**-8),
    )


def _unit_deviation(problem: Attention) -> float:
    return problem.softmax_scale * sqrt(problem.d) * _MEAN_SQUARE
