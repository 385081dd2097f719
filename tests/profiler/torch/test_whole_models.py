"""The benchmark of whole models tells a right model from a wrong one."""

import pytest

from tests.profiler.torch.support import randoms, torch

from benchmarks.models import Subject  # isort: skip
from benchmarks.whole_models import compared  # isort: skip


@pytest.mark.parametrize("gain", [1, 1.05])
def test_a_wrong_gradient_fails(gain):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Dropout(), torch.nn.Linear(32, 8))
    subject = Subject(model.half(), tuple(randoms((16, 32))), torch.arange(16) % 8)
    ours = subject.copied()
    ours.model[0].weight.register_hook(lambda gradient: gain * gradient)
    found = compared(subject, subject, ours, rounds=1)
    assert found["passed"] == (gain == 1)
    assert found["speedup"] > 0


def test_more_labels_than_fp16_can_count_still_have_gradients():
    torch.manual_seed(0)
    model, labels = torch.nn.Conv2d(4, 3, 1).half(), torch.randint(3, (1, 300, 300))
    subject = Subject(model, tuple(randoms((1, 4, 300, 300))), labels, loss_scale=300)
    assert compared(subject, subject, subject.copied(), rounds=1)["passed"]


def test_a_baseline_whose_gradients_vanish_judges_nothing():
    torch.manual_seed(0)
    model, labels = torch.nn.Linear(32, 8).half(), torch.arange(16) % 8
    subject = Subject(model, tuple(randoms((16, 32))), labels, loss_scale=2**-24)
    assert not compared(subject, subject, subject.copied(), rounds=1)["passed"]
