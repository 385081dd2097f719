"""Layer, RMS, group and batch norm against PyTorch in fp64."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from tests.judging import sample
from tests.registry.ops.lines.support import (
    EMULATORS,
    assert_gives,
    drawn,
    exact,
    plans,
    problem_of,
)

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def by_pytorch(problem, given):
    """The forward pass's outputs. `given` holds tensors, and its running statistics change."""
    x, gamma, beta = given["x"], given.get("gamma"), given.get("beta")
    if problem.adds_before:
        x = x + given["residual"]
        x = x + (exact(x.detach().numpy().astype(problem.dtype.numpy)) - x.detach())
    running, epsilon = (given.get("running_mean"), given.get("running_var")), problem.epsilon
    if problem.is_batch:
        options = problem.training, problem.momentum or 0, epsilon
        y, mean, rstd = torch.native_batch_norm(x, gamma, beta, *running, *options)
        if not problem.training:
            mean, rstd = running[0], (running[1] + epsilon).rsqrt()
    elif problem.norm == "group":
        sizes = problem.n, problem.c, problem.pixels, problem.groups
        y, mean, rstd = torch.native_group_norm(x.contiguous(), gamma, beta, *sizes, epsilon)
    elif problem.norm == "layer":
        y, mean, rstd = torch.native_layer_norm(x, [problem.c], gamma, beta, epsilon)
    else:
        y, mean = functional.rms_norm(x, [problem.c], gamma, epsilon), None
        rstd = (x.square().mean(1) + epsilon).rsqrt()
    y = y + given["residual"] if problem.adds_after else y
    y = y if problem.activation == "none" else getattr(functional, problem.activation)(y)
    found = {"y": y, "sum": x, "mean": mean, "rstd": rstd}
    return found | dict(zip(("new_mean", "new_var"), running, strict=True))


def assert_both_directions(line, devices, mean=0, error=2e-6, gradients="all", **fields):
    forward = problem_of(f"norm_fwd {line}")
    inputs = drawn(forward, mean)
    if "running_var" in inputs:
        inputs["running_var"] = abs(inputs["running_var"])
    if forward.activation == "relu6":
        inputs["gamma"] *= 8
    given = {name: exact(it).requires_grad_("running" not in name) for name, it in inputs.items()}
    results = by_pytorch(forward, given)
    assert_gives(plans(forward, devices, **fields), inputs, results, error)

    shared = line.partition(" --momentum")[0]
    backward = problem_of(f"norm_bwd {shared} --gradients {gradients}")
    saved = {**given, **results, "x": results["sum"]}
    inputs = {
        name: saved[name].detach().numpy().reshape(it.shape).astype(it.dtype)
        if name in saved
        else it
        for name, it in drawn(backward).items()
    }
    loss = (results["y"] * exact(inputs["dy"])).sum()
    (loss + (results["sum"] * exact(inputs.get("dsum", 0))).sum()).backward()
    expected = {f"d{name}": it.grad for name, it in given.items()}
    assert_gives(plans(backward, devices, **fields), inputs, expected, error)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("--norm layer --n 70 --c 776", {"schedule": "registers"}),
        ("--norm rms --n 3 --c 9001 --dtype bf16 --residual true", {"schedule": "cache"}),
        (
            "--norm group --n 3 --c 24 --groups 4 --input 19x7 --activation silu",
            {"schedule": "split"},
        ),
        (
            "--norm batch --n 23 --c 3 --input 44x47 --layout NCHW --parameter-type fp32 "
            "--residual true --activation relu --momentum 0.3",
            {"schedule": "shared", "cluster": 4},
        ),
    ],
)
def test_each_norm_and_each_schedule(devices, line, fields):
    assert_both_directions(line, devices, **fields)


@pytest.mark.parametrize(
    "line",
    sample(
        [
            "--norm layer --n 5 --c 97 --dtype fp32 --affine none",
            "--norm layer --n 301 --c 24 --affine gamma --parameter-type fp32 --residual true",
            "--norm layer --n 2 --c 40000 --activation silu",
            "--norm rms --n 33 --c 4096",
            "--norm group --n 2 --c 15 --groups 3 --input 5x3x7 --layout NCHW --dtype bf16",
            "--norm group --n 2 --c 20 --groups 2 --input 48x40 --layout NCHW --residual true",
            "--norm group --n 7 --c 48 --groups 3",
            "--norm group --n 3 --c 8 --groups 8 --input 50 --activation relu",
            "--norm group --n 3 --c 6 --input 50 --layout NCHW",
            "--norm batch --n 37 --c 40 --input 9x11 --activation silu --momentum 1",
            "--norm batch --n 9 --c 24 --input 7x7 --layout NCHW --activation relu6",
            "--norm rms --n 9 --c 200 --activation relu6 --residual true",
            "--norm batch --n 9 --c 5 --input 7x7 --layout NCHW --dtype fp32 --affine none",
            "--norm batch --n 300 --c 7 --dtype bf16",
            "--norm batch --n 30 --c 9 --dtype bf16 --momentum 0.5 --running-type native",
            "--norm batch --n 1 --c 3 --input 1001 --layout NCHW",
            "--norm batch --n 3 --c 16 --input 5x5 --training false --activation relu",
            "--norm batch --n 3 --c 1 --input 6x6 --training false --layout NCHW --residual true",
        ],
        2,
    ),
)
def test_odd_sizes_and_options(devices, line):
    assert_both_directions(line, devices)


@pytest.mark.parametrize("gradients", sample(["parameters", "data"], 1))
@pytest.mark.parametrize(
    "line",
    sample(["--norm layer --n 90 --c 72", "--norm group --n 3 --c 12 --groups 3 --input 40"], 1),
)
def test_some_of_the_gradients(devices, line, gradients):
    assert_both_directions(line, devices, gradients=gradients)


@pytest.mark.parametrize(
    "line",
    sample(
        [
            "--norm batch --n 50 --c 4 --input 30x30",
            "--norm layer --n 4 --c 5000",
            "--norm group --n 2 --c 8 --groups 2 --input 60x60 --layout NCHW",
        ],
        1,
    ),
)
def test_a_mean_of_300_with_a_spread_of_1(devices, line):
    """A mean in fp32 is off by up to 2e-5. Summing squares would put rstd off by about 1e-2."""
    assert_both_directions(f"{line} --dtype fp32", devices, mean=300, error=1e-4)


@pytest.mark.parametrize("c", [1, 24])
def test_equal_elements_give_exactly_beta(devices, c):
    problem = problem_of(f"layernorm_fwd --n 5 --c {c} --dtype fp32")
    inputs = drawn(problem) | {"x": np.full((5, c), 300.1, np.float32)}
    for plan in plans(problem, devices):
        got = plan(**inputs)
        assert (got["y"] == inputs["beta"]).all()
        assert (got["mean"] == np.float32(300.1)).all()


def test_a_lone_infinity_has_no_variance():
    """Here some threads hold just one element of a line, and have nothing to compare it with."""
    problem = problem_of("bnorm_fwd --dtype bf16 --n 8 --c 32 --input 98")
    inputs = drawn(problem)
    np.fill_diagonal(inputs["x"][-1, :, -32:], np.inf)
    plan = Plan(problem, catalog().lookup("6267ada56d22a283"), EMULATORS[0])
    assert np.isnan(plan(**inputs)["rstd"]).all()


@pytest.mark.parametrize("n", sample([40, 1], 1))
def test_rows_of_one_element(devices, n):
    assert_both_directions(f"--norm layer --n {n} --c 1 --dtype fp32", devices, error=1e-4)


def test_a_vector_of_channels_may_cross_groups(devices):
    line = "--norm group --n 3 --c 24 --groups 4 --input 10"
    assert_both_directions(line, devices, gradients="parameters", schedule="split")


def test_an_empty_batch_has_zero_gradients_and_leaves_the_running_statistics(devices):
    problem = problem_of("layernorm_bwd --n 0 --c 24")
    for plan in plans(problem, devices):
        got = plan(**drawn(problem), dgamma=np.ones(24, np.float16))
        assert not got["dgamma"].any()
        assert not got["dbeta"].any()
    problem = problem_of("bnorm_fwd --n 0 --c 3 --input 4 --momentum 0.1")
    for plan in plans(problem, devices):
        got = plan(**(inputs := drawn(problem)))
        assert (got["new_var"] == inputs["running_var"]).all()


@pytest.mark.parametrize(
    ("line", "largest"),
    [
        ("rmsnorm_fwd --n 5 --c 2056 --residual true --quantise int8", 127),
        ("layernorm_fwd --n 3 --c 20000 --quantise fp8", 448),
    ],
)
def test_quantised_rows_fill_their_type_and_round_to_nearest(devices, line, largest):
    problem = problem_of(line)
    inputs = drawn(problem)
    y = by_pytorch(problem, {name: exact(it) for name, it in inputs.items()})["y"].numpy()
    scale = abs(y).max(1) / largest
    for plan in plans(problem, [it for it in devices if it.target.reads(problem.output_type)]):
        got = plan(**inputs)
        np.testing.assert_allclose(got["scale"], scale, 1e-5)
        rounding = (0, 0.501) if largest == 127 else (2**-4, 2**-9)
        np.testing.assert_allclose(got["y"].astype(float), y / scale[:, None], *rounding)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("groupnorm --n 2 --c 10 --groups 4", "4 groups do not divide"),
        ("layernorm_fwd --n 2 --c 8 --input 4", "has no input axes"),
        ("layernorm_fwd --n 2 --c 8 --groups 2", "groups is for a group norm"),
        ("layernorm_fwd --n 2 --c 8 --momentum 0.1", "momentum is for a batch norm"),
        ("rmsnorm_fwd --n 2 --c 8 --training false", "only for a batch norm"),
        ("bnorm_fwd --n 2 --c 8 --quantise int8", "quantise is for layer"),
        ("bnorm_fwd --n 2 --c 8 --epsilon 0", "--epsilon"),
        ("bnorm_bwd --n 2 --c 8 --affine none --gradients parameters", "affine is none"),
        (f"bnorm_fwd --n {2**30} --c {2**30}", r"at most 2\^40"),
    ],
)
def test_an_impossible_problem_is_explained(line, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(line)
