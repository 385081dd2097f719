"""What a swapped model does with calls other than its example, and what it says about them."""

import copy
import pickle
from inspect import signature

import pytest

from tests.profiler.torch.support import (
    FORCED,
    assert_same_step,
    block_and_input,
    randoms,
    step,
    torch,
)

import ckprof.torch  # isort: skip
from ckprof.profiler.runtime.compilers import cache
from ckprof.profiler.select.selection import Selector


@pytest.fixture(scope="module")
def swapped():
    model, x = block_and_input()
    return model, x, ckprof.torch.swap(model, x, **FORCED)


def forbid_stalls(monkeypatch):
    """Without a selection there is no check."""
    monkeypatch.setattr(cache, "_fill", lambda *_: pytest.fail("a kernel was compiled"))
    monkeypatch.setattr(Selector, "choose", lambda *_, **__: pytest.fail("a kernel was selected"))


def counted(swap, action):
    hits, misses = swap.hits, swap.misses
    return action(), swap.hits - hits, swap.misses - misses


def test_another_batch_reuses_the_loaded_kernels(swapped, monkeypatch):
    model, x, swap = swapped
    forbid_stalls(monkeypatch)
    more = torch.cat([x, x.flip(2), x.flip(3)]).contiguous(memory_format=torch.channels_last)
    found, hits, misses = counted(swap, lambda: step(model, more))
    assert_same_step(found, step(block_and_input()[0], more))
    assert hits.keys() >= {"first", "second", "Block", "head"}
    assert (hits + misses).total() == 5


def test_a_call_without_a_loaded_kernel_is_a_miss(swapped, monkeypatch):
    model, x, swap = swapped
    forbid_stalls(monkeypatch)
    found, hits, misses = counted(swap, lambda: model.first(x[..., :3, :4].contiguous()))
    assert torch.equal(found, block_and_input()[0].first(x[..., :3, :4].contiguous()))
    assert (hits, misses) == ({}, {"first": 1})
    counts = (str(it["first"]) for it in (swap.hits, swap.misses))
    assert str(swap).splitlines()[1].split()[:5] == ["first", "forward", "1", *counts]


def test_a_model_that_was_swapped_in_training_also_evaluates(swapped, monkeypatch):
    model, x, swap = swapped
    plain = copy.deepcopy(model)
    ckprof.torch.unswap(plain)
    forbid_stalls(monkeypatch)
    with torch.no_grad():
        found, hits, misses = counted(swap, lambda: model.eval()(x))
        model.train()
        assert_same_step([found], [plain.eval()(x)])
    assert (hits.total(), misses) == (5, {})


def test_batch_norm_keeps_its_books(swapped):
    model, x, _ = swapped
    ours, theirs = copy.deepcopy(model.norm), copy.deepcopy(model.norm)
    ckprof.torch.unswap(theirs)
    before = ckprof.torch.launches()
    ours(x.clone().requires_grad_()), theirs(x)
    assert ckprof.torch.launches() == before + 1
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_an_evaluated_layer_is_served_with_gradients_on(launched):
    layer, [x] = torch.nn.Linear(32, 16).half().eval(), randoms((6, 32))
    expected = step(layer, x)
    swap = ckprof.torch.swap(layer, x, **FORCED)
    launched.clear()
    assert_same_step(step(layer, x), expected)
    assert (launched, swap.hits) == (["gemm"], {"Linear": 1})


def test_layers_that_a_fused_path_bypasses_are_not_called_swapped(launched):
    layer = torch.nn.TransformerEncoderLayer(32, 2, 32, dropout=0, batch_first=True).half().eval()
    [x] = randoms((2, 3, 32))
    swap = ckprof.torch.swap(layer, x, layers="linear*", **FORCED)
    assert str(swap).endswith("0 of 2 swapped")
    assert all("fused path" in each.reason for each in swap.decisions)
    assert not launched
    assert not any("forward" in vars(each) for each in layer.modules())


def test_a_layer_that_was_not_swapped_is_not_served_by_its_parent(swapped, launched):
    class Outer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.own = torch.nn.Linear(32, 24), torch.nn.Linear(32, 16)

        def forward(self, x):
            return self.inner(x), torch.nn.functional.linear(x, self.own.weight, self.own.bias)

    model, [x] = Outer().half().eval(), randoms((6, 32))
    swap = ckprof.torch.swap(model, x, layers="Outer", **FORCED)
    launched.clear()
    model(x)
    assert (launched, swap.hits, swap.misses) == (["gemm"], {"Outer": 1}, {})


def test_second_derivatives_and_torch_func_keep_working(swapped):
    model, x, _ = swapped
    plain = block_and_input()[0]

    def penalty(it):
        leaf = x.clone().requires_grad_()
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            [slope] = torch.autograd.grad(it(leaf).float().square().sum(), leaf, create_graph=True)
        return torch.autograd.grad(slope.float().square().sum(), [it.first.weight, it.head.weight])

    def per_sample(it):
        return [torch.func.vmap(torch.func.grad(lambda one: it.first(one).square().sum()))(x)]

    for found, expected in zip(penalty(model), penalty(plain), strict=True):
        assert (found - expected).float().norm() <= 20 * 2**-11 * expected.float().norm()
    assert_same_step(per_sample(model), per_sample(plain))


def test_a_checkpoint_inside_a_modules_forward_keeps_working():
    class Saving(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(32, 32)

        def attend(self, x):
            return torch.nn.functional.scaled_dot_product_attention(*[self.layer(x)] * 3)

        def forward(self, x):
            return torch.utils.checkpoint.checkpoint(self.attend, x, use_reentrant=False)

    model, [x] = Saving().half(), randoms((2, 1, 30, 32))
    expected, swap = step(model, x), ckprof.torch.swap(model, x, **FORCED)
    assert_same_step(step(model, x), expected)
    assert {it.layer: it.swapped for it in swap.decisions} == {"layer": True, "Saving": False}


def test_a_swapped_module_keeps_its_signature(swapped):
    for model in (swapped[0], pickle.loads(pickle.dumps(swapped[0]))):
        for ours, theirs in zip(model.modules(), block_and_input()[0].modules(), strict=True):
            assert "forward" in vars(ours)
            assert signature(ours.forward) == signature(theirs.forward)


def test_a_batch_norm_need_not_count_its_batches(swapped):
    model, x, _ = swapped
    ours, theirs = copy.deepcopy(model), block_and_input()[0]
    ours.norm.num_batches_tracked = None
    assert_same_step(step(ours, x), step(theirs, x))


def test_a_weights_storage_can_still_be_freed(swapped):
    """FSDP does so after each pass."""
    model, x, _ = swapped
    layer = copy.deepcopy(model.first)
    layer(x)
    assert layer.weight.untyped_storage().resize_(0).nbytes() == 0


def test_a_layer_may_be_parametrised_after_the_swap(swapped):
    model, x, _ = swapped
    layer = torch.nn.utils.parametrizations.weight_norm(copy.deepcopy(model.first))
    assert_same_step([layer(x)], [model.first(x)])


def test_a_swapped_model_can_be_captured(swapped):
    model, x, _ = swapped
    assert ckprof.torch.capture(model, x) == ckprof.torch.capture(block_and_input()[0], x)
    assert "forward" in vars(model.first)


@pytest.mark.parametrize(
    ("device", "heads", "head", "layers"),
    [("cpu", 2, 32, 1), pytest.param("cuda", 16, 128, 2, marks=pytest.mark.gpu)],
)
def test_a_swapped_llama_generates_without_a_compile(monkeypatch, device, heads, head, layers):
    transformers = pytest.importorskip("transformers")
    sizes = dict.fromkeys(("hidden_size", "intermediate_size", "vocab_size"), heads * head)
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=layers, num_attention_heads=heads, num_key_value_heads=heads // 2
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).to(device, torch.float16).eval()
    prompt = torch.arange(3, 12, device=device)[None]
    plain, swap = copy.deepcopy(model), ckprof.torch.swap(model, prompt, **FORCED)
    forbid_stalls(monkeypatch)
    options = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
    made = model.generate(prompt, min_new_tokens=64, max_new_tokens=64, **options)
    expected = plain(made.sequences).logits[0, 8:-1]
    assert_same_step([torch.cat(made.logits)], [expected])
    kept = {each.layer for each in swap.decisions if each.swapped}
    assert len(kept) >= 9
    assert all(swap.hits[it] >= 0.9 * (swap.hits[it] + swap.misses[it]) > 0 for it in kept), str(
        swap
    )


def test_layers_that_are_alike_keep_their_own_weights_and_counts():
    def twins():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 32)).half()

    model, [x] = twins(), randoms((6, 32))
    swap = ckprof.torch.swap(model, x.requires_grad_(), **FORCED)
    found, hits, _ = counted(swap, lambda: [step(model, x), step(model[1], x)])
    assert_same_step(found[0], step(twins(), x))
    assert_same_step(found[1], step(twins()[1], x))
    assert hits == {"0": 1, "1": 2}
