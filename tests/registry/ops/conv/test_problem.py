"""The problem model and the references, against definitions written out in loops."""

import random
from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of, symbol_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.runtime.devices.emu_runtime import emulate, load_kernel
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem
from ckprof.registry.parts.divisor import divisor
from tests.judging import small_integers
from tests.registry.ops.conv.support import (
    DATA,
    FWD,
    MODELS,
    OTHER_LAYOUTS,
    WEIGHT,
    conv,
    random_line,
)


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


def seeded(seed, op, **fields):
    line = random_line(random.Random(seed), widths=((1, 1), (3, 2), (2, 5)))
    return conv(line, "fp32", op, **fields)


@pytest.mark.parametrize("op", MODELS)
@pytest.mark.parametrize("seed", range(20))
def test_reference_sums_over_the_links_of_the_convolution(seed, op):
    problem = seeded(seed, op)
    inputs = small_integers(problem, seed)
    [(name, tensor)] = problem.outputs.items()
    letters = {"x": "gnc", "w": "gkc", "y": "gnk"}
    formula = ",".join(letters[given[-1]] for given in inputs) + "->" + letters[name[-1]]
    expected = np.zeros(tensor.shape)
    for link in links(problem):
        at = dict(zip("ywx", link, strict=True))
        factors = (array[..., *at[given[-1]]] for given, array in inputs.items())
        expected[..., *at[name[-1]]] += np.einsum(formula, *factors)
    np.testing.assert_array_equal(problem.reference(inputs)[name], expected)


@pytest.mark.parametrize("seed", range(30))
def test_references_agree_with_pytorch(seed):
    torch = pytest.importorskip("torch")
    problem = seeded(seed, FWD, fusion="bias_clamp", floor=-1, ceiling=2)
    g, n, k, c = problem.g, problem.n, problem.k, problem.c
    torch.manual_seed(seed)
    x = torch.randn(n, g * c, *problem.input, dtype=torch.float64, requires_grad=True)
    w = torch.randn(g * k, c, *problem.filter, dtype=torch.float64, requires_grad=True)
    bias = torch.randn(g * k, dtype=torch.float64)
    ends = zip(problem.left_pads[::-1], problem.right_pads[::-1], strict=True)
    padded = torch.nn.functional.pad(x, [pad for pair in ends for pad in pair])
    convolve = getattr(torch.nn.functional, f"conv{problem.ndim}d")
    geometry = {"stride": problem.strides, "dilation": problem.dilations, "groups": g}
    y = convolve(padded, w, **geometry)
    dy = torch.randn_like(y)
    y.backward(dy)
    fused = convolve(padded, w, bias, **geometry).clamp(-1, 2)

    activations = {"x": x, "dx": x.grad, "y": y, "dy": dy, "fused": fused}
    weights = {"w": w, "dw": w.grad, "bias": bias}
    arrays = {name: it.unflatten(1, (g, -1)).transpose(0, 1) for name, it in activations.items()}
    arrays |= {name: it.unflatten(0, (g, k)) for name, it in weights.items()}
    arrays = {name: it.detach().numpy() for name, it in arrays.items()}
    np.testing.assert_allclose(problem.reference(arrays)["y"], arrays["fused"], atol=1e-12)
    for op in MODELS:
        [(name, found)] = seeded(seed, op).reference(arrays).items()
        np.testing.assert_allclose(found, arrays[name], atol=1e-12)


@pytest.mark.parametrize(
    ("op", "dtype", "fields"),
    [
        *((op, "fp16", {}) for op in MODELS),
        (FWD, "fp16", {"fusion": "bias_clamp", "floor": -3, "ceiling": 9}),
        (FWD, "int8", {}),
    ],
)
def test_the_device_reference_agrees_with_numpy_in_every_layout(op, dtype, fields):
    info, rng = describe("emu:gfx942"), random.Random(op)
    for layout in ("NHWGC", *OTHER_LAYOUTS) * 2:
        line = random_line(rng, widths=((1, 1), (3, 2), (2, 5)))
        problem = conv(line, dtype, op, layout=layout, **fields)
        [(name, tensor)] = problem.outputs.items()
        inputs, program = small_integers(problem), problem.reference_program()
        flat = {given: np.empty(it.span, it.dtype) for given, it in problem.inputs.items()}
        for given, array in inputs.items():
            logical_view(flat[given], problem.inputs[given])[...] = array
        flat[name] = np.full(tensor.span, 12345, problem.dtype.sum_type.numpy)
        flat[WORKSPACE] = np.full(program.workspace_bytes, 0xFF, np.uint8)
        for launch in program.launches:
            kernel = load_kernel(build(compiler_for(info), launch).path, symbol_of(launch))
            argument = argument_of(launch, {key: it.ctypes.data for key, it in flat.items()})
            emulate(kernel, argument, info.target, blocks=launch.blocks, threads=launch.threads)
        np.testing.assert_array_equal(
            logical_view(flat[name], tensor), problem.reference(inputs)[name]
        )


@pytest.mark.parametrize("seed", range(40))
def test_needed_work_leaves_out_the_padding_and_what_a_stride_skips(seed):
    problems = {op: seeded(seed, op) for op in MODELS}
    one = problems[FWD]
    found = list(links(one))
    read_y = one.g * one.n * one.k * len({output for output, _, _ in found})
    read_x = one.g * one.n * one.c * len({position for _, _, position in found})
    activations = {FWD: read_x + one.y.size, DATA: read_y + one.x.size, WEIGHT: read_x + read_y}
    for op, problem in problems.items():
        assert problem.needed_flop == 2 * one.g * one.n * one.k * one.c * len(found)
        assert problem.needed_bytes == 4 * (activations[op] + one.w.size)


def test_dilation_shortens_the_output():
    assert conv("1 1 1 1 1 3 8 1 2 0 0").output == (4,)


@pytest.mark.parametrize(
    ("layout", "orders"),
    [
        ("NHWGC", "NHWGC GKYXC NPQGK"),
        ("GNHWC", "GNHWC GKYXC GNPQK"),
        ("NGCHW", "NGCHW GKCYX NGKPQ"),
        ("NGCHW/GKYXC", "NGCHW GKYXC NGKPQ"),
        ("GNCHW", "GNCHW GKCYX GNKPQ"),
    ],
)
def test_strides_are_those_that_the_layout_spells(layout, orders):
    problem = conv("2 2 3 5 7 4 6 11 14 1 1 1 1 0 0 0 0", layout=layout)
    sizes = dict(zip("GNKCYXHWPQ", (2, 3, 5, 7, 4, 6, 11, 14, 8, 9), strict=True))
    tensors = {"GNCHW": problem.x, "GKCYX": problem.w, "GNKPQ": problem.y}
    for order, (logical, tensor) in zip(orders.split(), tensors.items(), strict=True):
        stored = np.empty([sizes[letter] for letter in order], np.int8)
        array = stored.transpose([order.index(letter) for letter in logical])
        assert (tensor.shape, tensor.strides) == (array.shape, array.strides)


@pytest.mark.parametrize(
    ("op", "dtype", "fields", "message"),
    [
        (DATA, "int8", {}, "dtype is int8"),
        (FWD, "int8", {"fusion": "clamp"}, "needs a floating-point dtype"),
        (FWD, "fp16", {"fusion": "clamp", "floor": 7, "ceiling": 6}, "above the ceiling"),
        (FWD, "fp16", {"ceiling": 6}, "need the fusion"),
    ],
)
def test_a_type_or_an_epilogue_that_makes_no_sense_says_why(op, dtype, fields, message):
    with pytest.raises(ValidationError, match=message):
        conv("1 1 1 1 1 3 8 1 1 0 0", dtype, op, **fields)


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
