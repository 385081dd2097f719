"""`capture` and `swap` run a model without leaving a trace."""

import copy
import random
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from tests.profiler.torch.support import FORCED, randoms, torch

import ckprof.torch  # isort: skip
from ckprof.profiler.torch.models.steps import ModelStep


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
        self.register_buffer("seen", torch.zeros(()))
        self.history, self.total, self.recent = [], torch.zeros(()), deque()
        self.cache, self.calls = SimpleNamespace(keys=[torch.zeros(1)]), 0

    def forward(self, x, past):
        self.seen = self.seen + 1
        self.register_buffer("late", x)
        self.history.append(x)
        self.recent.append(x)
        self.total += 1
        self.cache.keys[0] += 1
        self.calls += 1
        self.latest = random.random(), np.random.rand(), torch.rand(1)
        past.values.append(x)
        past.sum += 1
        return {"y": [self.layer(x.mul_(2))]}


def test_measuring_leaves_everything_as_it_was():
    model, [x] = Stateful(), randoms((3, 4), dtype=torch.float32)
    past = SimpleNamespace(values=[], sum=torch.zeros(()))
    model.layer[0].weight.grad = gradient = torch.ones(4, 4)
    state, given = copy.deepcopy(model.state_dict()), x.clone()
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    trained = []
    model.layer[0].bias.register_hook(trained.append)
    assert ModelStep(model, (x, past)).seconds() > 0
    assert len(trained) == 1
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert (model.history, model.total, len(model.recent), model.calls) == ([], 0, 0, 0)
    assert (model.cache.keys, hasattr(model, "latest")) == ([0], False)
    assert (past.values, past.sum, torch.equal(x, given)) == ([], 0, True)
    assert (model.layer[0].weight.grad is gradient, model.layer[0].bias.grad) == (True, None)
    assert gradient.eq(1).all()
    now = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert now == states


def test_a_step_that_would_train_the_model_is_refused():
    layer = torch.nn.Linear(4, 4)
    weight, optimiser = layer.weight.detach().clone(), torch.optim.SGD(layer.parameters(), 1)

    def train():
        layer(torch.ones(2, 4)).sum().backward()
        optimiser.step()

    with pytest.raises(ckprof.InputError, match="must not call the optimiser"):
        ckprof.torch.swap(layer, step=train)
    assert torch.equal(layer.weight, weight)


def rebind(it):
    it.key.weight.data = 0.9 * it.key.weight.data + 0.1 * it.query.weight.data


def replace(it):
    it.key.weight = torch.nn.Parameter(it.key.weight + 1)


def assign(it):
    it.key.weight.data[0] = 1


def add(it):
    it.key.weight += 1


WRITES = {
    "rebind": rebind,
    "replace": replace,
    "assign": assign,
    "add": add,
    "chain": lambda it: it.key.weight.data.mul_(0.9).add_(it.query.weight, alpha=0.1),
    "foreach": lambda it: torch._foreach_lerp_([it.key.weight], [it.query.weight], 0.1),
    "out": lambda it: torch.tanh(it.key.weight[1], out=it.key.weight[0]),
    "inplace": lambda it: torch.nn.functional.relu(it.key.weight, inplace=True),
    "init": lambda it: torch.nn.init.normal_(it.key.weight),
    "overload": lambda it: torch.ops.aten.mul_.Scalar(it.key.weight, 2),
    "max_norm": lambda it: torch.nn.functional.embedding(
        torch.tensor([0]), it.key.weight, max_norm=0.1
    ),
}


class Following(torch.nn.Module):
    """Its forward pass updates a weight, as a momentum encoder or a codebook does."""

    def __init__(self, write):
        super().__init__()
        torch.manual_seed(0)
        self.query, self.key = torch.nn.Linear(32, 16).half(), torch.nn.Linear(32, 16).half()
        self.write = write

    def forward(self, x):
        with torch.no_grad():
            self.write(self)
        return self.query(x) * self.key(x)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_weight_that_the_forward_pass_changes_is_restored(write):
    model, [x] = Following(write), randoms((6, 32))
    weight, address = model.key.weight, model.key.weight.data_ptr()
    ckprof.torch.capture(model, x)
    swap = ckprof.torch.swap(model, x, **FORCED)
    assert any(each.swapped for each in swap.decisions)
    assert (model.key.weight is weight, weight.data_ptr()) == (True, address)
    torch.testing.assert_close(model.state_dict(), Following(write).state_dict(), rtol=0, atol=0)
    model(x)
    assert not torch.equal(model.key.weight, Following(write).key.weight)


def test_a_parameter_among_the_inputs_gets_no_gradient():
    prompt = torch.nn.Parameter(torch.ones(2, 4))
    ModelStep(torch.nn.Linear(4, 4), prompt).seconds()
    assert prompt.grad is None


def test_a_models_own_generators_and_arrays_are_left_alone():
    class Noisy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.ours, self.numpys = torch.Generator().manual_seed(0), np.random.default_rng(0)
            self.older, self.count = np.random.RandomState(0), np.zeros(1)

        def forward(self):
            self.count += 1
            drawn = torch.rand(1, generator=self.ours), self.numpys.random(), self.older.rand()
            return *drawn, self.count

    ckprof.torch.capture(model := Noisy(), ())
    assert model() == Noisy()()


def test_a_lazy_module_must_have_run_once():
    model, x = torch.nn.Sequential(torch.nn.LazyLinear(4)), torch.ones(2, 3)
    with pytest.raises(ckprof.InputError, match=r"0.weight is lazy.*run the model once"):
        ckprof.torch.capture(model, x)
    model(x)
    assert "gemm" in ckprof.torch.capture(model, x)
