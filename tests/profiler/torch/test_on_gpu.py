"""The operators on a GPU: streams, graphs, the compiler, and a swap that is timed."""

from functools import partial

import pytest

from tests.profiler.torch.support import (
    assert_agrees,
    assert_same_step,
    block_and_input,
    randoms,
    step,
    torch,
)

import ckprof.torch  # isort: skip

pytestmark = pytest.mark.gpu
F = torch.nn.functional


@pytest.fixture(scope="module")
def swapped():
    model, x = block_and_input("cuda")
    with ckprof.torch.swap(model, x, top=1, min_gain_us=None) as swap:
        assert all(each.swapped for each in swap.decisions), str(swap)
        yield model, x


def test_a_convolution_with_a_workspace_on_a_side_stream():
    tensors = randoms((8, 64, 14, 14), (128, 16, 3, 3), (128,), device="cuda")
    ours, theirs = (partial(it, padding=1, groups=4) for it in (ckprof.torch.convolution, F.conv2d))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_agrees(ours, theirs, tensors)


def test_each_step_is_raced_beside_pytorch(swapped):
    swap = ckprof.torch.swap(*block_and_input("cuda"), top=0, wall_clock=False)
    assert len(swap.decisions) == 10
    for each in swap.decisions:
        assert each.time_us and each.torch_us, each.reason
        assert each.swapped == (each.time_us < each.torch_us) or each.reason == "it is a tie"


def test_a_captured_step_follows_its_input(swapped):
    model, x = swapped
    static, graph = torch.ones_like(x), torch.cuda.CUDAGraph()

    def train(model, x):
        output = model(x)
        return output, *torch.autograd.grad(output, list(model.parameters()), output.detach())

    train(model, static)
    with torch.cuda.graph(graph):
        found = train(model, static)
    static.copy_(x)
    graph.replay()
    assert_same_step(found, train(*block_and_input("cuda")))


def test_inductor_compiles_a_swapped_model(swapped):
    model, x = swapped
    compiled = torch.compile(model, fullgraph=True)
    assert_same_step(step(compiled, x), step(*block_and_input("cuda")))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_model_on_the_second_gpu_while_the_first_is_current():
    model, x = block_and_input("cuda:1")
    with torch.cuda.device(0), ckprof.torch.swap(model, x, top=1, min_gain_us=None) as swap:
        assert_same_step(step(model, x), step(*block_and_input("cuda:1")))
        assert (swap.hits.total(), swap.misses) == (5, {})
        assert torch.cuda.current_device() == 0
