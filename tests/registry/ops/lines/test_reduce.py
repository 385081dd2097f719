"""Reductions and permutations against PyTorch in fp64."""

import numpy as np
import pytest

import ckprof
from tests.judging import sample
from tests.registry.ops.lines.support import assert_gives, drawn, exact, plans, problem_of

torch = pytest.importorskip("torch")

_REDUCTIONS = {
    "sum": lambda x: x.sum(-1),
    "product": lambda x: x.prod(-1),
    "mean": lambda x: x.mean(-1),
    "min": lambda x: x.min(-1),
    "max": lambda x: x.max(-1),
    "amax": lambda x: x.abs().max(-1),
    "norm1": lambda x: x.norm(1, -1),
    "norm2": lambda x: x.norm(2, -1),
}


def by_pytorch(problem, inputs):
    x = exact(inputs["x"]).permute(*problem.kept, *problem.axes).flatten(len(problem.kept))
    result = _REDUCTIONS[problem.reduce_op](x)
    y, indices = result if problem.is_extreme else (result, None)
    y = problem.alpha * y + problem.beta * exact(inputs.get("d", 0))
    return {"y": y, "indices": indices}


@pytest.mark.parametrize(
    "line",
    sample(
        [
            "--lengths 700x72 --axes 0",
            "--lengths 3x20011 --axes 1 --reduce-op mean --output-type fp32",
            "--lengths 5,6,7,8 --axes 0,2 --reduce-op norm2 --order 3,1 --dtype bf16",
            "--lengths 5,6,7,8 --axes 1,3 --reduce-op norm1 --alpha 2.3 --beta -1",
            "--lengths 31,33,35 --axes 0,1,2 --dtype fp64",
            "--lengths 9,11 --axes 1 --reduce-op product --dtype fp32 --compute-type fp64",
            "--lengths 3,4,5,2,3,4 --axes 0,2,4 --reduce-op min",
            "--lengths 40,1 --axes 1 --reduce-op amax",
            "--lengths 6,50 --strides 1,8 --axes 1 --reduce-op max --dtype fp64",
            "--lengths 5,0,8 --axes 1",
            "--lengths 0,3 --axes 0 --reduce-op product",
        ],
        4,
    ),
)
def test_any_axes_and_types(devices, line):
    problem = problem_of(f"reduce {line}")
    inputs, error = drawn(problem), 16 * problem.compute.unit_roundoff
    assert_gives(plans(problem, devices), inputs, by_pytorch(problem, inputs), error)


@pytest.mark.parametrize(
    "line",
    sample(
        [
            "--lengths 4x9001 --axes 1 --reduce-op max",
            "--lengths 900,8 --axes 0 --reduce-op min --dtype fp64",
            "--lengths 30,4,40 --axes 0,2 --reduce-op amax",
            "--lengths 4,30,40 --strides 1200,1,30 --axes 1,2 --reduce-op max",
        ],
        2,
    ),
)
def test_the_first_extreme_or_the_first_nan_gives_the_index(devices, line):
    problem = problem_of(f"reduce {line} --return-index true")
    x = np.round(drawn(problem)["x"])
    lines = np.moveaxis(x, problem.kept[0], 0)
    lines[0], lines[1] = -np.inf, np.inf
    lines[2, ..., 7::9] = np.nan
    assert_gives(plans(problem, devices), {"x": x}, by_pytorch(problem, {"x": x}), error=0)


def test_nan_may_be_ignored(devices):
    options = "--reduce-op max --propagate-nan false --return-index true"
    problem = problem_of(f"reduce --lengths 3x4 --axes 1 {options}")
    x = np.array([[np.nan, 1, 2, np.nan], [np.nan] * 4, [np.nan, -np.inf] * 2], np.float16)
    expected = {"y": exact([2, np.nan, -np.inf]), "indices": exact([2, 0, 1])}
    assert_gives(plans(problem, devices), {"x": x}, expected, error=0)


def test_a_long_sum_in_bf16_does_not_stall(devices):
    problem = problem_of("reduce --lengths 4096x8 --axes 0 --dtype bf16")
    for plan in plans(problem, devices):
        assert (plan(x=np.ones((4096, 8), problem.dtype.numpy))["y"] == 4096).all()


@pytest.mark.parametrize(
    "line",
    sample(
        [
            "--lengths 3,40,9,8 --order 0,2,3,1",
            "--lengths 5,3,33,16 --order 0,2,3,1 --alpha 2.5",
            "--lengths 8,7,16,5 --order 3,2,1,0 --dtype fp64",
            "--lengths 20,30,3 --order 1,0,2 --output-type fp32",
            "--lengths 5,6,80 --order 1,0,2 --dtype fp32 --output-type bf16 --alpha -3",
            "--lengths 9,10 --strides 40,2 --order 0,1",
            "--lengths 9,10,4 --strides 100,8,1 --order 0,1,2",
            "--lengths 1,1,1 --order 2,0,1",
            "--lengths 2,3,4,5,2,3,2,3 --order 7,2,5,0,3,6,1,4 --dtype bf16",
        ],
        3,
    ),
)
def test_a_permutation_is_pytorchs(devices, line):
    problem = problem_of(f"permute {line}")
    inputs = drawn(problem)
    y = problem.alpha * exact(inputs["x"]).permute(problem.order)
    assert_gives(plans(problem, devices), inputs, {"y": y}, error=0 if problem.only_moves else 1e-7)


def test_a_permutations_operators_go_around_its_factor(devices):
    problem = problem_of(
        "permute --lengths 1,3 --order 1,0 --unary abs --alpha 4 --post-unary sqrt"
    )
    inputs = {"x": np.array([[-1, 4, -9]], np.float16)}
    assert_gives(plans(problem, devices), inputs, {"y": exact([2, 4, 6])}, error=0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reduce --lengths 3,4 --axes 2", "the axes of x are 0 to 1"),
        ("reduce --lengths 3,0 --axes 1 --reduce-op max", "have no max"),
        ("reduce --lengths 3,4 --axes 1 --return-index true", "are for min, max and amax"),
        ("reduce --lengths 3,4,5 --axes 1 --order 1,2", "not reduced: 0,2"),
        ("softmax --lengths 3,4 --strides 2,1", "overlap"),
        ("permute --lengths 3,4,5 --order 0,1,1", "each axis from 0 to 2 once"),
        ("permute --lengths 3 --order 0 --unary abs --alpha -1 --post-unary sqrt", "no finite"),
    ],
)
def test_an_impossible_problem_is_explained(line, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(line)
