"""A finite bias is a number, however large, and an fp32 bias keeps its bits."""

import ml_dtypes
import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.store.records import fields_of
from tests.judging import assert_all_pass
from tests.registry.ops.fmha.imitation import inputs_of, solved, verdict
from tests.registry.ops.fmha.support import backward, forward
from tests.registry.ops.fmha.tiled import supporting

_SIZES = {"h": 2, "h_k": 1, "s": 37, "s_k": 150, "bias": "added"}


@pytest.fixture(params=["emu:sm_89", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, gpu):
    return gpu if request.param == "gpu" else describe(request.param)


def run(problem, device, inputs, split_k=1):
    instance = supporting(problem, device.target, split_k, padding="pssk")[0]
    return Plan(problem, instance, device, split_k)(**inputs)


def by_definition(q, k, v, bias, do):
    """Softmax and its gradients in fp64, for one head."""
    q, k, v, bias, do = (it[0, 0].astype(np.float64) for it in (q, k, v, bias, do))
    scale = q.shape[1] ** -0.5
    scores = scale * q @ k.T + bias
    top = scores.max(axis=1, keepdims=True)
    total = np.exp(scores - top).sum(axis=1, keepdims=True)
    p = np.exp(scores - top) / total
    dp = do @ v.T
    ds = p * (dp - (p * dp).sum(axis=1, keepdims=True))
    gradients = {"dq": scale * ds @ k, "dk": scale * ds.T @ q, "dv": p.T @ do, "dbias": ds}
    return {"o": p @ v, "lse": (top + np.log(total))[:, 0], **gradients}


@pytest.mark.parametrize("split_k", [1, 2])
def test_huge_rows_give_the_results_and_gradients_of_the_definition(device, split_k):
    """The slices of split-KV differ in length, so weighing them equally would show."""
    problem = backward("bf16", s=9, s_k=150, bias="added", dbias=True)
    rng, limits = np.random.default_rng(0), ml_dtypes.finfo(ml_dtypes.bfloat16)
    given = {
        name: rng.uniform(-1, 1, problem.inputs[name].shape).astype(ml_dtypes.bfloat16)
        for name in ("q", "k", "v", "bias", "do")
    }
    rows = given["bias"][0, 0]
    rows[1], rows[2], rows[3, 5:], rows[4, 7:20] = limits.min, limits.max, limits.min, limits.max
    rows[5, :70], rows[5, 70:] = -np.inf, limits.min
    rows[6], given["q"][0, 0, 6] = -1e9, 0
    expected = by_definition(**given)

    found = run(problem.forward, device, {it: given[it] for it in problem.forward.inputs}, split_k)
    found |= run(problem, device, given | found)
    np.testing.assert_allclose(found.pop("lse")[0, 0], expected["lse"], 1e-5)
    for name, values in found.items():
        errors = np.linalg.norm(values[0, 0].astype(np.float64) - expected[name], axis=1)
        assert (errors <= 2**-6 * np.linalg.norm(expected[name], axis=1)).all(), name


def test_a_log_sum_exp_that_covers_more_keys_is_taken_as_it_is_given(device):
    """As in ring attention, where each call sees a part of the keys."""
    problem = backward("bf16", s=9, s_k=150, bias="added", dbias=True)
    given = {name: np.zeros(it.shape, it.dtype) for name, it in problem.inputs.items()}
    given["bias"][:], given["lse"][:], given["do"][:] = 2048, 2048 + np.log(600), 1
    np.testing.assert_allclose(run(problem, device, given)["dv"].astype(float), 9 / 600, 2**-6)


def checked_jobs(target):
    cases = [
        (forward(**_SIZES, fp32_bias=True, lse=True, mask="b", logits_soft_cap=9), 2, {}),
        (backward(**_SIZES, fp32_bias=True, dbias=True, mask="b"), 1, {"dq": "atomic"}),
        (backward("bf16", **_SIZES, deterministic=True), 1, {}),
    ]
    return [(it, supporting(it, target, split, **more)[:1], split) for it, split, more in cases]


@pytest.mark.parametrize(("arch", "job"), [("gfx942", 0), ("gfx1201", 1), ("sm_89", 2)])
def test_kernels_pass_the_check_with_its_planted_masks(arch, job):
    device = describe(f"emu:{arch}")
    assert_all_pass(device, [checked_jobs(device.target)[job]])


@pytest.mark.gpu
def test_kernels_pass_the_check_with_its_planted_masks_on_a_gpu(gpu):
    assert_all_pass(gpu, checked_jobs(gpu.target))


@pytest.mark.parametrize("on_device", [False, True])
def test_the_check_rejects_a_kernel_that_takes_the_lowest_number_for_a_mask(arena, on_device):
    problem = backward("bf16", s=9, s_k=20, bias="added")
    inputs = inputs_of(case := solved(arena, problem, sharp=True, on_device=on_device))
    assert (inputs["bias"][0, 0, 3] == ml_dtypes.finfo(ml_dtypes.bfloat16).min).all()
    right = by_definition(*(inputs[name] for name in ("q", "k", "v", "bias", "do")))["dv"]
    assert not verdict(case, "dv", right[None, None])
    row = inputs["do"][0, 0, 3].astype(float)
    for weight in (0, 1):  # The row is dropped, or its weights lack the division by 20.
        assert verdict(case, "dv", (right + (weight - 1 / 20) * row)[None, None])


def test_the_type_of_a_bias_is_stored_only_where_it_is_new():
    assert "fp32_bias" not in fields_of(forward(**_SIZES))
    assert fields_of(forward(**_SIZES, fp32_bias=True))["fp32_bias"]
    assert forward("fp32", **_SIZES, fp32_bias=True) == forward("fp32", **_SIZES)
    assert forward(s=4, fp32_bias=True) == forward(s=4)
