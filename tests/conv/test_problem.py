"""The problem model and the references, against definitions written out in loops."""

import random
from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.divisor import divisor
from tests.conv.support import conv, random_line, small_integers


def links(problem):
    """Every (output, tap, input) of the forward convolution that is not in the padding."""
    for output in product(*map(range, problem.output)):
        for tap in product(*map(range, problem.filter)):
            steps = zip(
                output, problem.strides, tap, problem.dilations, problem.left_pads, strict=True
            )
            position = tuple(o * s + t * d - p for o, s, t, d, p in steps)
            if all(0 <= at < size for at, size in zip(position, problem.input, strict=True)):
                yield output, tap, position


def seeded(seed, dtype="fp32"):
    return conv(random_line(random.Random(seed), widths=((1, 1), (3, 2), (2, 5))), dtype)


@pytest.mark.parametrize("seed", range(20))
def test_reference_is_the_transpose_of_the_forward_convolution(seed):
    problem = seeded(seed)
    inputs = small_integers(problem, seed)
    expected = np.zeros(problem.x.shape)
    for output, tap, position in links(problem):
        terms = np.einsum("gnk,gkc->gnc", inputs["dy"][..., *output], inputs["w"][..., *tap])
        expected[..., *position] += terms
    np.testing.assert_array_equal(problem.reference(inputs)["dx"], expected)


@pytest.mark.parametrize("seed", range(30))
def test_reference_agrees_with_pytorch(seed):
    torch = pytest.importorskip("torch")
    problem = seeded(seed)
    rng = np.random.default_rng(seed)
    inputs = {name: rng.normal(size=tensor.shape) for name, tensor in problem.inputs.items()}
    g, n, k, c = problem.g, problem.n, problem.k, problem.c

    x = torch.zeros(n, g * c, *problem.input, dtype=torch.float64, requires_grad=True)
    ends = zip(problem.left_pads[::-1], problem.right_pads[::-1], strict=True)
    y = getattr(torch.nn.functional, f"conv{problem.ndim}d")(
        torch.nn.functional.pad(x, [pad for pair in ends for pad in pair]),
        torch.from_numpy(inputs["w"]).reshape(g * k, c, *problem.filter),
        stride=problem.strides,
        dilation=problem.dilations,
        groups=g,
    )
    y.backward(torch.from_numpy(inputs["dy"]).transpose(0, 1).reshape(y.shape))
    expected = x.grad.reshape(n, g, c, *problem.input).transpose(0, 1).numpy()
    np.testing.assert_allclose(problem.reference(inputs)["dx"], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_needed_work_leaves_out_the_padding(seed):
    problem = seeded(seed)
    found = list(links(problem))
    per_link = problem.g * problem.n * problem.k
    read_dy = per_link * len({output for output, _, _ in found})
    assert problem.needed_flop == 2 * per_link * problem.c * len(found)
    assert problem.needed_bytes == 4 * (read_dy + problem.w.size + problem.x.size)


def test_dilation_shortens_the_output():
    assert conv("1 1 1 1 1 3 8 1 2 0 0").output == (4,)


def test_strides_are_those_of_nhwgc():
    problem = conv("2 2 3 5 7 3 2 11 13 1 1 1 1 0 0 0 0")
    x = np.empty((3, 11, 13, 2, 7), np.int8).transpose(3, 0, 4, 1, 2)
    w = np.empty((2, 5, 3, 2, 7), np.int8).transpose(0, 1, 4, 2, 3)
    assert (problem.x.shape, problem.x.strides) == (x.shape, x.strides)
    assert (problem.w.shape, problem.w.strides) == (w.shape, w.strides)


def test_counts_stay_exact_for_numpy_integers():
    size = np.int32(46341)
    problem = ConvBwdDataProblem(dtype="fp16", n=size, k=size, c=size, filter=[1], input=[size])
    assert problem.flop == 2 * 46341**4
    assert problem.bytes == 2 * (2 * 46341**3 + 46341**2)


@pytest.mark.parametrize(
    ("line", "field"),
    [
        ("1 1 1 1 1 3 8 0 1 0 0", "strides"),
        ("1 1 1 1 1 3 8 1 0 0 0", "dilations"),
        ("1 1 -1 1 1 3 8 1 1 0 0", "n"),
        ("1 0 1 1 1 3 8 1 1 0 0", "g"),
        ("1 1 1 1 1 3 8 1 1 -1 0", "left_pads"),
        ("1 1 1 1 1 5 2 1 1 1 1", "filter"),
        ("1 1 1 1 1 3 8 1 4 0 0", "filter"),
    ],
)
def test_an_impossible_problem_names_its_field(line, field):
    with pytest.raises(ValidationError, match=rf"(?m)^{field}\b|error, {field}"):
        conv(line)


@pytest.mark.parametrize("index", range(1, 17))
def test_problems_that_differ_in_one_number_are_different(index):
    numbers = [2, 2, 3, 4, 5, 3, 2, 20, 21, 4, 5, 1, 2, 1, 0, 0, 1]
    changed = [number + (at == index) for at, number in enumerate(numbers)]
    first, second = (conv(" ".join(map(str, line))) for line in (numbers, changed))
    assert first != second
    assert first.model_dump_json() != second.model_dump_json()


@pytest.mark.parametrize(
    "line",
    [
        "2 32 128 8 8 3 3 56 56 2 2 1 1 1 1 1 1",
        "2 1 256 1028 515 3 5 113 77 3 2 2 1 1 0 2 3",
        "3 216 8 1 1 3 3 3 16 14 14 1 1 1 1 1 1 1 1 1 1 1 1",
    ],
)
def test_shrinking_keeps_geometry_alignment_and_tails(line):
    problem = conv(line)
    small = problem.shrink(10**7)
    assert small.flop < problem.flop / 50
    for name in ("dtype", "filter", "strides", "dilations", "left_pads", "right_pads"):
        assert getattr(small, name) == getattr(problem, name)
    assert (small.k % 64, small.c % 64) == (problem.k % 64, problem.c % 64)
    assert small.g * small.c % 8 == problem.g * problem.c % 8
    assert [a.input % a.stride for a in small.axes] == [a.input % a.stride for a in problem.axes]


def test_reciprocals_divide_exactly():
    rng = random.Random(0)
    for value in (1, 2, 3, 7, 641, 2**30 - 1, 2**30, *(rng.randint(1, 2**20) for _ in range(200))):
        parts = {name: part.value for name, part in divisor(value, baked=False).items()}
        last = (2**31 - 1) // value * value
        for n in (0, value - 1, value, last - 1, last, 2**31 - 1, rng.randrange(2**31)):
            total = (n * parts["multiplier"] >> 32) + n
            assert total < 2**32
            assert total >> parts["shift"] == n // value
