"""Tensors of any strides become the right problem. NumPy's reference stands in for the kernel."""

import random
from functools import partial
from itertools import permutations
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.profiler.torch.support import assert_agrees, randoms, torch

import ckprof.torch  # isort: skip
from ckprof.profiler.torch.models.forwards import install
from ckprof.profiler.torch.models.routing import Route, Router
from ckprof.profiler.torch.models.steps import ModelStep
from ckprof.profiler.torch.models.tracing import trace
from ckprof.profiler.torch.operators import kernels


@pytest.fixture(autouse=True)
def by_reference(monkeypatch):
    def plan_for(problem, *_):
        def plan(**arrays):
            for name, answer in problem.reference(arrays).items():
                arrays[name][...] = answer

        return plan

    monkeypatch.setattr(kernels, "_built", lambda *_: SimpleNamespace(candidate=Mock()))
    monkeypatch.setattr(kernels, "Plan", plan_for)
    kernels.forget_kernels()
    yield
    kernels.forget_kernels()


def scattered(draw, shape):
    """With its axes in any order, and some of them padded, stepped or broadcast."""
    order = draw.sample(range(len(shape)), len(shape))
    strides, reach = [0] * len(shape), 1
    for axis in order:
        strides[axis] = draw.choice([reach] * 5 + [0, reach + 3, 2 * reach])
        reach = max(reach, strides[axis] * shape[axis])
    [flat] = randoms((reach + 8,))
    return flat.as_strided(shape, strides, draw.choice([0, 0, 1, 8]))


def test_matmul():
    draw = random.Random(0)
    for _ in range(100):
        m, n, k = (draw.choice([0, 1, 1, 2, 5, 5, 8, 8]) for _ in range(3))
        batches = [draw.choice([(), (), (1,), (3,), (2, 1)]) for _ in range(2)]
        shapes = [(*batches[0], m, k), (*batches[1], k, n), (n,)][: draw.choice([2, 3])]
        tensors = [scattered(draw, shape) for shape in shapes]
        # A broadcast operand's gradient is a sum of rounded products, which may cancel.
        assert_agrees(ckprof.torch.matmul, lambda a, b, bias=0: a @ b + bias, tensors, 16)


def test_convolution():
    draw = random.Random(0)
    for _ in range(60):
        axes, groups, c, k, n = (draw.randint(1, 3) for _ in range(5))
        pick = partial(draw.choices, k=axes)
        options = {"stride": pick([1, 2, 3]), "padding": pick([0, 1]), "dilation": pick([1, 2])}
        transposed = draw.random() < 0.4
        x = scattered(draw, (n, groups * (k if transposed else c), *pick([5, 6, 7])))
        w = scattered(draw, (groups * k, c, *pick([1, 2, 3])))
        bias = [scattered(draw, (groups * (c if transposed else k),))] * draw.randint(0, 1)
        if transposed:
            limits = map(max, options["stride"], options["dilation"])
            options["output_padding"] = [draw.randrange(limit) for limit in limits]
        theirs = getattr(torch, f"conv{'_transpose' * transposed}{axes}d")
        ours = partial(ckprof.torch.convolution, transposed=transposed)
        ways = (partial(it, **options, groups=groups) for it in (ours, theirs))
        assert_agrees(*ways, [x, w, *bias], 1)


@pytest.mark.parametrize("shape", [(2, 4, 3, 5), (1, 4, 3, 5)])
def test_a_convolutions_result_has_pytorchs_layout(shape):
    """The caller may go on to view it."""
    [w] = randoms((6, 4, 1, 2), dtype=torch.float32)
    for order in permutations(range(4)):
        x = torch.empty_permuted(shape, order).normal_()
        assert ckprof.torch.convolution(x, w).stride() == torch.conv2d(x, w).stride(), order


def test_a_negated_view_keeps_its_sign_when_it_is_widened():
    x, w, bias = randoms((2, 4, 3, 5), (4, 2, 2, 2), (2,))
    ours = partial(ckprof.torch.convolution, transposed=True)
    assert torch.equal(ours(torch._neg_view(x), w, bias), ours(-x, w, bias))


def test_the_calls_inside_multi_head_attention_are_served_when_compiled(monkeypatch):
    torch.manual_seed(0)
    layer = torch.nn.MultiheadAttention(16, 2, batch_first=True)
    [x] = randoms((2, 5, 16), dtype=torch.float32)
    expected, _ = layer(x, x, x, need_weights=False)
    seen = trace(ModelStep(layer, {"query": x, "key": x, "value": x, "need_weights": False}))
    routes = [Route(it.outline, frozenset(step.direction for step in it.steps)) for it in seen]
    install(layer, Router(routes))
    monkeypatch.setattr(kernels, "Plan", plans := Mock(wraps=kernels.Plan))
    found, _ = torch.compile(layer, backend="eager", fullgraph=True)(x, x, x, need_weights=False)
    torch.testing.assert_close(found, expected)
    assert [call.args[0].op for call in plans.call_args_list] == ["gemm", "fmha_fwd", "gemm"]
