"""What only backward weight has: very long sums, two stages, and an output without a batch."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.ops.conv import batches
from tests.judging import assert_exact, small_integers
from tests.registry.ops.conv.support import WEIGHT, conv, run, supporting


@pytest.fixture(params=["sm_80", "gfx942"])
def device(request):
    return describe(f"emu:{request.param}")


def unbaked(problem, device):
    return supporting(problem, device.target, bake="nothing", b_vector=1)[0]


@pytest.mark.parametrize("layout", ["NHWGC", "NGCHW"])
def test_an_empty_batch_gives_a_zero_gradient(device, layout):
    problem = conv("2 2 0 8 8 3 3 9 9 1 1 1 1 1 1 1 1", op=WEIGHT, layout=layout)
    instance = supporting(problem, device.target, kernel="implicit_gemm")[0]
    assert instance.split_choices(problem, device.target) == (1,)
    dw = run(problem, instance, device, small_integers(problem))
    np.testing.assert_array_equal(dw, np.zeros((2, 8, 8, 3, 3)))


@pytest.mark.parametrize(("c", "split_k"), [(3, 2), (6, 37), (300, 9), (3, 300)])
def test_any_number_of_copies_of_a_dw_of_any_size(device, c, split_k):
    problem = conv(f"1 1 {split_k} 1 {c} 1 33 1 1 0 0", op=WEIGHT)
    instance = unbaked(problem, device)
    assert instance.program(problem, device.target, split_k).workspace_bytes == 4 * c * split_k
    assert_exact(problem, instance, device, split_k)


def test_copies_are_summed_in_fp32(device):
    """Each slice gives 1. A bf16 total would stop growing at 256."""
    step = unbaked(conv("1 1 1 1 1 1 1 1 1 0 0", "bf16", WEIGHT), device).block.k
    problem = conv(f"1 1 512 1 1 1 {step} 1 1 0 0", "bf16", WEIGHT)
    inputs = {name: np.ones(it.shape, it.dtype) for name, it in problem.inputs.items()}
    inputs["dy"][..., 1:] = 0
    assert run(problem, unbaked(problem, device), device, inputs, split_k=512).item() == 512


@pytest.mark.parametrize("split_k", [1, 3])
def test_fp32_weights_are_never_rounded_to_bf16(device, split_k):
    problem = conv("1 1 1 8 8 1 257 1 1 0 0", "bf16", WEIGHT, fp32_weights=True)
    inputs = {name: np.ones(it.shape, it.dtype) for name, it in problem.inputs.items()}
    instance = supporting(problem, device.target, split_k)[0]
    assert (run(problem, instance, device, inputs, split_k) == 257).all()


@pytest.mark.parametrize("split_k", [1, 2])
def test_a_batch_that_runs_in_parts_adds_every_image(device, monkeypatch, split_k):
    problem = conv("2 2 3 3 5 3 3 12 14 1 1 1 1 0 0 0 0", op=WEIGHT)
    monkeypatch.setattr(batches, "OFFSET_LIMIT_BYTES", problem.x.span_bytes - 1)
    instance = unbaked(problem, device)
    assert len(instance.program(problem, device.target, split_k).launches) == 3
    assert_exact(problem, instance, device, split_k)


def test_the_automatic_split_fills_the_card_however_small_dw_is(device):
    target = device.target
    stem = conv("2 1 256 64 3 7 7 224 224 2 2 1 1 3 3 3 3", op=WEIGHT)
    for instance in supporting(stem, target, kernel="implicit_gemm"):
        split_k = instance.split_choices(stem, target)[0]
        assert (
            instance.program(stem, target, split_k).launches[0].blocks >= target.card.compute_units
        )
    wide = conv("2 1 1 4096 4096 3 3 7 7 1 1 1 1 1 1 1 1", op=WEIGHT)
    for instance in supporting(wide, target, kernel="implicit_gemm"):
        assert instance.split_choices(wide, target) == (1,)


def test_a_gradient_is_the_same_however_often_it_is_computed(device):
    problem = conv("2 2 3 3 5 3 3 12 14 1 1 1 1 0 0 0 0", op=WEIGHT)
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.normal(size=it.shape).astype(it.dtype) for name, it in problem.inputs.items()
    }
    plan = Plan(problem, unbaked(problem, device), device, 5)
    assert len({plan(**inputs)["dw"].tobytes() for _ in range(5)}) == 1


def test_merged_groups_never_mix(device):
    problem = conv("2 5 2 8 8 3 2 7 9 1 1 1 1 0 0 0 0", op=WEIGHT)
    inputs = small_integers(problem)
    inputs["x"][1] = inputs["dy"][2] = np.nan
    dw = run(problem, supporting(problem, device.target, merged_groups=4)[0], device, inputs)
    assert [group for group in range(5) if np.isnan(dw[group]).any()] == [1, 2]
