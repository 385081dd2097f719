"""NumPy's reference against PyTorch's autograd, and Philox against its published answers."""

import tracemalloc

import numpy as np
import pytest

from ckprof.registry.ops.fmha.reference.philox import philox, random_bytes
from tests.registry.ops.fmha.support import backward, forward

ONES = 2**32 - 1


# Those of Random123's `kat_vectors`.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ((0, 0, 0, 0), 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ((ONES,) * 4, 2**64 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            0x299F31D0_A4093822,
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_gives_the_known_answers(counter, key, answer):
    assert " ".join(f"{int(word):08x}" for word in philox(counter, key)) == answer


def test_each_score_has_its_documented_byte():
    seed, stream = 2**40 + 3, 2**33 + 7
    drawn = random_bytes(seed, stream, range(3, 10), range(6, 13))
    for i, j in np.ndindex(drawn.shape):
        query, key = 3 + i, 6 + j
        word = int(philox((key // 4, query // 4, 7, 2), seed)[query % 4])
        assert drawn[i, j] == word >> 8 * (key % 4) & 255


def normal_inputs(problem):
    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=it.shape) for name, it in problem.inputs.items()}
    return inputs | problem.drawn_inputs(random, False)


def test_dropout_keeps_its_share_and_every_bit_of_the_seed_counts():
    def weights(**fields):
        problem = forward("fp32", s=256, d=256, p_drop=0.2, **fields)
        zeros = np.zeros((1, 1, 256, 256))
        return problem.reference({"q": zeros, "k": zeros, "v": zeros + np.eye(256)})["o"]

    usual = weights()
    np.testing.assert_allclose(np.unique(usual), [0, 1 / 256 / 0.8])
    assert (usual > 0).mean() == pytest.approx(205 / 256, abs=0.008)
    for other in (weights(drop_seed=2**32 + 1), weights(drop_offset=2**32)):
        assert (other != usual).mean() == pytest.approx(2 * 0.2 * 0.8, abs=0.02)


def test_rows_without_keys_give_zeros_and_no_queries_give_zero_gradients():
    problem = backward(s=4, s_k=2, mask="b")
    inputs = normal_inputs(problem)
    inputs |= problem.forward.reference(inputs)
    assert np.isneginf(inputs["lse"][0, 0]).tolist() == [True, True, False, False]
    assert not inputs["o"][0, 0, :2].any()
    assert not problem.reference(inputs)["dq"][0, 0, :2].any()
    problem = backward(mode="group", b=2, q_lengths=(0, 3), k_lengths=(5, 4))
    found = problem.reference(normal_inputs(problem))
    for name in ("dk", "dv"):
        assert found[name][0, 0].any(axis=1).tolist() == [False] * 5 + [True] * 4


def test_a_paged_or_indexed_cache_gives_what_the_plain_one_does():
    plain = forward(b=2, h=2, h_k=1, s=3, s_k=256, mask="b")
    inputs = normal_inputs(plain)
    expected = plain.reference(inputs)["o"]
    swapped = {name: inputs[name][::-1] for name in "kv"} | {"cache_batch_idx": np.array([1, 0])}
    paged = {name: inputs[name].reshape(4, 1, 128, 32)[[2, 0, 3, 1]] for name in "kv"}
    paged["block_table"] = np.array([[1, 3], [0, 2]])
    for fields, cache in (({"cache_batch_idx": True}, swapped), ({"page_block_size": 128}, paged)):
        found = plain.changed(**fields).reference(inputs | cache)["o"]
        np.testing.assert_array_equal(found, expected)


def test_the_reference_never_holds_the_whole_score_matrix():
    problem = forward(s=2048, d=2)
    inputs = normal_inputs(problem)
    tracemalloc.start()
    problem.reference(inputs)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < 2048 * 2048 * 8


@pytest.mark.parametrize(
    "fields",
    [
        {"h": 4, "h_k": 2, "d_v": 24, "scale": 0.3},
        {"mask": "b:5,2", "bias": "alibi", "bias_per": "batch_and_head"},
        {
            "mask": "causal",
            "bias": "added",
            "bias_per": "batch_and_head",
            "dbias": True,
            "p_drop": 0.25,
        },
    ],
)
def test_pytorchs_autograd_agrees(fields):
    torch = pytest.importorskip("torch")
    problem = backward(**{"b": 2, "h": 3, "s": 13, "s_k": 300, **fields})
    inputs = normal_inputs(problem)
    leaves = {
        name: torch.tensor(inputs[name], requires_grad=True)
        for name in ("q", "k", "v", "bias")
        if name in inputs
    }
    k, v = (leaves[name].repeat_interleave(problem.h // problem.h_k, dim=1) for name in "kv")
    scores = leaves["q"] @ k.mT * problem.softmax_scale + leaves.get("bias", 0)
    seen = torch.ones(13, 300, dtype=torch.bool)
    if problem.bias == "alibi":
        distance = (torch.arange(13)[:, None] + 287 - torch.arange(300)).abs()
        scores = scores - torch.tensor(inputs["slopes"])[..., None, None] * distance
        seen = seen.triu(287 - 5).tril(287 + 2)
    elif problem.mask:
        seen = seen.tril()
    scores = scores.masked_fill(~seen, -torch.inf)
    weights = scores.softmax(-1)
    if problem.p_drop:
        drawn = np.stack([random_bytes(1, stream, range(13), range(300)) for stream in range(6)])
        weights = weights * torch.tensor(drawn <= 191).view(2, 3, 13, 300) / 0.75
    o = weights @ v
    o.backward(torch.tensor(inputs["do"]))
    expected = {"o": o, "lse": scores.logsumexp(-1)} | {
        f"d{n}": it.grad for n, it in leaves.items()
    }
    found = problem.forward.reference(inputs)
    found |= problem.reference(inputs | found)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values.detach().numpy(), 1e-9, 1e-12, err_msg=name)


def test_sinks_and_a_boolean_mask_agree_with_pytorchs_autograd():
    torch = pytest.importorskip("torch")
    problem = backward(b=2, h=3, s=13, s_k=30, mask="t:4,1,3", sink_logit=True, bias="boolean")
    inputs = normal_inputs(problem)
    names = ("q", "k", "v", "sink_logits")
    q, k, v, logits = leaves = [torch.tensor(inputs[name], requires_grad=True) for name in names]
    window = torch.ones(13, 30, dtype=torch.bool).triu(-4)
    seen = (window | (torch.arange(30) < 3)).tril(1) & torch.tensor(inputs["bias"])
    scores = (q @ k.mT / 32**0.5).masked_fill(~seen, -torch.inf)
    scores = torch.cat([scores, logits[:, None, None].expand(2, 3, 13, 1)], dim=-1)
    o = scores.softmax(-1)[..., :-1] @ v
    o.backward(torch.tensor(inputs["do"]))
    found = problem.forward.reference(inputs)
    found |= problem.reference(inputs | found)
    found["dsink_logits"] = found["dsink_logits"].sum(axis=(0, 2))
    expected = {f"d{name}": leaf.grad for name, leaf in zip(names, leaves, strict=True)}
    for name, values in (expected | {"o": o, "lse": scores.logsumexp(-1)}).items():
        np.testing.assert_allclose(found[name], values.detach().numpy(), 1e-9, 1e-12, err_msg=name)


def test_descale_factors_and_the_soft_cap_act_on_the_scores():
    problem = forward("fp8", s=5, s_k=9, descale=True, logits_soft_cap=2, bias="added")
    inputs = normal_inputs(problem)
    q, k, v = (inputs[name] * inputs[f"{name}_descale"] for name in "qkv")
    weights = np.exp(2 * np.tanh(q @ k.swapaxes(2, 3) / 32**0.5 / 2) + inputs["bias"])
    expected = weights @ v / weights.sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(problem.reference(inputs)["o"], expected)
