"""A call that is prepared once must stay right for every later call with its signature."""

from functools import partial
from itertools import product

import pytest

from tests.profiler.torch.support import assert_agrees, randoms, torch
from tests.profiler.torch.test_layouts import by_reference  # noqa: F401

import ckprof.torch  # isort: skip
from torch.fx.experimental.proxy_tensor import make_fx

from ckprof.profiler.torch.operators import kernels
from ckprof.profiler.torch.operators.convolution import Convolution
from ckprof.profiler.torch.operators.matmul import linear

F = torch.nn.functional


def test_a_tensor_that_was_first_given_twice_is_told_apart_later():
    a, b = randoms((4, 4), (4, 4))
    for pair in ((a, a), (a, b), (b, a)):
        torch.testing.assert_close(ckprof.torch.matmul(*pair), pair[0] @ pair[1])
    assert len(kernels.prepared_calls) == 1


def test_an_option_that_is_a_tensor_is_read_at_each_call():
    [x] = randoms((3, 8), dtype=torch.float32)
    for eps in torch.tensor([1e-5, 4.0]):
        found = ckprof.torch.layer_norm(x, [8], eps=eps)
        torch.testing.assert_close(found, F.layer_norm(x, [8], eps=eps.item()))


@pytest.mark.parametrize(
    ("make", "theirs", "shapes"),
    [
        (linear, F.linear, [(2, 3, 8), (5, 8), (5,)]),
        (linear, F.linear, [(3, 8), (1, 8)]),
        (Convolution, F.conv2d, [(2, 3, 4, 4), (5, 3, 2, 2), (5,)]),
    ],
)
def test_any_directions_may_be_left_to_pytorch(make, theirs, shapes, launched):
    def ours(served, *tensors):
        call = make(*tensors)
        return call.eager(served, "unchecked")(*call.tensors).relu_().mT

    for served, transposed in product(product([False, True], repeat=3), [False, True]):
        x, w, *bias = randoms(*shapes)
        tensors = [x, w.mT.contiguous().mT if transposed else w, *bias]
        launched.clear()
        assert_agrees(partial(ours, served), lambda *given: theirs(*given).relu().mT, tensors)
        assert len(launched) == sum(served)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("offset", [0, 1])
def test_running_statistics_are_updated_where_they_lie(dtype, offset):
    [x], flat = randoms((6, 8)), torch.ones(17, dtype=dtype)
    ours, theirs = flat[offset : offset + 16].view(2, 8), torch.ones(2, 8, dtype=torch.float64)
    for _ in range(2):
        ckprof.torch.batch_norm(x, *ours, training=True, momentum=0.25)
        F.batch_norm(x.double(), *theirs, training=True, momentum=0.25)
    torch.testing.assert_close(ours, theirs.to(dtype))


def test_a_setting_that_changes_before_the_backward_pass_is_followed(monkeypatch):
    seen, built = [], kernels._built
    monkeypatch.setattr(kernels, "_built", lambda it, *rest: seen.append(it) or built(it, *rest))
    [q] = (each.requires_grad_() for each in randoms((1, 1, 4, 8)))
    try:
        for is_deterministic in (False, True):
            o = ckprof.torch.attention(q, q, q)
            torch.use_deterministic_algorithms(is_deterministic)
            o.sum().backward()
            assert seen[-1].deterministic == is_deterministic
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes"),
    [
        (ckprof.torch.matmul, torch.matmul, [(8, 8), (8, 8)]),
        (ckprof.torch.convolution, F.conv1d, [(2, 4, 4), (4, 4, 4)]),
        (ckprof.torch.attention, F.scaled_dot_product_attention, [(1, 2, 8, 8)] * 3),
    ],
)
def test_a_hook_may_bring_saved_tensors_back_in_another_layout(ours, theirs, shapes):
    def hooked(*tensors):
        hooks = torch.detach, lambda it: it.mT.contiguous().mT
        with torch.autograd.graph.saved_tensors_hooks(*hooks):
            return ours(*tensors)

    for each in (ours, hooked):
        assert_agrees(each, theirs, randoms(*shapes), 4)


def test_a_tracer_sees_a_call_that_was_prepared_before():
    a, b = randoms((4, 8), (8, 4))
    ckprof.torch.matmul(a, b)
    graph = make_fx(lambda a, b: ckprof.torch.matmul(a, b))(a, b)
    torch.testing.assert_close(graph(-a, b), -a @ b)


@pytest.mark.parametrize(
    ("name", "shapes", "more"),
    [
        ("matmul", [(2, 3, 8), (8, 4), (4,)], ()),
        ("softmax", [(2, 3, 8)], (1,)),
        ("layer_norm", [(2, 3, 8)], ([8],)),
        ("attention", [(1, 2, 3, 8)] * 3 + [(3, 3)], ()),
    ],
)
def test_second_derivatives_and_batches_of_gradients(name, shapes, more):
    theirs = {
        "matmul": lambda a, b, bias: a @ b + bias,
        "attention": lambda q, k, v, mask: (q @ k.mT / 8**0.5 + mask).softmax(-1) @ v,
    }.get(name) or getattr(F, name)
    results = []
    for function in (getattr(ckprof.torch, name), theirs):
        leaves = [each.requires_grad_() for each in randoms(*shapes, dtype=torch.float32)]
        y = function(*leaves, *more)
        [seeds] = randoms((2, *y.shape), dtype=torch.float32)
        batched = torch.autograd.grad(y, leaves, seeds, retain_graph=True, is_grads_batched=True)
        first = torch.autograd.grad(y.pow(3).sum(), leaves, create_graph=True)
        second = torch.autograd.grad(sum(each.square().sum() for each in first), leaves)
        results.append([*batched, *second])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
