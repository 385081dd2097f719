"""A plan refuses the tensors that it would misread, or whose results would overwrite each other."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.core.problem import Tensor
from ckprof.registry.errors import DeviceError, InputError
from ckprof.registry.hardware.dtypes import FP16
from tests.profiler.measure.flawed import Flawed
from tests.profiler.select.test_plan import PROBLEM, Lent, integers, lending, plan  # noqa: F401

# ruff: noqa: F811


def viewed(lent, array):
    (view := copy(lent)).array = array
    return view


def gemm_plan(device, words, split_k=1):
    [problem] = ckprof.parse(f"gemm --dtype fp16 {words}")
    instance = ckprof.select(problem, device.info.spec, check=False).instance
    return Plan(problem, instance, replace(device.info, spec="cuda:0"), split_k)


@pytest.mark.parametrize("strides", [(0, 0, 14, 2), (140, 70, 2, 2), (140, 70, 14, 1)])
def test_an_output_whose_elements_share_memory_is_refused(plan, strides):
    dx = as_strided(np.zeros(100, "f2"), PROBLEM.x.shape, strides)
    with pytest.raises(InputError, match=r"dx is an output, but .* share memory"):
        plan(**integers()[0], dx=dx)


def test_pytorch_s_expanded_output_and_negated_input_are_refused(plan):
    torch = pytest.importorskip("torch")
    inputs = {name: torch.from_numpy(array) for name, array in integers()[0].items()}
    with pytest.raises(InputError, match="share memory"):
        plan(**inputs, dx=torch.zeros(1, 1, 5, 7, dtype=torch.half).expand(1, 2, 5, 7))
    with pytest.raises(InputError, match=r"w.resolve_neg\(\)"):
        plan(dy=inputs["dy"], w=inputs["w"]._neg_view())


@pytest.mark.parametrize("bit", ["neg", "conj"])
def test_the_quick_path_sees_a_pending_negation_or_conjugation(lending, monkeypatch, bit):
    torch = pytest.importorskip("torch")
    _, make_plan, arrays, _ = lending
    monkeypatch.setattr(torch, "Tensor", Lent)
    for name in ("is_neg", "is_conj"):
        monkeypatch.setattr(Lent, name, lambda self: False, raising=False)
    monkeypatch.setattr(Lent, "is_cuda", False, raising=False)
    plan = make_plan()
    plan(**arrays)
    setattr(arrays["w"], f"is_{bit}", lambda: True)
    with pytest.raises(InputError, match=f"w has PyTorch's {bit} bit"):
        plan(**arrays)


@pytest.mark.parametrize("is_familiar", [False, True])
def test_a_device_output_may_not_overlap_an_input_or_the_workspace(lending, is_familiar):
    device, make_plan, arrays, _ = lending
    plan, dy, dx = make_plan(), arrays["dy"], arrays["dx"]
    workspace = Lent(device, Tensor((8,), (1,), FP16))
    if is_familiar:
        plan(**arrays, workspace=workspace)
    inside = as_strided(dy.array[0, 0, 8:], dx.array.shape, dx.array.strides)
    with pytest.raises(InputError, match="shares memory"):
        plan(**{**arrays, "dx": viewed(dx, inside)})
    with pytest.raises(InputError, match="workspace is written, but shares memory with dy"):
        plan(**arrays, workspace=viewed(workspace, dy.array[0, 0, :8, 0]))


def test_views_that_interleave_in_one_buffer_are_served(lending):
    device, *_ = lending
    plan = gemm_plan(device, "--m 24 --n 16 --k 16 --stride-a 32 --stride-c 32")
    both, b = (
        Lent(device, Tensor.packed((24, 32), FP16), 2),
        Lent(device, plan.problem.inputs["b"], 1),
    )
    plan(a=viewed(both, both.array[:, :16]), b=b, c=viewed(both, both.array[:, 16:]))
    assert (both.array == [2] * 16 + [32] * 16).all()


@pytest.mark.parametrize("split_k", [1, 2])
def test_c_may_be_d_itself_but_not_a(lending, split_k):
    device, *_ = lending
    plan = gemm_plan(device, "--m 128 --n 128 --k 128 --fusion add", split_k)
    random = np.random.default_rng(0)
    a, b, d = (
        Lent(device, tensor, random.integers(-2, 3, tensor.shape))
        for tensor in plan.problem.inputs.values()
    )
    expected = a.array @ b.array + d.array
    plan(a=a, b=b, d0=d, c=d)
    assert (d.array == expected).all()
    with pytest.raises(InputError, match="c is written, but shares memory with a"):
        plan(a=a, b=b, d0=d, c=a)


def test_an_emulator_that_stands_in_for_a_gpu_takes_no_device_array(lending):
    _, _, arrays, _ = lending
    reason = "This machine's AMD GPU cannot be used: ckprof has no kernels for gfx908."
    plan = Plan(PROBLEM, Flawed(), replace(describe("emu:gfx942"), fallback_reason=reason))
    with pytest.raises(DeviceError, match=r"(?s)gfx908.*--device emu:gfx942"):
        plan(**arrays)
