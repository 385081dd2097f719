"""What `capture` records beyond our operators, and what it names instead."""

import pytest

from tests.profiler.torch.support import randoms, torch

import ckprof.torch  # isort: skip

F = torch.nn.functional


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def problems_of(function, *tensors):
    return ckprof.parse(ckprof.torch.capture(Calling(function), tensors))


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (lambda x: F.max_pool2d(x, 3, 2, 1), "--filter 3x3 --strides 2 --left-pads 1"),
        (torch.nn.MaxPool2d((2, 3), ceil_mode=True), "--filter 2x3 --strides 2x3 --ceil-mode true"),
        (torch.nn.AvgPool2d(2, 1), "--filter 2x2 --reduce-op average --count-pads true"),
        (
            torch.nn.AdaptiveAvgPool2d((1, 2)),
            "--filter 6x4 --strides 6x4 --reduce-op average --count-pads true",
        ),
    ],
)
def test_pooling(function, line):
    [x] = randoms((2, 5, 6, 8))
    [expected] = ckprof.parse(f"pool_fwd --dtype fp16 --layout NCHW --n 2 --c 5 --input 6x8 {line}")
    [found] = problems_of(function, x)
    assert found == expected
    assert found.output == function(x).shape[2:]
    last = x.to(memory_format=torch.channels_last).requires_grad_()
    trained = problems_of(function, last)
    assert [(it.op, it.layout) for it in trained] == [("pool_fwd", "NHWC"), ("pool_bwd", "NHWC")]


@pytest.mark.skipif(torch.__version__ < "2.13", reason="2.11 has no row scales on the CPU")
def test_products_of_8_bit_types():
    a, b = randoms((32, 64), (16, 64))
    assert problems_of(torch._int_mm, a.char(), b.char().t()) == ckprof.parse(
        "gemm --dtype int8 --c-dtype int32 --layout mk_nk --m 32 --n 16 --k 64"
    )
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).t()

    def scaled(*scales):
        return torch._scaled_mm(a, b, *scales, out_dtype=torch.bfloat16)

    [by_tensor] = problems_of(scaled, torch.ones(()), torch.ones(()))
    [by_line] = problems_of(scaled, torch.ones(32, 1), torch.ones(1, 16))
    line = (
        "scaled_gemm --dtype fp8 --b-dtype fp8 --c-dtype bf16 --layout mk_nk --m 32 --n 16 --k 64"
    )
    line += " --scale-dtype fp32 --coarse-sums true"
    assert [by_tensor] == ckprof.parse(f"{line} --a-scale tensor --b-scale tensor")
    assert [by_line] == ckprof.parse(f"{line} --a-scale row --b-scale column")


def test_grouped_products_with_their_gradients():
    x, w = (it.requires_grad_() for it in randoms((24, 32), (3, 16, 32), dtype=torch.bfloat16))
    ends = torch.tensor([8, 8, 24], dtype=torch.int32)
    assert problems_of(lambda x, w: torch._grouped_mm(x, w.mT, offs=ends), x, w) == ckprof.parse(
        """grouped_gemm --dtype bf16 --layout mk_nk --m 8,0,16 --n 16 --k 32
        grouped_gemm --dtype bf16 --layout mk_kn --m 8,0,16 --n 32 --k 16
        grouped_gemm --dtype bf16 --layout km_kn --m 16 --n 32 --k 8,0,16"""
    )


def test_mixtrals_experts():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 64, "num_local_experts": 4}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 1}
    model = transformers.MixtralModel(transformers.MixtralConfig(**sizes, **heads))
    text = ckprof.torch.capture(model.bfloat16().eval(), torch.arange(10)[None])
    experts = [it for it in ckprof.parse(text) if it.op == "grouped_gemm"]
    assert [(sum(it.m), it.n[0], it.k[0]) for it in experts] == [(20, 96, 32), (20, 32, 48)]


def test_an_exported_module_has_the_problems_of_its_source():
    model = torch.nn.Sequential(
        torch.nn.Conv2d(4, 6, 3),
        torch.nn.BatchNorm2d(6),
        torch.nn.MaxPool2d(2),
        torch.nn.LayerNorm(3),
        torch.nn.Linear(3, 5),
        torch.nn.Softmax(1),
    )
    inputs = tuple(randoms((2, 4, 8, 8), dtype=torch.float32))
    exported = torch.export.export(model, inputs).module()
    found, expected = (ckprof.parse(ckprof.torch.capture(it, inputs)) for it in (exported, model))
    assert found == expected


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_layer_has_its_backward_pass(reentrant):
    layer, [x] = torch.nn.Linear(8, 4), randoms((3, 8), dtype=torch.float32)
    checkpoint = torch.utils.checkpoint.checkpoint
    found = problems_of(lambda x: checkpoint(layer, x, use_reentrant=reentrant), x.requires_grad_())
    assert found == problems_of(layer, x)
    assert len(found) == 3


@torch.library.custom_op("ckprof_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


class Marked(torch.Tensor):
    pass


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: torch.nn.LSTM(5, 4), "lstm"),
        (lambda: torch.nn.AdaptiveAvgPool1d(2), "its windows are uneven"),
        (lambda: torch.nn.InstanceNorm1d(3), "instance_norm"),
        (lambda: torch.jit.script(torch.nn.Linear(5, 4)), "TorchScript"),
        (lambda: twice, "twice"),
        (lambda: lambda x: x.as_subclass(Marked) @ x.mT, "subclass"),
    ],
)
def test_what_it_cannot_record_is_named(make, named):
    text = ckprof.torch.capture(Calling(make()), *randoms((2, 3, 5), dtype=torch.float32))
    assert text.count("# skipped 1 call in") == 1
    assert named in text


def test_light_calls_are_not_named():
    light = Calling(
        lambda x: (x.relu().sum(1).view(-1) * 2).cummax(0)[0].to(torch.float64).clamp(1)
    )
    assert ckprof.torch.capture(light, *randoms((2, 3))) == ""
