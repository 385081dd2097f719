"""Masks, biases, dropout, sinks, caches, strides and split-K in attention's Hopper kernels."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.select.plan import Plan
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_all_pass, sample, small_hopper
from tests.registry.ops.fmha.support import backward, forward, sliced

HOPPER = TARGETS["sm_90a"]
INSTANCES = [
    one for one in ckprof.instances(["fmha_fwd", "fmha_bwd"], "sm_90a") if one.kernel == "hopper"
]

_SHARED = {"h": 2, "h_k": 1}
_LONG = {**_SHARED, "s": 300, "s_k": 400}
_RAGGED = {"b": 2, "s": 140, "s_k": 271, "q_lengths": (140, 9), "k_lengths": (133, 271)}
_DECODING = {"b": 2, "h": 6, "h_k": 2, "s": 2, "s_k": 700, "k_lengths": (700, 131), "mask": "b"}
_SINKS = {"sink_logit": True, "mask": "b:70,3,5"}
_ADDED, _BOOLEAN = {"bias": "added"}, {"bias": "boolean"}
_SEQUENCE_FIRST = {f"strides_{name}": (64, 32, 128) for name in ("k", "v", "o")}

# Each case has the summary of the instance that the emulator runs it on, and its split-K.
CASES = {
    "a boolean mask": (forward(**_LONG, **_BOOLEAN, lse=True), "128x128 d64", 1),
    "a boolean mask in a cluster": (forward(**_LONG | {"s_k": 388}, **_BOOLEAN, d=72), "192x80", 1),
    "a padding mask": (
        forward(**_RAGGED, **_BOOLEAN, bias_per="batch", strides_bias=(273, 0, 0), mask="b"),
        "192x96",
        2,
    ),
    "an aligned bias": (forward("bf16", **_LONG, **_ADDED, lse=True), "128x128 d64", 1),
    "odd rows of a bias": (
        forward(
            "bf16",
            **_RAGGED,
            **_SHARED,
            **_ADDED,
            bias_per="batch_and_head",
            mode="group",
            lse=True,
        ),
        "128x80",
        3,
    ),
    "an fp32 bias and a soft cap": (
        forward(s=70, s_k=270, **_ADDED, fp32_bias=True, logits_soft_cap=3, d=128),
        "d128 s5",
        1,
    ),
    "dropout and ALiBi": (forward(**_RAGGED, **_SHARED, p_drop=0.3, bias="alibi"), "128x80", 1),
    "sinks": (forward(**_LONG | {"s_k": 600}, **_SINKS, **_BOOLEAN, lse=True), "128x128 d64", 1),
    "pages": (forward(**_DECODING | _SINKS, page_block_size=256, lse=True), "64x128 d64", 3),
    "slices in a cluster": (forward(**_DECODING | _SINKS, d_v=24, lse=True), "d64 s12 cc", 5),
    "uneven slices in a cluster": (
        forward(**_DECODING | {"s": 5}, q_lengths=(5, 0), mode="group", **_BOOLEAN, d=128),
        "d128 s6 cc",
        2,
    ),
    "pages in a cluster": (
        forward(**_RAGGED, page_block_size=128, mode="group", layout="bshd", d=96),
        "d96",
        1,
    ),
    "an indexed cache": (
        forward(**_DECODING, cache_batch_idx=True, s_knew=2, rotary_dim=16),
        "64x128 d64",
        6,
    ),
    "strides": (
        forward(
            b=2, h=2, s=130, **sliced(2, 130, 32) | _SEQUENCE_FIRST | {"strides_v": (0, 0, 40)}
        ),
        "128x128 d64",
        1,
    ),
    "gradients with a boolean mask": (
        backward(**_LONG, **_BOOLEAN, bias_per="head", p_drop=0.2),
        "64x128 d64",
        1,
    ),
    "gradients with a padding mask": (
        backward(**_RAGGED, **_BOOLEAN, bias_per="batch", strides_bias=(273, 0, 0)),
        "128x128",
        1,
    ),
    "gradients of an odd bias": (
        backward("bf16", **_RAGGED, **_SHARED, **_ADDED, dbias=True, mode="group"),
        "64x128 d64",
        1,
    ),
    "gradients with an fp32 bias": (
        backward(s=270, s_k=260, **_ADDED, fp32_bias=True, d=72),
        "d128",
        1,
    ),
    "gradients of sinks, in slices": (backward(**_LONG, **_SINKS, bias="alibi"), "64x128 d64", 6),
    "strided gradients": (
        backward(
            b=2,
            h=2,
            s=130,
            **sliced(2, 130, 32),
            strides_do=(0, 32, 64),
            strides_dq=(64, 32, 128),
            strides_dv=(64, 32, 136),
        ),
        "64x128 d64",
        1,
    ),
}


def instance_for(problem, summary):
    alike = (one for one in INSTANCES if (one.op, one.dtype) == (problem.op, problem.dtype))
    return next(one for one in alike if summary in one.summary())


@pytest.mark.parametrize("name", sample(list(CASES), 3))
def test_on_the_emulator(name):
    problem, summary, split_k = CASES[name]
    assert_all_pass(small_hopper(), [(problem, [instance_for(problem, summary)], split_k)])


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(hopper, name):
    problem, _, split_k = CASES[name]
    found = [one for one in INSTANCES if not one.refusal(problem, hopper.target, split_k)]
    assert_all_pass(hopper, [(problem, found, split_k)])


@pytest.mark.gpu
@pytest.mark.parametrize("make", [forward, backward])
@pytest.mark.parametrize("bias", ["boolean", "added"])
def test_many_work_tiles_with_rows_that_tma_cannot_address(hopper, make, bias):
    problem = make("bf16", b=4, h=32, h_k=8, s=1500, d=128, bias=bias, bias_per="batch")
    found = [one for one in INSTANCES if not one.refusal(problem, hopper.target)]
    assert_all_pass(hopper, [(problem, found, 1)])


@pytest.mark.parametrize(
    ("bias", "hidden", "shown"), [("boolean", False, True), ("added", -np.inf, 0)]
)
def test_a_tile_that_the_mask_hides_is_never_read(bias, hidden, shown):
    """If the NaN in V's middle tile were multiplied, even by zero, it would reach O."""
    problem = forward(**_LONG, bias=bias, lse=True).changed(s=20)
    random = np.random.default_rng(0)
    inputs = {
        name: random.normal(size=it.shape).astype(it.dtype) for name, it in problem.inputs.items()
    }
    inputs["bias"][...] = shown
    inputs["bias"][..., 128:256] = hidden
    expected = problem.reference(inputs)["o"]
    inputs["v"][:, :, 128:256] = np.nan
    plan = Plan(problem, instance_for(problem, "128x128 d64"), small_hopper())
    np.testing.assert_allclose(plan(**inputs)["o"], expected, atol=1e-3)


def best_split(problem, summary):
    instance = instance_for(problem, summary)
    choices = instance.split_choices(problem, HOPPER)
    return min(choices, key=lambda it: estimate_us(instance.plan(problem, HOPPER, it), HOPPER))


def test_only_problems_with_too_few_work_tiles_are_split():
    assert best_split(backward(b=3, h=28, h_k=4, s=3000, d=128, mask="causal"), "d128") > 1
    assert best_split(backward(b=2, h=32, h_k=8, s=8192, d=128, mask="causal"), "d128") == 1
    assert best_split(forward(b=1, h=32, h_k=8, s=1, s_k=2001, d=128), "64x128 d128") == 16
    assert best_split(forward(b=48, h=32, h_k=8, s=1, s_k=701, d=128), "64x128 d128") == 1
