"""`torch.compile(backend="ckprof")`, on the emulator and on a GPU."""

import shutil
from collections import Counter
from importlib.metadata import entry_points
from unittest.mock import Mock

import pytest

from tests.profiler.torch.support import assert_same_step, block_and_input, randoms, step, torch

import ckprof.torch  # isort: skip
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.torch.models import deciding, racing
from ckprof.profiler.torch.models.backend import backend
from ckprof.profiler.torch.models.graph_judge import Judge, Question
from ckprof.profiler.torch.operators import kernels
from ckprof.profiler.torch.operators.metadata import TensorMeta

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
FORCE = {"backend": backend, "options": {"force": True}, "fullgraph": True}


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


def test_it_is_registered():
    [entry] = entry_points(group="torch_dynamo_backends", name="ckprof")
    assert entry.load() is backend
    assert "ckprof" in torch.compiler.list_backends()


def test_both_graphs_get_our_kernels_for_any_batch(launched):
    (model, x), before = block_and_input(), ckprof.torch.launches()
    torch._dynamo.mark_dynamic(x, 0)
    compiled = torch.compile(model, **FORCE)
    assert_same_step(step(compiled, x), step(*block_and_input()))
    assert Counter(launched) == {
        "grouped_conv_fwd": 2,
        "grouped_conv_bwd_data": 1,
        "grouped_conv_bwd_weight": 2,
        "fmha_fwd": 1,
        "fmha_bwd": 1,
        "gemm": 3,
    }
    more = torch.cat([x, x.flip(2)]).contiguous(memory_format=torch.channels_last)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_step(step(compiled, more), step(block_and_input()[0], more))
    assert ckprof.torch.launches() - before == 20


def test_attention_inside_its_module_under_autocast(launched):
    torch.manual_seed(0)
    layer = torch.nn.MultiheadAttention(64, 2, batch_first=True)
    [x] = randoms((2, 5, 64), dtype=torch.float32)

    def attend(x):
        with torch.autocast("cpu", torch.float16):
            return layer(x, x, x, need_weights=False)[0]

    with torch.no_grad():
        found = torch.compile(attend, **FORCE)(x)
        assert_same_step([found], [attend(x)])
    assert found.dtype == torch.float16
    assert launched == ["gemm", "fmha_fwd", "gemm"]


def test_each_gradient_is_decided_by_its_race_which_the_store_remembers(launched, monkeypatch):
    raced = []

    def measured(step, _):
        raced.append(step.direction)
        return [Timing(it, 0.01, 8, True) for it in (50 if "weight" in raced[-1] else 150, 100)]

    monkeypatch.setattr(racing, "_measured", measured)
    monkeypatch.setattr(deciding, "_device_for", lambda *_: kernels.device_named("emu"))
    monkeypatch.setattr(racing, "kernel_settings", lambda _: ["this test"])
    model, x = block_and_input()
    layers = torch.nn.Sequential(model.first, model.second)
    for _ in range(2):
        torch.compiler.reset()
        compiled = torch.compile(layers, backend=backend, options={"top": 1})
        assert_same_step(step(compiled, x), step(layers, x))
    assert launched == ["grouped_conv_bwd_weight"] * 4
    assert sorted(raced) == ["backward data", "backward weight", "forward"]


def test_no_operand_is_copied(monkeypatch):
    """Left to itself, Inductor would store what it computes for our operators channels-first."""
    model, x = block_and_input()
    layers = torch.nn.Sequential(model.first, torch.nn.AvgPool2d(2))
    expected = step(layers, x)
    monkeypatch.setattr(TensorMeta, "copy_of", Mock(side_effect=AssertionError("copied")))
    with torch._inductor.config.patch(layout_optimization=False):
        assert_same_step(step(torch.compile(layers, **FORCE), x), expected)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_no_race_is_run_in_a_layout_that_inductor_would_change(monkeypatch, device):
    asked = []
    monkeypatch.setattr(Judge, "_decide", lambda _, it: asked.extend(it) or [False] * len(it))
    layer = torch.nn.Conv2d(8, 128, 3, bias=False).to(device, torch.float16)
    [x] = randoms((2, 8, 6, 5), device=device)
    assert_same_step(step(torch.compile(layer, backend=backend), x), step(layer, x))
    found = [(it.direction, it.problems[0].layout) for it in map(Question.step, asked)]
    assert found == [("backward weight", "NHWGC")]
    assert torch._inductor.config.layout_optimization


def test_what_we_cannot_serve_stays_with_inductor(launched):
    a, b = randoms((4, 8), (8, 4), dtype=torch.float64)
    assert torch.equal(torch.compile(torch.mm, **FORCE)(a, b), a @ b)
    assert not launched


@pytest.mark.gpu
def test_with_cuda_graphs():
    model, x = block_and_input("cuda")
    options = {"force": True, "triton.cudagraphs": True}
    for settings in ({"options": options}, {"mode": "reduce-overhead"}):
        torch.compiler.reset()
        compiled = torch.compile(model, backend=backend, **settings)
        for turn in range(4):
            before, given = ckprof.torch.launches(), x.roll(turn, 2)
            torch.compiler.cudagraph_mark_step_begin()
            assert_same_step(step(compiled, given), step(block_and_input("cuda")[0], given))
        assert ckprof.torch.launches() == before
