"""The operators compute what PyTorch defines, also where rounding too early would show."""

from functools import partial
from math import inf

import pytest

from tests.profiler.torch.support import assert_agrees, randoms, torch, unchecked, with_gradients

import ckprof.torch  # isort: skip
from ckprof.profiler.torch.operators.convolution_problems import Geometry, forward_problem
from ckprof.profiler.torch.operators.metadata import TensorMeta

F = torch.nn.functional
FP16, BF16, FP32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def by_math(*tensors, **options):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(*tensors, **options)


@pytest.mark.parametrize(
    ("dtype", "mask_type", "mask", "right"),
    [
        (BF16, FP32, [1000, 1001], 0.731),
        (FP16, FP32, [-1e9, -1e9], 0.5),
        (FP16, FP32, [0, 7e4], 1),
        (BF16, FP32, [torch.finfo(FP32).min] * 2, 0.5),
        (BF16, BF16, [torch.finfo(BF16).min] * 2, 0.5),
        (FP32, FP32, [torch.finfo(FP32).min] * 2, 0.5),
        (FP32, FP32, [torch.finfo(FP32).min, torch.finfo(FP32).max], 1),
        (FP32, FP32, [-inf, torch.finfo(FP32).min], 1),
        (BF16, FP16, [1000, 1001], 0.731),
    ],
)
def test_a_mask_keeps_its_value(device, dtype, mask_type, mask, right):
    q, k, v = (torch.zeros(1, 1, rows, 32, dtype=dtype, device=device) for rows in (1, 2, 2))
    v[:, :, 1] = 1
    mask = torch.tensor([mask], dtype=mask_type, device=device)
    expected = by_math(q.double(), k.double(), v.double(), mask.double())
    assert expected[0, 0, 0, 0].item() == pytest.approx(right, abs=1e-3)
    torch.testing.assert_close(unchecked.attention(q, k, v, mask), expected.to(dtype))


@pytest.mark.parametrize("dtype", [BF16, FP32])
def test_a_left_padded_batch_has_the_gradients_of_the_definition(device, dtype):
    """As Hugging Face masks it: the rows of the padding hold nothing but the lowest number."""
    q, k, v = randoms(*[(2, 2, 21, 32)] * 3, dtype=dtype, device=device)
    mask = torch.full((2, 1, 21, 21), torch.finfo(FP32).min, device=device).triu(1)
    mask[1, :, :, :6] = torch.finfo(FP32).min
    roundings = 3 if dtype == BF16 else 16  # In fp32, every addition rounds as the result does.
    found = assert_agrees(unchecked.attention, by_math, [q, k, v, mask], roundings)
    assert found[-1].dtype == FP32


def test_autocast_leaves_the_mask_in_fp32(device):
    q, k, v, mask = randoms(*[(1, 1, 5, 32)] * 3, (5, 5), dtype=FP32, device=device)

    def mixed(*tensors):
        with torch.autocast(device, BF16):
            return unchecked.attention(*tensors)

    exact = [each.to(BF16).float() for each in (q, k, v)]
    assert assert_agrees(mixed, by_math, [*exact, mask + 1000], roundings=3)[0].dtype == BF16


def test_a_swapped_model_keeps_its_error_with_alibi_at_late_positions(device):
    class Alibi(torch.nn.Module):
        def forward(self, q, k, v, bias):
            return F.scaled_dot_product_attention(q, k, v, bias)

    q, k, v = randoms(*[(1, 2, 24, 32)] * 3, dtype=BF16, device=device)
    slopes = torch.tensor([0.5, 0.25], device=device).view(1, 2, 1, 1)
    bias = (slopes * torch.arange(1000, 1024, device=device)).expand(1, 2, 24, 24).contiguous()
    expected = by_math(q.double(), k.double(), v.double(), bias.double())
    # On a GPU, PyTorch's fused kernels do not all take a mask of another type than q's.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        swap = ckprof.torch.swap(model := Alibi().eval(), (q, k, v, bias), top=1, min_gain_us=None)
    assert [each.swapped for each in swap.decisions] == [True], str(swap)
    with torch.no_grad():
        assert (model(q, k, v, bias) - expected).norm() <= 2**-7 * expected.norm()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_a_convolution_adds_its_bias_before_it_rounds(device, layout, transposed):
    """The sum of 72000 is past the range of fp16. With a stride, some outputs are the bias."""
    x, w, bias = (
        torch.full(shape, value, dtype=FP16, device=device)
        for shape, value in (((2, 8, 3, 3), 100), ((8, 8, 1, 1), 90), ((8,), -30000))
    )
    x, theirs = x.contiguous(memory_format=layout), F.conv_transpose2d if transposed else F.conv2d
    expected = theirs(x.double(), w.double(), bias.double(), stride=2)
    assert expected.max() == 42000
    found = unchecked.convolution(x, w, bias, stride=2, transposed=transposed)
    assert torch.equal(found, expected.half())
    assert found.is_contiguous(memory_format=layout)


def test_a_product_adds_its_bias_before_it_rounds(device):
    a, b, bias = (
        torch.full(shape, value, dtype=FP16, device=device)
        for shape, value in (((8, 8), 100), ((8, 8), 90), ((8,), -30000))
    )
    assert (unchecked.matmul(a, b, bias) == 42000).all()


def test_a_bias_does_not_clamp_what_is_not_finite(device):
    x, w, bias = randoms((2, 8, 3, 3), (8, 8, 1, 1), (8,), device=device)
    bias[:3] = torch.tensor([inf, -inf, torch.nan])
    expected = F.conv2d(x.double(), w.double(), bias.double()).half()
    torch.testing.assert_close(unchecked.convolution(x, w, bias), expected, equal_nan=True)


def test_output_padding_may_reach_the_stride_under_dilation(device):
    tensors = randoms((2, 8, 4, 3), (8, 8, 2, 3), (8,), device=device)
    options = {"stride": (1, 2), "dilation": (3, 4), "padding": (0, 1), "output_padding": (2, 3)}
    ours = partial(unchecked.convolution, **options, transposed=True)
    assert_agrees(ours, partial(F.conv_transpose2d, **options), tensors)


def test_tensors_whose_values_are_not_in_their_memory(device):
    a, b, bias = randoms((8, 8), (8, 8), (8,), device=device)
    negated = torch._neg_view(a)
    assert negated.is_neg()
    expected = (bias.double() - a.double() @ b.double()).half()
    torch.testing.assert_close(unchecked.matmul(negated, b, bias), expected)
    zeros = torch._efficientzerotensor(8, 8, dtype=FP16, device=device)
    assert torch.equal(unchecked.matmul(zeros, b, bias), bias.expand(8, 8))


def test_an_empty_batch_takes_a_mask_of_its_own():
    tensors = randoms(*[(0, 2, 5, 32)] * 3, (0, 1, 5, 5))
    found = with_gradients(unchecked.attention, tensors)
    assert [each.shape for each in found[1:]] == [each.shape for each in tensors]


def test_a_forward_mode_derivative_is_refused_and_not_zero():
    a, b = randoms((8, 8), (8, 8))
    with pytest.raises(ckprof.UnsupportedError, match="forward-mode"):
        torch.func.jvp(unchecked.matmul, (a, b), (a, b))


def test_without_cudnn_a_convolution_follows_the_tf32_setting_of_products(monkeypatch):
    """By default PyTorch lets cuDNN multiply fp32 as tf32, but not cuBLAS."""
    meta = TensorMeta((8, 8, 1), (8, 1, 1), FP32, torch.device("cuda", 0))
    geometry = Geometry((1,), (0,), (1,), False, (0,), 1)
    monkeypatch.setattr(torch.version, "hip", None)
    # The tests of peers change these in this process.
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.matmul.allow_tf32 = False
    for enabled, expected in ((True, "tf32"), (False, "fp32")):
        monkeypatch.setattr(torch.backends.cudnn, "enabled", enabled)
        assert forward_problem([meta, meta], geometry).dtype.name == expected
