"""Strides as part of a problem: equal spellings, refusals, and smaller problems."""

import pytest

from tests.registry.ops.fmha.support import backward, forward

SIZES = {"b": 2, "h": 3, "s": 5, "d": 8}
SLICED = (5 * 72, 8, 72)  # A third of a projection's output.


def test_strides_without_effect_are_dropped():
    assert forward(**SIZES, strides_q=(120, 40, 8)) == forward(**SIZES)
    assert forward(**SIZES, layout="bshd", strides_k=(120, 8, 24)).strides_k == ()
    one = SIZES | {"b": 1}
    assert forward(**one, strides_v=(7, 8, 72)) == forward(**one, strides_v=SLICED)
    assert forward(**one, strides_v=SLICED) != forward(**one)


def test_gradients_do_not_inherit_gaps():
    problem = backward(**SIZES, strides_q=SLICED, strides_dk=SLICED)
    assert problem.inputs["q"].strides == problem.outputs["dk"].strides == (*SLICED, 1)
    assert problem.outputs["dq"] == problem.inputs["k"] == backward(**SIZES).inputs["k"]


@pytest.mark.parametrize(
    ("make", "fields", "message"),
    [
        (forward, {"strides_q": (8, 8)}, "strides_q has 2 values"),
        (forward, {"strides_o": (120, 0, 8)}, "elements of o overlap"),
        (forward, {"strides_k": (0, 40, 8), "s_knew": 1}, "elements of k overlap"),
        (forward, {"strides_bias": (0, 0, 0)}, "has no bias"),
        (forward, {"strides_v": SLICED, "v_layout": "c"}, "needs v_layout r"),
        (forward, {"strides_q": (2**48, 8, 72)}, "spans more than"),
        (backward, {"strides_dv": (120, 40, 7)}, "elements of dv overlap"),
    ],
)
def test_impossible_strides_are_named(make, fields, message):
    with pytest.raises(ValueError, match=message):
        make(**SIZES, **fields)


def test_another_batch_keeps_the_strides_unless_the_batch_axis_is_inside():
    assert forward(**SIZES, strides_q=SLICED).with_batch(7).strides_q == SLICED
    q = forward(**SIZES, strides_q=(24, 8, 48)).with_batch(7).inputs["q"]
    assert q.strides == (24, 8, 7 * 24, 1)


def test_a_small_problem_keeps_broadcasts_and_alignment_but_not_gaps():
    cache = (8 * 2**24, 2**24, 128)
    fields = {"b": 4, "h": 32, "h_k": 8, "s": 9, "s_k": 3001, "d": 128, "bias": "boolean"}
    problem = forward(**fields, strides_k=cache, strides_v=cache, strides_bias=(0, 0, 0))
    small = problem.shrink(10**8, lambda other: other.traits == problem.traits)
    assert sum(tensor.span for tensor in small.inputs.values()) < 10**6
    assert small.inputs["bias"].strides[2] == 0
    assert all(stride % 16 == 0 for stride in small.strides_k)
