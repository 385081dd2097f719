"""A whole gated layer as a user builds it from two plans, beside PyTorch's own operators."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from tests.registry.ops.moe.support import SCALES, moe

torch = pytest.importorskip("torch")


def weights(problem, generator, where):
    """Returns the plan's inputs, and the [experts, N, K] that they stand for."""
    shape = problem.experts, problem.n, problem.k
    values = torch.randn(shape, generator=generator, device=where).bfloat16()
    stored = getattr(torch, problem.dtype.numpy_name)
    if not problem.scales:
        values /= problem.k**0.5
        return {"b": values.mT}, values
    values = (values * 32).to(stored)
    blocks = problem.experts, problem.n // 128, problem.k // 128
    scales = (0.5 + torch.rand(blocks, generator=generator, device=where)) / 32 / problem.k**0.5
    spread = scales.repeat_interleave(128, 1).repeat_interleave(128, 2)
    return {"b": values.mT, "b_scale": scales.mT}, spread.mul_(values.float())


def call(problem, device, **inputs):
    plan = ckprof.select(problem, device.spec, check=not device.emulated)
    if not device.emulated:
        c = torch.empty(problem.c.shape, dtype=torch.bfloat16, device="cuda")
        plan(**inputs, c=c, stream=torch.cuda.current_stream().cuda_stream)
        return c
    arrays = {
        name: it.double().numpy().astype(problem.inputs[name].dtype) for name, it in inputs.items()
    }
    return torch.from_numpy(plan(**arrays)["c"].astype(np.float32))


def assert_layer_is_right(device, dtype, tokens, experts, model, inner):
    where = "cpu" if device.emulated else "cuda"
    fields = {"dtype": "fp8", "a_dtype": "bf16", **SCALES["block"]} if dtype == "fp8" else {}
    first = moe(tokens, experts, 2, 2 * inner, model, activation="silu", gated=True, **fields)
    second = moe(tokens, experts, 2, model, inner, routing_weights=True, combine=True, **fields)
    first, second = first.native(device.target), second.native(device.target)

    generator = torch.Generator(where).manual_seed(0)
    x = torch.randn(tokens, model, generator=generator, device=where).bfloat16()
    shares, ids = torch.randn(tokens, experts, generator=generator, device=where).softmax(1).topk(2)
    (given_1, w1), (given_2, w2) = (weights(it, generator, where) for it in (first, second))
    hidden = call(first, device, a=x, expert_ids=ids.int(), **given_1)
    got = call(second, device, a=hidden, expert_ids=ids.int(), routing_weights=shares, **given_2)

    right = torch.zeros(tokens, model, device=where)
    for expert in range(experts):
        rows, choices = torch.where(ids == expert)
        gate, up = (x[rows].float() @ w1[expert].float().T).chunk(2, dim=1)
        out = (torch.nn.functional.silu(gate) * up) @ w2[expert].float().T
        right.index_add_(0, rows, out * shares[rows, choices, None])
    # The reference rounds nothing. The layer rounds A twice, and x counts in both of the gate's
    # factors, so the errors add up to about one unit roundoff.
    errors = (got.float() - right).norm(dim=1) / right.norm(dim=1)
    assert errors.max() < 1.5 * first.dtype.unit_roundoff


@pytest.mark.parametrize("dtype", ["bf16", "fp8"])
def test_a_small_layer(dtype):
    assert_layer_is_right(describe("emu:gfx942"), dtype, 9, 3, 256, 128)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bf16", "fp8"])
def test_mixtrals_layer(gpu, dtype):
    if not torch.cuda.is_available() or gpu.memory_bytes < 2**35:
        pytest.skip("needs PyTorch for the GPU, and 32 GiB")
    assert_layer_is_right(gpu, dtype, 512, 8, 4096, 14336)
