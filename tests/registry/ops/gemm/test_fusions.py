"""Fused epilogues: the reference against formulas written out here, and kernels against that."""

from math import erf, sqrt

import numpy as np
import pytest

from ckprof.profiler.measure.checking.tolerance import tolerance_for, worst_element
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.core.fusion import FUSIONS, Fused
from tests.judging import assert_all_pass, small_integers
from tests.registry.ops.gemm.support import gemm, run, widest

DEVICE = "emu:gfx942"
GEMM_FUSIONS = [name for name in FUSIONS if "clamp" not in name]


def gelu(x):
    """The exact function, which FastGELU follows within 0.0005."""
    return x * (1 + erf(x / sqrt(2))) / 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("add_add_fastgelu", gelu(-1.5 + 2 + 0.25)),
        ("fastgelu", gelu(-1.5)),
        ("add_multiply", 0.125),
        ("multiply_add", -2.75),
        ("multiply_multiply", -0.75),
        ("relu", 0),
        ("add_silu", 0.5 / (1 + np.exp(-0.5))),
        ("bilinear", -4.5 - 1),
        ("bias_clamp", 0.375),
    ],
)
def test_reference(name, expected):
    fused = Fused(FUSIONS[name], {"alpha": 3, "beta": -0.5, "floor": 0, "ceiling": 0.375})
    got = fused.reference(np.array(-1.5), {"d0": np.array(2.0), "d1": np.array(0.25)})
    assert got == pytest.approx(expected, abs=5e-4)


def fused(name, sizes=(40, 56, 72), **fields):
    scalars = dict(zip(FUSIONS[name].scalars, (0.3, -1.7), strict=False))
    return gemm(*sizes, fusion=name, **{**scalars, **fields})


def test_every_fusion_passes_the_check():
    device = describe(DEVICE)
    problems = [fused(name, dtype="fp32") for name in GEMM_FUSIONS]
    assert_all_pass(device, [(p, [widest(p, device.target)], 1) for p in problems])


@pytest.mark.parametrize("name", GEMM_FUSIONS)
def test_no_other_fusion_is_within_the_tolerance(name):
    problem, rng = fused(name), np.random.default_rng(0)
    sums, tensors = rng.normal(0, 3, 500), {it: rng.uniform(-1, 1, 500) for it in ("d0", "d1")}
    expected, tolerance = (
        problem.fused.reference(sums, tensors),
        tolerance_for(problem, problem.dtype),
    )
    for other in GEMM_FUSIONS:
        got = fused(other).fused.reference(sums, tensors).astype(np.float16)
        assert (worst_element(got, expected, tolerance) is None) == (other == name), other


@pytest.mark.parametrize("split_k", [1, 2])
def test_a_beta_of_zero_keeps_nan_out(split_k):
    device, problem = describe(DEVICE), fused("bilinear", alpha=2, beta=0)
    inputs = small_integers(problem)
    inputs["d0"][...] = np.nan
    got = run(problem, widest(problem, device.target, split_k), device, inputs, split_k)["c"]
    np.testing.assert_array_equal(got, 2 * inputs["a"] @ inputs["b"])
    np.testing.assert_array_equal(got, problem.reference(inputs)["c"])


def test_relu_passes_nan_on():
    device, problem = describe(DEVICE), fused("add_relu")
    inputs = small_integers(problem)
    inputs["d0"][3, 5] = np.nan
    got = run(problem, widest(problem, device.target), device, inputs)["c"]
    assert np.argwhere(np.isnan(got)).tolist() == [[3, 5]]
