"""The check passes what a correct kernel gives, and nothing that is broken."""

import numpy as np
import pytest

from ckprof.profiler.runtime.arrays import logical_view
from tests.judging import sample
from tests.registry.ops.fmha import imitation
from tests.registry.ops.fmha.imitation import TILE, inputs_of, solved, verdict
from tests.registry.ops.fmha.support import backward, forward

LONG = 27280


def objections(case, outputs):
    return {name for name, values in outputs.items() if verdict(case, name, values)}


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp32", "fp8"])
def test_a_long_forward_pass_needs_every_tile_and_every_rescaling(arena, dtype):
    problem = forward(dtype, s=32, s_k=LONG, lse=True)
    flat, sharp = solved(arena, problem), solved(arena, problem, sharp=True)
    for case in (flat, sharp):
        assert not objections(case, imitation.forward(problem, inputs_of(case)))
        assert verdict(case, "o", np.zeros(problem.outputs["o"].shape))
    assert "o" in objections(sharp, imitation.forward(problem, inputs_of(sharp), rescales=False))
    # fp8's own rounding hides a tile among so many, unless it holds some row's largest score.
    inputs = inputs_of(case := sharp if dtype == "fp8" else flat)
    best = (inputs["k"][0, 0].astype(float) @ inputs["q"][0, 0, 0].astype(float)).argmax()
    dropped = imitation.forward(problem, inputs, best // TILE if dtype == "fp8" else 400)
    assert "o" in objections(case, dropped)


@pytest.mark.parametrize("dtype", sample(["fp16", "bf16", "fp32"], 1))
@pytest.mark.parametrize(
    ("lengths", "tile", "spoilt"),
    [((32, LONG), np.s_[:, 640:672], "dq"), ((LONG, 32), np.s_[640:672], "dk dv")],
)
def test_a_long_backward_pass_needs_every_tile(arena, dtype, lengths, tile, spoilt):
    problem = backward(dtype, s=lengths[0], s_k=lengths[1])
    for sharp in (True, False):
        inputs = inputs_of(case := solved(arena, problem, sharp))
        right = imitation.backward(problem, inputs)
        assert not objections(case, right)
        assert objections(case, {name: 0 * it for name, it in right.items()}) == right.keys()
        if sharp:
            without_delta = imitation.backward(problem, inputs, with_delta=False)
            assert objections(case, without_delta) == {"dq", "dk"}
    assert objections(case, imitation.backward(problem, inputs, tile)) >= set(spoilt.split())


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp32"])
@pytest.mark.parametrize("keys", [1, 2, 5])
def test_few_keys_pass_although_their_gradients_cancel(arena, dtype, keys):
    problem = backward(dtype, s=2000, s_k=keys, d=128)
    for sharp in (False, True):
        case = solved(arena, problem, sharp)
        assert not objections(case, imitation.backward(problem, inputs_of(case)))


def test_fp32_that_is_multiplied_as_tf32_fails(arena):
    inputs = inputs_of(case := solved(arena, problem := forward("fp32", s=64, d=128)))
    coarse = {name: it.astype(np.float16) for name, it in inputs.items()}
    assert verdict(case, "o", imitation.forward(problem, coarse)["o"])


@pytest.mark.parametrize("on_device", [False, True])
def test_padding_holds_nan_and_must_stay_and_an_empty_row_has_one_lse(arena, on_device):
    problem = forward(b=2, s=6, s_k=4, q_lengths=(6, 3), k_lengths=(4, 2), mask="b", lse=True)
    inputs = inputs_of(case := solved(arena, problem, on_device=on_device))
    assert np.isnan(inputs["q"][1, :, 3:]).all()
    assert np.isnan(inputs["v"][1, :, 2:]).all()
    right = problem.reference(inputs)
    assert not objections(case, right)

    def changed(name, where, value):
        values = right[name].copy()
        values[where] = value
        return verdict(case, name, values)

    assert changed("o", (1, 0, 4, 7), 0) == "o[1, 0, 4, 7] is padding, but was written with 0"
    assert changed("o", (0, 0, 5, 1), np.nan).startswith("o[0, 0, 5, 1] is nan")
    assert changed("lse", (0, 0, 1), -1e30).startswith("lse[0, 0, 1] is -1e+30, expected -inf")
    assert case.changed_input() is None
    arena.fill(case.inputs["k"], 0)
    assert case.changed_input() == "k"


_GROUPS = {"mode": "group", "q_lengths": (70, 0, 5), "k_lengths": (30, 9, 131), "b": 3}
_DROPOUT = {"p_drop": 0.3, "drop_seed": 2**63 + 5, "drop_offset": 2**32 - 2}
_ROTARY = {"s_knew": 7, "rotary_dim": 16, "d": 24}


@pytest.mark.parametrize(
    "problem",
    sample(
        [
            forward(h=2, s=70, s_k=80, mask="b:3,1,2", sink_logit=True, bias="boolean", lse=True),
            backward(
                "bf16", h=2, s=70, s_k=9, mask="t:3,1,2", sink_logit=True, strides_q=(0, 32, 72)
            ),
            forward(
                "fp32",
                **_GROUPS,
                **_DROPOUT,
                **_ROTARY,
                h=2,
                h_k=1,
                d_v=70,
                mask="b:20,3",
                page_block_size=128,
                v_layout="c",
                bias="added",
                bias_per="batch_and_head",
                lse=True,
            ),
            forward(
                "bf16",
                **_ROTARY,
                b=2,
                h=3,
                s=9,
                s_k=20,
                rotary_interleaved=False,
                layout="bshd",
                cache_batch_idx=True,
                cache_size=3,
                bias="alibi",
                logits_soft_cap=5,
            ),
            forward("fp8_fnuz", s=5, s_k=70, d_v=136, descale=True, mask="causal", lse=True),
            backward(
                "fp16",
                **_GROUPS,
                **_DROPOUT,
                q_spans=(72, 1, 5),
                h=4,
                h_k=2,
                d=20,
                d_v=72,
                mask="t:40,2",
                bias="added",
                bias_per="head",
                dbias=True,
                o_layout="bshd",
            ),
            backward("fp32", b=2, s=9, s_k=7, mask="b", bias="alibi", bias_per="batch_and_head"),
        ],
        3,
    ),
    ids=lambda problem: f"{problem.op} {problem.dtype}",
)
def test_the_device_gives_numpys_values_and_allowances(any_arena, problem):
    arena = any_arena
    inputs = inputs_of(case := solved(arena, problem, sharp=True, on_device=True))
    answers = case.bounded_reference.answers(inputs)
    for name, tensor in problem.outputs.items():
        expected, allowed = (
            logical_view(arena.read(regions[name], np.float32), tensor)
            for regions in (case._expected, case._allowed)
        )
        wanted = answers[name]
        np.testing.assert_allclose(allowed, wanted.allowed, 0.02, 1e-7, err_msg=name)
        is_finite = np.isfinite(wanted.expected)
        np.testing.assert_array_equal(expected[~is_finite], wanted.expected[~is_finite], name)
        error = np.abs(expected[is_finite] - wanted.expected[is_finite])
        assert (error <= wanted.allowed[is_finite] / 8).all(), name
    for name, values in case.bounded_reference.complete(inputs).items():
        step = 2 * problem.inputs[name].element.unit_roundoff
        np.testing.assert_allclose(inputs[name].astype(float), values, step, 1e-4, err_msg=name)
