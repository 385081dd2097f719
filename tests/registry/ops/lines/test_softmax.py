"""Softmax and its gradient against PyTorch in fp64."""

import numpy as np
import pytest

from tests.judging import sample
from tests.registry.ops.lines.support import assert_gives, drawn, exact, plans, problem_of

torch = pytest.importorskip("torch")


def along(axes, function, *tensors):
    """Apply a function of the last axis to several axes at once."""
    last = tuple(range(tensors[0].dim() - len(axes), tensors[0].dim()))
    moved = [each.movedim(axes, last) for each in tensors]
    result = function(*(each.flatten(last[0]) for each in moved))
    return result.view(moved[0].shape).movedim(last, axes)


@pytest.mark.parametrize(
    "line",
    [
        "--lengths 5x5003",
        *sample(
            [
                "--lengths 3x70001 --dtype bf16",
                "--lengths 3,301,24 --axes 1",
                "--lengths 5,3,77 --axes 1 --dtype fp32",
                "--lengths 6,5,40 --axes 0,2",
                "--lengths 9,1",
                "--lengths 7,48 --strides 64,1",
                "--lengths 7,300 --strides 1,7 --dtype fp32",
            ],
            2,
        ),
    ],
)
def test_values_and_gradients(devices, line):
    forward, backward = problem_of(f"softmax {line}"), problem_of(f"softmax_bwd {line}")
    inputs = drawn(forward, mean=300)
    y = along(forward.axes, lambda x: x.softmax(-1), exact(inputs["x"]))
    assert_gives(plans(forward, devices), inputs, {"y": y}, error=1e-7)
    inputs = drawn(backward) | {"y": y.numpy().astype(forward.dtype.numpy)}
    y, dy = exact(inputs["y"]), exact(inputs["dy"])
    dx = along(forward.axes, lambda dy, y: torch._softmax_backward_data(dy, y, -1, y.dtype), dy, y)
    assert_gives(plans(backward, devices), inputs, {"dx": dx}, error=1e-6)


def test_minus_infinity_weighs_nothing_and_a_row_of_it_is_nan(devices):
    problem = problem_of("softmax --lengths 6x9001 --dtype fp32")
    x = drawn(problem)["x"]
    x[0], x[1, :8500], x[2, 1:], x[3] = -np.inf, -np.inf, -np.inf, np.finfo(np.float32).min
    x[4, 77], x[5, 9000] = np.inf, np.nan
    y = exact(x).softmax(1)
    assert y.isnan().all(1).tolist() == [True, False, False, False, True, True]
    assert_gives(plans(problem, devices), {"x": x}, {"y": y}, error=1e-7)


def test_alpha_and_beta(devices):
    problem = problem_of("softmax --lengths 4x40 --alpha 2 --beta -0.5")
    inputs = drawn(problem)
    y = 2 * exact(inputs["x"]).softmax(1) - exact(inputs["d"]) / 2
    assert_gives(plans(problem, devices), inputs, {"y": y})
