"""The operators on the emulator, against PyTorch's results and gradients."""

from functools import partial

import pytest

from tests.profiler.torch.support import assert_agrees, randoms, torch, unchecked, with_gradients

import ckprof  # isort: skip

F = torch.nn.functional
ours = unchecked


def last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize(
    ("theirs", "shapes", "arrange", "options"),
    [
        (
            F.conv2d,
            [(2, 16, 9, 7), (24, 8, 3, 2), (24,)],
            last,
            {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2},
        ),
        (F.conv1d, [(3, 11), (5, 3, 3)], torch.clone, {"padding": "same"}),
        (F.conv3d, [(1, 8, 3, 4, 5), (8, 8, 1, 2, 3)], last, {"padding": "valid"}),
        (
            F.conv_transpose2d,
            [(2, 16, 4, 3), (16, 12, 3, 3)],
            last,
            {"stride": 2, "padding": 1, "output_padding": (1, 0), "groups": 2},
        ),
    ],
    ids=["2d", "1d without a batch", "3d", "transposed"],
)
def test_convolution(theirs, shapes, arrange, options):
    x, w, *bias = randoms(*shapes)
    transposed = theirs is F.conv_transpose2d
    mine = partial(ours.convolution, **options, transposed=transposed)
    y, dx, dw, *_ = assert_agrees(mine, partial(theirs, **options), [arrange(x), arrange(w), *bias])
    for each in (y, dx, dw):
        assert each.stride() == arrange(each.contiguous()).stride()


def test_a_sliced_misaligned_input_and_a_broadcast_gradient_are_copied():
    x, w = randoms((2, 17, 9, 7), (24, 8, 3, 2))
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
    shifted = torch.cat([w.new_zeros(1), w.movedim(1, -1).flatten()])[1:].view(24, 3, 2, 8)
    assert shifted.data_ptr() % 16
    assert_agrees(
        lambda x, w: ours.convolution(x, w, **options).mean((2, 3)),
        lambda x, w: F.conv2d(x, w, **options).mean((2, 3)),
        [last(x)[:, 1:], shifted.movedim(-1, 1)],
        roundings=3,
    )


@pytest.mark.parametrize(
    ("shapes", "arrange"),
    [
        ([(2, 5, 24), (16, 24), (16,)], lambda a, b, bias: (a, b.T, bias)),
        ([(2, 1, 16, 8), (3, 16, 24)], lambda a, b: (a.mT, b)),
        ([(2, 8, 32), (1, 24, 48)], lambda a, b: (a[..., :24], b[..., ::3])),
        ([(8,), (8, 1)], lambda a, b: (a, b[:, 0])),
    ],
    ids=["linear", "broadcast", "sliced", "vectors"],
)
def test_matmul(shapes, arrange):
    def theirs(a, b, bias=0):
        return a @ b + bias

    tensors = arrange(*randoms(*shapes))
    _, *gradients = assert_agrees(ours.matmul, theirs, tensors)
    if len(tensors) == 3:
        assert gradients[1].stride() == tensors[1].stride()


@pytest.mark.parametrize("mask", ["causal", "added", "boolean"])
def test_attention(mask):
    q, k, v, bias = randoms((2, 19, 4, 32), (2, 2, 23, 32), (2, 2, 23, 32), (2, 1, 19, 23))
    masks = {"causal": [], "added": [bias], "boolean": [bias[0, 0] > -1]}[mask]
    options = {"is_causal": mask == "causal", "scale": 0.25}
    theirs = partial(F.scaled_dot_product_attention, **options, enable_gqa=True)
    tensors = [q.transpose(1, 2), k, v, *masks]
    # Probabilities and their gradients are rounded too.
    o, *_ = assert_agrees(partial(ours.attention, **options), theirs, tensors, roundings=3)
    assert o.transpose(1, 2).is_contiguous()


def test_a_row_that_is_all_masked_gives_zeros_and_no_nan():
    q, k, v = randoms((2, 19, 4, 32), (2, 2, 23, 32), (2, 2, 23, 32))
    mask = (torch.arange(19) != 3)[:, None]
    attend = partial(ours.attention, attn_mask=mask, scale=0.25)
    found = with_gradients(attend, [q.transpose(1, 2), k, v])
    assert not found[0][:, :, 3].any()
    assert all(each.isfinite().all() for each in found)


def test_autocast_chooses_the_type_and_gradients_come_back_in_fp32():
    def mixed(a, b):
        with torch.autocast("cpu", torch.bfloat16):
            return ours.matmul(a, b)

    tensors = randoms((16, 16), (16, 16), dtype=torch.float32)
    found = assert_agrees(mixed, torch.matmul, tensors, roundings=3)
    assert [each.dtype for each in found] == [torch.bfloat16, torch.float32, torch.float32]


def test_an_empty_batch_gives_a_zero_gradient():
    x, w = randoms((0, 8, 4, 4), (8, 8, 1, 1))
    y, _, dw = with_gradients(ours.convolution, [x, last(w)])
    assert y.shape == (0, 8, 4, 4)
    assert not dw.any()


def test_schemas_fake_tensors_and_autograd_are_as_pytorch_demands():
    x, w, a, b, q, k = randoms(
        (2, 16, 9, 7), (24, 8, 3, 2), (10, 24), (16, 24), (2, 19, 4, 32), (2, 2, 23, 32)
    )
    x, w, a, b, q, k = (
        each.requires_grad_() for each in (last(x), last(w), a, b.T, q.transpose(1, 2), k)
    )
    geometry = [2, 1], [1, 2], [1, 2], False, [0, 0], 2
    for operator, arguments in {
        torch.ops.ckprof.convolution: (x, w, None, *geometry, [True] * 3, "unchecked"),
        torch.ops.ckprof.matmul: (a, b, b[0].detach(), [True] * 3, "unchecked"),
        torch.ops.ckprof.attention: (q, k, k, None, True, 0.25, True, "unchecked"),
    }.items():
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("operator", "shapes", "options", "message"),
    [
        (ours.convolution, [(1, 6, 4, 4), (8, 8, 1, 1)], {}, "has 6 channels, but .* needs 8"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 1, 1)], {"groups": 3}, "groups is 3"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 1, 1)], {"stride": 0}, "stride"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 1, 1)], {"stride": (1, 1, 1)}, "3 values"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 7, 1)], {}, "filter"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 1, 1), (1,)], {}, "bias"),
        (ours.convolution, [(1, 8, 4, 4), (8, 8, 2, 2)], {"padding": "same"}, "uneven"),
        (ours.convolution, [(8, 4), (8, 8, 3)], {"padding": "same", "stride": 2}, "numbers"),
        (ours.convolution, [(8, 4), (8, 8, 3)], {"padding": "same", "transposed": True}, "numbers"),
        (ours.convolution, [(8, 4), (8, 8, 3)], {"output_padding": 1}, "needs transposed"),
        (
            ours.convolution,
            [(8, 4), (8, 8, 3)],
            {"output_padding": 2, "dilation": 2, "transposed": True},
            "less than either the stride",
        ),
        (ours.matmul, [(2, 4, 5), (3, 5, 7)], {}, "cannot multiply"),
        (ours.matmul, [(4, 5), (6, 7)], {}, r"shapes \(4, 5\) and \(6, 7\)"),
        (ours.matmul, [(4, 5), (5, 7), (4, 7)], {}, "bias"),
        (ours.attention, [(1, 2, 4, 8), (1, 2, 5, 16), (1, 2, 5, 8)], {}, "k has shape"),
        (ours.attention, [(1, 3, 4, 8), (1, 2, 5, 8), (1, 2, 5, 8)], {}, "must divide"),
        (ours.attention, [*[(1, 2, 4, 8)] * 3, (4, 5)], {}, r"the mask has shape \(4, 5\)"),
        (ours.attention, [(1, 2, 4, 8)] * 3, {"attn_mask": torch.ones(4, 4).int()}, "boolean"),
        (ours.attention, [(1, 1, 1, 264)] * 3, {}, "larger than 256"),
    ],
)
def test_bad_arguments_are_named(operator, shapes, options, message):
    with pytest.raises(ckprof.CkprofError, match=message):
        operator(*randoms(*shapes), **options)


def test_types_must_agree_and_be_known():
    a, b = randoms((4, 4), (4, 4))
    with pytest.raises(ckprof.InputError, match=r"b has dtype torch\.float32"):
        ours.matmul(a, b.float())
    with pytest.raises(ckprof.UnsupportedError, match="float64"):
        ours.matmul(a.double(), b.double())
