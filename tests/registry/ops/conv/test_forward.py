"""What only forward convolution has: fused epilogues, int8, and merged groups that mix."""

import random

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.ops.conv import batches
from tests.judging import assert_exact, small_integers
from tests.registry.ops.conv.support import FWD, conv, run, supporting

GROUPED = "2 5 2 8 8 3 2 7 9 2 1 1 2 1 0 2 1"


@pytest.fixture(params=["sm_80", "gfx942"])
def device(request):
    return describe(f"emu:{request.param}")


@pytest.mark.parametrize(
    ("fusion", "layout", "fields"),
    [
        ("bias_clamp", "NHWGC", {"merged_groups": 4}),
        ("bias_clamp", "NGCHW", {"epilogue": "direct"}),
        ("clamp", "NHWGC", {"merged_groups": 1}),
    ],
)
def test_bias_and_clamp(device, fusion, layout, fields):
    problem = conv(GROUPED, "fp16", FWD, layout=layout, fusion=fusion, floor=-9, ceiling=20)
    y = problem.reference(small_integers(problem))["y"]
    assert (y.min(), y.max(), len(np.unique(y))) == (-9, 20, 30)
    found = supporting(problem, device.target, **fields)
    assert_exact(problem, random.Random(device.spec).choice(found), device)


def test_only_kernels_that_apply_an_epilogue_to_whole_sums_take_one():
    target = describe("emu:sm_90a").target
    plain, fused = (conv(GROUPED, op=FWD, fusion=name) for name in ("none", "clamp"))
    assert supporting(fused, target, 1, kernel="implicit_gemm")
    assert supporting(plain, target, 2, kernel="implicit_gemm")
    assert not supporting(fused, target, 2, kernel="implicit_gemm")


def test_the_limits_of_a_clamp_are_not_compiled_in(device):
    problems = [conv(GROUPED, op=FWD, fusion="clamp", ceiling=limit) for limit in (6, 100)]
    instance = supporting(problems[0], device.target)[0]
    [first], [second] = (instance.program(each, device.target).launches for each in problems)
    assert first != second
    assert source_of(first, device.target) == source_of(second, device.target)


@pytest.mark.parametrize("fusion", ["clamp", "bias_clamp"])
@pytest.mark.parametrize("arguments", ["", f"1 1 0 1 1 0 1 {GROUPED}"])
def test_cks_names_choose_the_epilogue(fusion, arguments):
    [problem] = ckprof.parse(f"{FWD}_{fusion} {arguments}")
    assert (problem.fusion.name, problem.floor, problem.ceiling) == (fusion, 0, 2048)
    assert ("bias" in problem.inputs) == (fusion == "bias_clamp")


@pytest.mark.parametrize("split_k", [1, 2])
def test_int8_sums_in_int32_and_wraps_around(device, split_k):
    problem = conv("1 1 1 16 2048 1 3 1 1 0 0", "int8", FWD)
    inputs = {name: np.full(tensor.shape, 127, np.int8) for name, tensor in problem.inputs.items()}
    inputs["x"][:, :, 0] = 0
    total = 2047 * 127 * 127
    assert np.float32(total) != np.float64(total)
    y = run(problem, supporting(problem, device.target, split_k)[0], device, inputs, split_k)
    assert (y == np.int64(total).astype(np.int8)).all()


@pytest.mark.parametrize(
    ("arch", "layout", "split_k"),
    [
        ("sm_80", "NGCHW", 1),
        ("gfx942", "NHWGC", 3),
        ("gfx90a", "NHWGC", 1),
        ("gfx1100", "NGCHW", 1),
    ],
)
def test_an_int32_output_keeps_every_bit_of_the_sums(arch, layout, split_k):
    torch = pytest.importorskip("torch")
    line, device = "2 2 1 16 160 3 3 4 5 1 1 1 1 1 0 1 0", describe(f"emu:{arch}")
    problem = conv(line, "int8", FWD, layout=layout, int32_output=True)
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.integers(110, 128, it.shape, np.int8) for name, it in problem.inputs.items()
    }
    x, w = (torch.from_numpy(inputs[name]).double() for name in "xw")
    expected = [torch.conv2d(x[g], w[g], padding=(1, 0)).numpy() for g in range(problem.g)]
    assert np.max(expected) > 2**24
    for instance in (supporting(problem, device.target, split_k)[index] for index in (0, -1)):
        y = run(problem, instance, device, inputs, split_k)
        assert (y == expected).all()


def test_the_parts_of_a_batch_count_four_bytes_for_an_int32_output(device):
    problem = conv("2 1 3 256 16 1 1 1024 1024 1 1 1 1 0 0 0 0", "int8", FWD, int32_output=True)
    instance = supporting(problem, device.target, offset_bits=32)[0]
    assert len(instance.program(problem, device.target).launches) == 3


def test_a_batch_that_runs_in_parts_keeps_the_whole_bias(device, monkeypatch):
    problem = conv("1 2 3 8 8 1 50 1 1 0 0", op=FWD, fusion="bias_clamp", layout="NGCHW")
    monkeypatch.setattr(batches, "OFFSET_LIMIT_BYTES", problem.x.span_bytes - 1)
    instance = supporting(problem, device.target, offset_bits=32)[0]
    entries = [launch.entry for launch in instance.program(problem, device.target).launches]
    assert entries.count("implicit_gemm_fwd") == 2
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("merged", [1, 4])
def test_a_nan_reaches_only_its_own_group(device, merged):
    problem = conv(GROUPED, op=FWD)
    inputs = small_integers(problem)
    inputs["x"][1] = np.nan
    y = run(problem, supporting(problem, device.target, merged_groups=merged)[0], device, inputs)
    assert [group for group in range(5) if np.isnan(y[group]).any()] == [1]
