"""A check's data, and the errors that a correct kernel can make on them.

Each output element is a sum of terms, and each term errs on its own by at most a known amount. Such
errors add as a root sum of squares, which both references compute beside the element itself.
"""

from math import sqrt
from typing import Any, NamedTuple

import ml_dtypes

from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.fmha.problem import Attention, ForwardAttention

DEVIATIONS = 5
"""Uniform errors exceed this many root sums of squares of their bounds once in 10^16 sums."""
NEGLIGIBLE = 1e-15
"""Allowed everywhere: the squares of smaller errors vanish in fp32."""
ABSORBING = 2.0**64
"""A bias of this size absorbs any product in fp32 and fp64 alike, so it adds no noise."""
FLAT, SHARP = 1.0, 7.0
"""Deviations of the scores. Every key counts in the one case, and a few do in the other."""

_limits: Any = ml_dtypes.finfo
_ULP = 2 * FP32.unit_roundoff
# Of random numbers with magnitudes from 1/16 to 1.
_MEAN_SQUARE = (1 + 1 / 16 + 1 / 256) / 3
# Q and K stay in the normal range of every type. An extreme scale then gives another deviation.
_MAGNITUDES = (1 / 4, 16)
# No partial sum of a product lies further out than this many deviations.
_REACH = 4


class Accuracy(NamedTuple):
    """With `noise = per_score * (|lse| + score_size)`, a weight p of a row errs by at most
    `p * (rounding + summing + noise) + min(2 p, underflow)`. An `lse` of at least `ABSORBING`
    counts as 0.
    """

    rounding: float
    """Of P and dS to the input type."""
    summing: float
    """What sums in fp32 along a sequence lose, as a share of each term."""
    per_score: float
    """What a product along the head loses, as a share of its size."""
    score_size: float
    underflow: float
    """The input type's smallest step. Forward, it counts from the row's largest weight."""
    gradient_underflow: float
    """The same for dS, which a kernel may scale before it rounds it."""
    cancellation: float
    """The absolute error of `dP - delta`, which is all that remains where the two cancel."""
    lse: float
    """What a fast exponential may add to the log-sum-exp."""


def score_magnitude(problem: Attention, deviation: float) -> float:
    """The bound on Q and K that gives scores of this deviation."""
    wanted = sqrt(deviation / _unit_deviation(problem))
    return min(max(wanted, _MAGNITUDES[0]), _MAGNITUDES[1])


def lowest_bias(problem: Attention) -> float:
    """The lowest finite number of the bias's type."""
    return float(_limits(problem.bias_type.numpy).min)


def accuracy_of(problem: Attention, deviation: float) -> Accuracy:
    rounding = problem.dtype.unit_roundoff
    deviation = _unit_deviation(problem) * score_magnitude(problem, deviation) ** 2
    if isinstance(problem, ForwardAttention):
        terms, cap = problem.s_k, problem.logits_soft_cap
    else:
        terms, cap = max(problem.s_k, problem.s * problem.h // problem.h_k), 0
    # Processors flush what is subnormal in fp32.
    underflow = max(float(_limits(problem.dtype.numpy).smallest_subnormal), 2.0**-126)
    gradient_size = _REACH * sqrt(problem.d_v) * _MEAN_SQUARE / (1 - problem.p_drop)
    # Matrix units add fp8 products with 14 bits, so they lose what is small beside the sum.
    step = 2.0**-13 if problem.dtype.bits == 8 else _ULP
    return Accuracy(
        rounding=rounding,
        # Rounded additions scatter. A matrix unit's truncate, once in 16 terms, and so pile up.
        summing=min(_ULP * (sqrt(terms) + terms / 16), 2.0**-8),
        per_score=step + _ULP * (sqrt(problem.d) + 4),
        score_size=_REACH * deviation + cap + 1,
        underflow=underflow,
        gradient_underflow=underflow * max(1, 1 / problem.softmax_scale),
        cancellation=_ULP * (sqrt(problem.d_v) + 4) * gradient_size,
        lse=min(rounding, 2.0**-8),
    )


def _unit_deviation(problem: Attention) -> float:
    return problem.softmax_scale * sqrt(problem.d) * _MEAN_SQUARE
