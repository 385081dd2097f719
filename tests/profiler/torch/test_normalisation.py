"""The norms and softmax of `ckprof.torch`, against `torch.nn.functional` in fp64."""

from functools import partial

import pytest

import ckprof
from tests.judging import sample
from tests.profiler.torch.support import assert_agrees, randoms, torch

from ckprof.profiler.torch.operators import settings  # isort: skip

functional = torch.nn.functional
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def ours(name):
    return partial(getattr(ckprof.torch, name), check=False)


CALLS = [
    ("layer_norm", [(3, 5, 4, 6), (4, 6), (4, 6)], lambda f, x, *p: f(x, (4, 6), *p, eps=0.01)),
    ("layer_norm", [(24, 5), (24,)], lambda f, x, bias: f(x.mT, [24], None, bias)),
    ("rms_norm", [(5, 24), (24,)], lambda f, x, weight: f(x, [24], weight)),
    ("group_norm", [(2, 5, 3, 8), (8,), (8,)], lambda f, x, *p: f(x.permute(0, 3, 1, 2), 2, *p)),
    ("group_norm", [(2, 4, 2, 3, 2, 2)], lambda f, x: f(x, 2)),
    ("batch_norm", [(7, 3), (3,), (3,)], lambda f, x, *p: f(x, None, None, *p, training=True)),
    ("softmax", [(3, 9, 8)], lambda f, x: f(x, -2)),
    ("softmax", [()], lambda f, x: f(x, 0)),
]


@on_both
@pytest.mark.parametrize(("name", "shapes", "call"), sample(CALLS, 3))
def test_values_and_gradients(name, shapes, call, device):
    pair = partial(call, ours(name)), partial(call, getattr(functional, name))
    assert_agrees(*pair, randoms(*shapes, device=device))


@on_both
def test_a_batch_norm_trains_as_the_module_does_and_then_infers(device):
    theirs = torch.nn.BatchNorm2d(8, momentum=0.3).to(device, torch.float64)
    mean, var = torch.zeros(8, device=device), torch.ones(8, device=device)
    [x] = randoms((3, 8, 5, 4), device=device)
    x = (x + 300).to(memory_format=torch.channels_last)
    for training in (True, False):
        call = partial(ours("batch_norm"), training=training, momentum=0.3)
        y, _ = assert_agrees(lambda x, call=call: call(x, mean, var), theirs.train(training), [x])
        assert y.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(mean, theirs.running_mean.float())
        torch.testing.assert_close(var, theirs.running_var.float(), rtol=1e-4, atol=0)


@on_both
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_running_statistics_in_16_bits_take_one_update_for_each_call(device, layout):
    [x] = randoms((64, 8, 56, 56) if device == "cuda" else (4, 8, 5, 4), device=device)
    running, expected = (torch.full((2, 8), 4, dtype=it, device=device) for it in (x.dtype, float))
    for _ in range(2):
        ours("batch_norm")(x.to(memory_format=layout), *running, training=True, momentum=0.5)
        functional.batch_norm(x.double(), *expected, training=True, momentum=0.5)
    torch.testing.assert_close(running, expected.half())


@on_both
def test_types_follow_pytorchs_under_autocast(device):
    x, weight = randoms((4, 8), (8,), device=device)
    with torch.autocast(device, torch.float16):
        for name, arguments in (("layer_norm", ([8], weight.float())), ("softmax", (1,))):
            assert ours(name)(x, *arguments).dtype == getattr(functional, name)(x, *arguments).dtype


def test_autocast_widens_layer_norm_on_gpus_alone():
    """PyTorch's manual lists it for CUDA, and not for the CPU."""
    assert {kind for name, kind in settings._IN_FP32 if name == "layer_norm"} == {"cuda"}


@pytest.mark.parametrize("shape", [(0, 8, 3), (2, 8, 0)])
def test_empty_tensors(shape):
    x, weight = (each.requires_grad_() for each in randoms(shape, (8,)))
    assert ours("softmax")(x, 1).shape == shape
    ours("layer_norm")(x.mT, [8], weight).sum().backward()
    assert (x.grad.shape, weight.grad.tolist()) == (shape, [0] * 8)


def test_the_operators_compile_without_a_graph_break():
    x, weight = randoms((7, 8), (8,))

    def function(x, weight, mean, var):
        y = ckprof.torch.batch_norm(x, mean, var, weight, training=True, check=False)
        return ckprof.torch.softmax(y, 1, check=False)

    results = []
    for each in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        leaf, running = x.clone().requires_grad_(), (torch.zeros(8), torch.ones(8))
        (y := each(leaf, weight, *running)).square().sum().backward()
        results.append((y, leaf.grad, *running))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_capture_records_them():
    nn = torch.nn
    layers = nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.LayerNorm(6), nn.RMSNorm(6), nn.Softmax(1)
    [x] = randoms((3, 4, 6), dtype=torch.float32)
    images = "--dtype fp32 --n 3 --c 4 --input 6 --layout NCHW"
    rows = "--dtype fp32 --n 12 --c 6"
    assert ckprof.parse(ckprof.torch.capture(nn.Sequential(*layers), x)) == ckprof.parse(
        f"""bnorm_fwd {images} --momentum 0.1
        bnorm_bwd {images} --gradients parameters
        groupnorm {images} --groups 2
        groupnorm_bwd {images} --groups 2
        layernorm_fwd {rows}
        layernorm_bwd {rows}
        rmsnorm_fwd {rows} --epsilon {2**-23}
        rmsnorm_bwd {rows}
        softmax --dtype fp32 --lengths 3,4,6 --axes 1
        softmax_bwd --dtype fp32 --lengths 3,4,6 --axes 1"""
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours("layer_norm")(x, [4]), "normalized_shape"),
        (lambda x: ours("layer_norm")(x, [6], x), "weight has shape"),
        (lambda x: ours("group_norm")(x, 4), "do not divide"),
        (lambda x: ours("batch_norm")(x, None, None), "running_mean"),
        (lambda x: ours("batch_norm")(x[:1], None, None, training=True), "more than one value"),
        (lambda x: ours("softmax")(x, 2), "dim is 2"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    with pytest.raises(ckprof.InputError, match=message):
        call(*randoms((4, 6)))
