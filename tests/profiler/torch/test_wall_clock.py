"""Deciding by the whole step, with clocks that are made up."""

import random
from itertools import count
from types import SimpleNamespace

import pytest

from tests.profiler.torch.support import block_and_input, randoms, torch

import ckprof.torch  # isort: skip
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.torch.models import deciding, effort, racing, steps
from ckprof.profiler.torch.models.effort import Effort
from ckprof.profiler.torch.models.wall_clock import Offer, kept
from ckprof.profiler.torch.operators import kernels

OFFERS = {
    "large": Offer("convolution", 400),
    "small": Offer("convolution", 5),
    "norm": Offer("norm", 200),
    "fused": Offer("norm with activation", 3),
}


def clock(host_us, card_us, costs_us, noise=0.002):
    """A step waits for the slower of the host and the card, and the machine slowly speeds up."""
    rng, turns = random.Random(0), count()

    def seconds(calls):
        host = host_us + sum(costs_us[each] for each in calls)
        card = card_us - sum(OFFERS[each].gain_us for each in calls)
        return 1e-6 * max(host, card) * rng.gauss(1, noise) * 0.9999 ** next(turns)

    return seconds


@pytest.mark.parametrize(
    ("host_us", "costs_us", "expected"),
    [
        (3900, {"large": 20, "small": 300, "norm": 20, "fused": 90}, {"large", "norm"}),
        (3900, {"large": 20, "small": 300, "norm": 900, "fused": 300}, {"large"}),
        (3980, {"large": 20, "small": 300, "norm": 20, "fused": -90}, {"large", "norm", "fused"}),
        (5000, {"large": 300, "small": 300, "norm": 300, "fused": -200}, {"fused"}),
        (5000, dict.fromkeys(OFFERS, 20), set()),
    ],
)
def test_only_what_helps_is_kept(host_us, costs_us, expected):
    assert kept(OFFERS, clock(host_us, 4500, costs_us), Effort(False)).calls == expected


def test_noise_is_not_taken_for_a_gain():
    seconds = clock(5000, 0, dict.fromkeys(OFFERS, 0), noise=0.1)
    assert not any(kept(OFFERS, seconds, Effort(False)).calls for _ in range(20))


def test_a_gain_that_noise_hides_in_a_few_rounds_is_found_in_many():
    """The step gains 7%, and each time is off by 10%, so ours wins only two rounds of three."""
    seconds, offers = clock(0, 6000, {"large": 0}, noise=0.1), {"large": OFFERS["large"]}
    assert all(kept(offers, seconds, Effort(False)).calls for _ in range(10))


def test_a_spent_budget_still_compares_with_pytorch():
    asked = []
    found = kept(OFFERS, lambda calls: asked.append(calls) or 1 + len(calls), Effort(False, 0))
    assert (found.calls, found.step_s, found.torch_step_s) == (set(), 5, 1)
    assert len(asked) < 15


@pytest.fixture
def won_races(monkeypatch, request):
    timings = [Timing(it, 0.01, 8, True) for it in (50, 100)]
    monkeypatch.setattr(racing, "_measured", lambda *_: timings)
    monkeypatch.setattr(deciding, "_device_for", lambda *_: kernels.device_named("emu"))
    monkeypatch.setattr(torch, "__version__", f"{torch.__version__}.{id(request)}")


@pytest.mark.usefixtures("won_races")
@pytest.mark.parametrize("launch_s", [0.1, -0.1])
def test_swap_goes_by_the_users_step(monkeypatch, launch_s):
    """By this clock a step takes one second, and each of our launches changes that."""
    layer, [x] = torch.nn.Linear(32, 16).half(), randoms((6, 32))
    seconds = count()
    monkeypatch.setattr(
        steps, "_when_idle", lambda _: next(seconds) + launch_s * kernels.launches()
    )
    swap = ckprof.torch.swap(layer, step=lambda: layer(x).sum().backward(), top=1)
    assert (swap.step_ms, swap.torch_step_ms) == pytest.approx((1000 + 2000 * launch_s, 1000))
    assert [each.swapped for each in swap.decisions] == [launch_s < 0] * 2
    assert ("forward" in vars(layer)) == (launch_s < 0)
    assert ("the model is as it was" in str(swap)) == (launch_s > 0)
    assert (swap.hits, layer.weight.grad) == ({}, None)


def test_a_budget_of_nothing_leaves_the_model_as_it_was():
    swap = ckprof.torch.swap(*block_and_input(), top=0, budget_s=0)
    assert {each.reason for each in swap.decisions} == {"the time budget was spent"}


@pytest.mark.parametrize("shown", [True, False])
def test_progress(monkeypatch, capsys, shown):
    monkeypatch.setattr(effort, "time", SimpleNamespace(monotonic=count(0, 3).__next__))
    assert list(Effort(shown).through("racing", "ab")) == ["a", "b"]
    assert ("racing: 1 of 2 done" in capsys.readouterr().err) == shown
