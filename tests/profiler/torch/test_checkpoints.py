"""Swapped models under activation checkpointing, which runs each call twice.

All matrices are square, so a checkpoint's own comparison cannot tell them apart.
"""

import pytest

from tests.profiler.torch.support import FORCED, assert_same_step, randoms, step, torch

import ckprof.torch  # isort: skip
from torch.utils.checkpoint import CheckpointError, checkpoint
from torch.utils.flop_counter import FlopCounterMode


class Saving(torch.nn.Module):
    """It makes one product itself, and its child makes another."""

    def __init__(self, checkpoints):
        super().__init__()
        torch.manual_seed(0)
        self.checkpoints = checkpoints
        self.layer = torch.nn.Linear(32, 32, bias=False)
        self.weight = torch.nn.Parameter(torch.randn(32, 32) / 6)
        self.half()

    def products(self, x):
        return torch.nn.functional.linear(self.layer(x), self.weight)

    def forward(self, x):
        if self.checkpoints:
            return checkpoint(self.products, x, use_reentrant=False)
        return self.products(x)


@pytest.fixture
def x():
    return randoms((32, 32))[0].requires_grad_()


def test_a_call_that_a_checkpoint_inside_its_module_repeats_is_not_swapped(x):
    model = Saving(checkpoints=True)
    swap = ckprof.torch.swap(model, x, **FORCED)
    assert_same_step(step(model, x), step(Saving(checkpoints=False), x))
    assert {it.layer for it in swap.decisions if it.swapped} == swap.hits.keys() == {"layer"}
    assert all("checkpoint" in it.reason for it in swap.decisions if not it.swapped)


def test_such_a_checkpoint_may_be_turned_on_after_the_swap(x):
    model = Saving(checkpoints=False)
    swap = ckprof.torch.swap(model, x, **FORCED)
    model.checkpoints = True
    assert_same_step(step(model, x), step(Saving(checkpoints=False), x))
    assert (swap.hits.keys(), swap.misses) == ({"layer"}, {"Saving": 1})


@pytest.mark.parametrize(("nested", "served"), [(False, {"layer", "Saving"}), (True, {"layer"})])
def test_a_checkpoint_around_a_module_keeps_our_kernels(x, nested, served):
    model = Saving(checkpoints=False)
    swap = ckprof.torch.swap(model, x, **FORCED)
    model.checkpoints = nested
    expected = step(Saving(checkpoints=False), x)
    y = checkpoint(model, x, use_reentrant=False)
    [seed] = randoms(y.shape, dtype=torch.bfloat16)
    assert_same_step([y, *torch.autograd.grad(y, list(model.parameters()), seed.half())], expected)
    assert swap.hits.keys() == served


@pytest.mark.parametrize("counted_first", [False, True])
def test_two_runs_by_different_kernels_are_an_error_and_no_wrong_gradient(x, counted_first):
    layer = torch.nn.Linear(32, 32, bias=False).half()
    ckprof.torch.swap(layer, x, **FORCED)
    modes = [torch.enable_grad(), FlopCounterMode(display=False)]
    with modes[counted_first]:
        y = checkpoint(layer, x, use_reentrant=False)
    with modes[not counted_first], pytest.raises(CheckpointError):
        y.sum().backward()
