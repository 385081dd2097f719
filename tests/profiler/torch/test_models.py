"""Capturing a model's workload, and swapping kernels in, on the emulator."""

import copy
import pickle

import numpy as np
import pytest

from tests.profiler.cli.test_docs import example
from tests.profiler.torch.support import assert_same_step, block_and_input, randoms, step, torch

import ckprof.torch  # isort: skip
from ckprof.profiler.io.formats.lists import read_list, read_source
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.torch.models import deciding, racing
from ckprof.profiler.torch.operators import kernels

CONVOLUTIONS = ["grouped_conv_fwd", "grouped_conv_bwd_data", "grouped_conv_bwd_weight"]


@pytest.fixture(scope="module")
def swapped():
    model, x = block_and_input()
    swap = ckprof.torch.swap(model, x, top=1, min_gain_us=None)
    assert all(each.swapped for each in swap.decisions), str(swap)
    return model, x


def test_the_workload_has_each_direction_with_its_layers_and_count(tmp_path):
    text = ckprof.torch.capture(*block_and_input(), path := tmp_path / "block.yaml")
    requests = read_source(str(path)).requests
    assert [(each.problem.op, each.label, each.count) for each in requests] == [
        ("grouped_conv_fwd", "first and 1 more", 2),
        ("grouped_conv_bwd_weight", "first and 1 more", 2),
        ("norm_fwd", "norm", 1),
        ("norm_bwd", "norm", 1),
        ("grouped_conv_bwd_data", "second", 1),
        ("fmha_fwd", "Block", 1),
        ("fmha_bwd", "Block", 1),
        *[("gemm", "head", 1)] * 3,
    ]
    expected = ckprof.parse(
        """grouped_conv_fwd --g 4 --n 2 --k 8 --c 8 --filter 3 --input 6x5 --left-pads 1
        gemm --dtype fp16 --m 60 --n 16 --k 32 --layout mk_nk --fusion add --stride-d0 0
        gemm --dtype fp16 --m 60 --n 32 --k 16 --layout mk_kn
        gemm --dtype fp16 --m 16 --n 32 --k 60 --layout km_kn"""
    )
    first, *_, forward, data, weight = ckprof.parse(text)
    assert [first, forward, data, weight] == expected


def test_the_workload_holds_all_the_work_that_pytorch_counts():
    from torch.utils.flop_counter import FlopCounterMode

    model = torch.nn.Sequential(
        torch.nn.Conv1d(4, 6, 3, stride=2),
        torch.nn.ConvTranspose1d(6, 5, 4, stride=3),
        torch.nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True),
    )
    [x] = randoms((3, 4, 11), dtype=torch.float32)
    requests = read_list(ckprof.torch.capture(model, x), "the text").requests
    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    # PyTorch does not count its attention on the CPU.
    attention = [each.problem for each in requests if each.problem.op.startswith("fmha")]
    assert [(each.b, each.h, each.s, each.d) for each in attention] == [(3, 2, 5, 8)] * 2
    counted = [it for it in requests if it.problem.op.startswith(("gemm", "grouped_conv"))]
    assert sum(it.problem.flop * it.count for it in counted) == counter.get_total_flops()


def test_capture_follows_mode_and_autocast_and_leaves_no_trace():
    model, x = block_and_input()
    model.second = torch.nn.Sequential(model.second, torch.nn.Dropout())
    state, random = copy.deepcopy(model.float().state_dict()), torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16):
        problems = ckprof.parse(ckprof.torch.capture(model, {"x": x.float()}))
    assert {each.dtype.name for each in problems} == {"bf16"}
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(random, torch.get_rng_state())
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    inference = ckprof.parse(ckprof.torch.capture(model.eval(), (x.float(),)))
    assert [each.op for each in inference] == ["grouped_conv_fwd", "norm_fwd", "fmha_fwd", "gemm"]


def test_capture_takes_arguments_in_any_form_that_pytorch_does():
    class Named(torch.nn.Module):
        def forward(self, x):
            return torch.conv1d(stride=np.int64(2), input=x, weight=x, groups=np.int64(1))

    [problem] = ckprof.parse(ckprof.torch.capture(Named(), *randoms((1, 8, 3))))
    assert problem.strides == (2,)


def test_a_model_without_problems_gives_an_empty_workload():
    assert ckprof.torch.capture(torch.nn.ReLU(), *randoms((2, 3))) == ""


def test_capture_replaces_only_its_own_unedited_file(tmp_path):
    path, [x] = tmp_path / "model.yaml", randoms((2, 3), dtype=torch.float32)
    ckprof.torch.capture(torch.nn.Linear(3, 4), x, path)
    own = ckprof.torch.capture(model := torch.nn.Linear(3, 5), x, path)
    assert path.read_text() == own
    for content, captured, cause in (
        ("my notes", model, "was not written by capture"),
        (own.replace("n: 5", "n: 6"), model, "was edited"),
        (own, torch.nn.ReLU(), "no problems"),
    ):
        path.write_text(content)
        with pytest.raises(ckprof.InputError, match=cause):
            ckprof.torch.capture(captured, x, path)
        assert path.read_text() == content
        assert ckprof.torch.capture(captured, x, path, force=True) == path.read_text()


def test_what_cannot_be_served_is_named(caplog):
    class Odd(torch.nn.Module):
        def forward(self, x):
            torch.einsum("bhij,bhjk->bhik", x, x)
            torch.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
            return x.double() @ x.double(), x @ x

    [x] = randoms((1, 2, 8, 8))
    text = ckprof.torch.capture(Odd(), x)
    assert [each.op for each in ckprof.parse(text)] == ["gemm"]
    report = str(ckprof.torch.swap(Odd(), x))
    for cause in ("einsum", "dropout", "float64"):
        assert cause in text and cause in caplog.text and cause in report
    assert "the emulator measures no times" in report
    assert report.endswith("0 of 4 swapped")


def test_a_swapped_model_has_pytorchs_gradients(swapped, launched):
    assert_same_step(step(*swapped), step(*block_and_input()))
    assert len(launched) == 12


def test_forward_mode_derivatives_go_to_pytorch(swapped, launched):
    model, x = swapped
    found, expected = (
        torch.func.jvp(it.first, (x,), (x,))[1] for it in (model, block_and_input()[0])
    )
    with torch.autograd.forward_ad.dual_level():
        dual = model.first(torch.autograd.forward_ad.make_dual(x, x))
        assert torch.equal(torch.autograd.forward_ad.unpack_dual(dual).tangent, expected)
    assert torch.equal(found, expected)
    assert not launched


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_is_swapped_and_has_its_own_weights(swapped, launched, clone):
    model, x = swapped
    twin = clone(model)
    torch.nn.init.zeros_(twin.first.weight)
    assert not twin.first(x).any()
    assert launched == ["grouped_conv_fwd"]
    ckprof.torch.unswap(twin)
    twin(x)
    assert launched == ["grouped_conv_fwd"]
    assert not any("forward" in vars(each) for each in twin.modules())
    assert "forward" in vars(model.first)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_swapped_model_compiles_into_one_graph(swapped, launched, dynamic):
    model, x = swapped
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    assert_same_step(step(compiled, x), step(*block_and_input()))
    assert len(launched) == 12


def test_undo_restores_the_model(swapped, launched):
    model, x = block_and_input()
    with ckprof.torch.swap(model, x, layers=["sec*"], top=0, min_gain_us=None) as swap:
        launched.clear()
        assert {each.layer for each in swap.decisions} == {"second"}
        step(model, x)
        assert launched == CONVOLUTIONS
        with pytest.raises(ckprof.InputError, match="second is swapped already"):
            ckprof.torch.swap(model, x)
    swap.undo()
    step(model, x)
    assert launched == CONVOLUTIONS
    assert "forward" not in vars(model.second)


def test_nothing_unchecked_is_swapped_in():
    model, x = block_and_input()
    swap = ckprof.torch.swap(model, x[:1], top=0, min_gain_us=None)
    assert {each.reason for each in swap.decisions} == {"the store has no winner"}


@pytest.mark.parametrize(
    ("ours_us", "reasons"),
    [
        ((50, 120, 95), [None, "ours is slower", "ours gains less than 10 us"]),
        ((100.5, 89, 150), ["it is a tie", None, "ours is slower"]),
    ],
)
def test_each_direction_is_decided_by_its_race(
    swapped, launched, monkeypatch, request, ours_us, reasons
):
    """Against 100 us, by a clock that is made up. The second swap finds the races stored."""
    clock = [[Timing(it, 0.01, 8, True) for it in (each, 100)] for each in ours_us]
    monkeypatch.setattr(racing, "_measured", lambda step, device: clock.pop(0))
    monkeypatch.setattr(deciding, "_device_for", lambda step, _: kernels.device_named("emu"))
    monkeypatch.setattr(torch, "__version__", f"{torch.__version__}.{id(request)}")
    model, x = block_and_input()
    options = {"layers": "second", "top": 0, "min_gain_us": 10, "wall_clock": False}
    with ckprof.torch.swap(model, x, **options) as swap:
        assert [each.reason for each in swap.decisions] == reasons
        assert [each.time_us for each in swap.decisions] == list(ours_us)
        launched.clear()
        assert_same_step(step(model, x), step(*block_and_input()))
    assert launched == [CONVOLUTIONS[reasons.index(None)]]
    assert ckprof.torch.swap(model, x, **options).decisions == swap.decisions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": ["tail"]}, "no layer named"),
        ({"top": -1}, "top"),
        ({"min_gain_us": "5"}, "gain"),
        ({"budget_s": -1}, "budget_s"),
        ({"step": 3}, "step must be a function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.torch.swap(*block_and_input(), **options)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("guide/pytorch.md", "python"), {})
    assert len(read_source("model.yaml").requests) == 2
