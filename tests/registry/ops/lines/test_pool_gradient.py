"""The gradient of pooling against PyTorch in fp64."""

import pytest

from ckprof.registry.ops.pool.problem import PoolProblem
from tests.judging import sample
from tests.registry.ops.lines.support import assert_gives, drawn, exact, plans, problem_of

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "line",
    [
        "--n 2 --c 16 --input 13x10 --filter 3 --strides 2 --left-pads 1",
        "--n 2 --c 3 --input 8x7 --filter 3x4 --strides 2x3 --left-pads 1x2 --reduce-op average "
        "--count-pads false --ceil-mode true --layout NCHW",
        *sample(
            [
                "--n 1 --c 4 --input 20 --filter 3 --strides 3 --dilations 2 --dtype fp32",
                "--n 2 --c 8 --input 5x6x7 --filter 2x3x3 --ceil-mode true --strides 2x1x2",
                "--n 3 --c 8 --input 7x7 --filter 7 --reduce-op average --dtype bf16",
                "--n 1 --c 5 --input 9x9 --filter 2 --strides 4 --reduce-op average",
                "--n 1 --c 4 --input 6x9 --filter 3 --strides 2 --left-pads 1 --reduce-op average "
                "--ceil-mode true",
            ],
            1,
        ),
    ],
)
def test_the_gradient_is_pytorchs(devices, line):
    problem = problem_of(f"pool_bwd {line}")
    forward = PoolProblem(**dict(problem), return_index=problem.is_max)
    inputs, image = drawn(problem), drawn(forward)["x"]
    options = (
        {"dilation": problem.dilations}
        if problem.is_max
        else {"count_include_pad": problem.count_pads}
    )
    pool = getattr(torch.nn.functional, f"{'max' if problem.is_max else 'avg'}_pool{problem.ndim}d")
    x = exact(image).requires_grad_()
    y = pool(
        x,
        problem.filter,
        problem.strides,
        problem.left_pads,
        ceil_mode=problem.ceil_mode,
        **options,
    )
    y.backward(exact(inputs["dy"]))
    if problem.is_max:
        inputs["indices"] = forward.reference({"x": image})["indices"].astype("int32")
    assert_gives(plans(problem, devices), inputs, {"dx": x.grad})
