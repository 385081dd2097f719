"""Attention reads views where they lie. NumPy's reference stands in for the kernel."""

import random
from functools import partial
from unittest.mock import Mock

import pytest

from tests.profiler.torch.support import assert_agrees, randoms, torch, with_gradients
from tests.profiler.torch.test_layouts import by_reference, scattered  # noqa: F401

import ckprof.torch  # isort: skip
from ckprof.profiler.torch.operators.metadata import TensorMeta

THEIRS = partial(torch.nn.functional.scaled_dot_product_attention, enable_gqa=True)
B, H, S, D = 2, 4, 7, 8


def views():
    """Q, K and V as models make them."""
    fused, by_step, cache = randoms((B, S, 3, H, D), (S, B, 3, H, D), (2, B, 2, 3 * S, D))
    q, k, v = fused.permute(2, 0, 3, 1, 4)
    return {
        "one projection": (q, k, v),
        "sequence first": tuple(by_step.permute(2, 1, 3, 0, 4)),
        "a longer cache": (q, *cache[..., :S, :]),
        "expanded heads": (q, k[:, :1].expand_as(k), v[:, :1].expand_as(v)),
    }


def masks():
    [values] = randoms((B, H, S, 2 * S + 1))
    return {
        "none": [],
        "shared by heads": [values[:, :1, :, :S] > -1],
        "padding": [values[:, :1, :1, :S] > -1],
        "expanded padding": [(values[:, :1, :1, :S] > -1).expand(B, H, S, S)],
        "a corner of a larger one": [values[0, 0, :, :S]],
        "per head": [values[0, :, :, :S].float()],
    }


@pytest.mark.parametrize(
    ("view", "mask"),
    [*((it, "none") for it in views()), *(("one projection", it) for it in masks())][1:],
)
def test_nothing_is_copied(monkeypatch, view, mask):
    monkeypatch.setattr(TensorMeta, "copy_of", Mock(side_effect=AssertionError("copied")))
    assert_agrees(ckprof.torch.attention, THEIRS, [*views()[view], *masks()[mask]], 4)


def test_each_gradient_has_the_order_of_its_tensor():
    _, dq, dk, dv = with_gradients(ckprof.torch.attention, views()["a longer cache"])
    assert [each.is_contiguous() for each in (dq.transpose(1, 2), dk, dv)] == [True] * 3


def test_any_strides():
    draw = random.Random(0)
    for _ in range(40):
        b, h, s, s_k = (draw.choice([1, 2, 3]) for _ in range(4))
        mask = [draw.choice([1, size]) for size in (b, 2 * h, s)] + [s_k + 1]
        shapes = [(b, 2 * h, s, D), (b, h, s_k + 1, D), (b, h, s_k + 1, 3), mask]
        tensors = [scattered(draw, shape) for shape in shapes]
        found, expected = ckprof.torch.attention(*tensors), THEIRS(*(it.double() for it in tensors))
        torch.testing.assert_close(found, expected.half())
