"""Kernels that are broken on purpose are rejected, by NumPy and by the checking kernels alike."""

import re

import numpy as np
import pytest

from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.checking.device_case import DeviceCase, stays_on_device
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import EXACT, SMALLEST_MAGNITUDE, tolerance_for
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.profiler.select.profiling import Options, Profiler
from ckprof.registry.core.problem import Tensor
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem
from tests.profiler.measure.flawed import Flawed, bench_for, kit_for, pointwise, trial

LAST = r"dx\[0, 1, 4, \d+\]"
REASONS = {
    "no_write": r"dx\[0, 0, 0, 0\] is nan, expected -?\d",
    "dropped_tile": r"dx\[.*\] is -?\d.*, expected -?\d",
    "dropped_term": rf"{LAST} is -?\d.*, expected -?\d",
    "one_nan": f"{LAST} is nan",
    "zeros": r"dx\[.*\] is 0, expected",
    "past_the_end": "wrote past the end of dx",
    "before_the_start": "wrote before the start of dx, at byte -2 ",
    "past_the_workspace": "wrote past the end of workspace, at byte 16 of its 16",
    "reads_past_the_end": f"{LAST} is nan",
    "changes_input": "changed its input dy",
    "accumulates": r"dx\[0, 0, 0, 0\] is nan",
    "narrow_sums": r"dx\[.*\] is -?\d.*, expected -?\d",
    "trusts_workspace": f"{LAST} is nan",
    "masks_by_zero": r"with Inf and NaN planted, dx\[.*\] is nan, expected -?\d",
    "drops_nan": r"with Inf and NaN planted, dx\[.*\] is 0, expected nan$",
}
DEVICES = ["emu:sm_80", pytest.param(None, marks=pytest.mark.gpu, id="gpu")]


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("flaw", REASONS)
def test_a_flaw_is_caught_right_after_a_correct_candidate(flaw, on_device):
    device, problem = open_device(describe("emu:sm_80")), pointwise(k=20, input=(450,))
    bench = bench_for(device, problem, on_device=on_device)
    trial(bench, device, problem, "none")
    with pytest.raises(WrongError, match=REASONS[flaw]):
        trial(bench, device, problem, flaw)


@pytest.mark.parametrize(
    ("spec", "length"),
    [
        ("emu:sm_80", 7),
        pytest.param(None, 7, marks=pytest.mark.gpu),
        pytest.param(None, 50_001, marks=pytest.mark.gpu),
    ],
)
def test_broken_kernels_never_win(spec, length):
    sound = [Flawed(cost=2), Flawed(cost=3)]
    instances = [*(Flawed(flaw=flaw) for flaw in REASONS), *sound]
    with Profiler(describe(spec)) as profiler:
        report = profiler.profile(pointwise(input=(length,)), instances, Options(resources=False))
    assert {result.instance for result in report.results[:2]} == set(sound)
    assert [result.status for result in report.results] == ["ok"] * 2 + ["wrong"] * len(REASONS)
    for result in report.results[2:]:
        assert re.search(REASONS[result.instance.flaw], result.reason)
        assert result.timing is None


def test_the_exact_pass_catches_one_lost_term_of_a_long_sum():
    device, problem = open_device(describe("emu:sm_80")), pointwise(n=1, c=1, input=(1,), k=100_000)
    assert tolerance_for(problem, FP16).absolute > 1
    with pytest.raises(WrongError, match="on small integers"):
        trial(bench_for(device, problem), device, problem, "dropped_term")


@pytest.mark.parametrize("spec", DEVICES)
@pytest.mark.parametrize("dtype", [FP16, BF16, FP32], ids=str)
@pytest.mark.parametrize("exact", [False, True])
def test_the_device_agrees_with_numpy_on_varied_data(spec, dtype, exact):
    problem = ConvBwdDataProblem(
        dtype=dtype, g=2, n=2, k=9, c=3, filter=(2, 4), input=(9, 14), strides=(2, 3),
        dilations=(2, 1), left_pads=(1, 2), right_pads=(0, 3),
    )  # fmt: skip
    device = open_device(describe(spec))
    with Arena(device, 0) as arena:
        case = DeviceCase(arena, problem, 0, exact, kit_for(device, problem))
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        values = inputs["dy"].astype(float)
        assert 0.4 < (values > 0).mean() < 0.6
        if exact:
            assert set(abs(values).flat) == {1, 2}
        else:
            assert SMALLEST_MAGNITUDE <= abs(values).min() < 0.1 < 0.9 < abs(values).max() <= 1

        flat, output = np.empty(problem.x.span, dtype.numpy), arena.allocate(problem.x.span_bytes)
        logical_view(flat, problem.x)[...] = problem.reference(inputs)["dx"]
        tolerance = EXACT if exact else tolerance_for(problem, dtype)
        arena.write(output, flat)
        assert case.mismatch("dx", output, tolerance) is None
        logical_view(flat, problem.x)[1, 0, 2, 5, 7] += 1
        arena.write(output, flat)
        assert case.mismatch("dx", output, tolerance).startswith("dx[1, 0, 2, 5, 7] is")


@pytest.mark.parametrize("on_device", [False, True])
def test_data_follow_from_the_seed(on_device):
    device, problem = open_device(describe("emu:sm_80")), pointwise()
    with Arena(device, 0) as arena:

        def data(seed, name):
            kit = [kit_for(device, problem)] * on_device
            case = (DeviceCase if on_device else HostCase)(arena, problem, seed, False, *kit)
            return arena.read(case.inputs[name], np.uint8, count=100).tobytes()

        assert data(1, "dy") == data(1, "dy")
        assert len({data(1, "dy"), data(1, "w"), data(2**32 + 1, "dy")}) == 3


class Gapped(ConvBwdDataProblem):
    @property
    def x(self):
        packed = super().x
        return Tensor(packed.shape, tuple(2 * stride for stride in packed.strides), self.dtype)


def test_a_write_into_a_gap_is_caught():
    problem = Gapped(**dict(pointwise()))
    with Arena(open_device(describe("emu:sm_80")), 0) as arena:
        case = HostCase(arena, problem, 0, exact=True)
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        output = arena.allocate(problem.x.span_bytes)
        flat = arena.read(output, np.float16)
        logical_view(flat, problem.x)[...] = problem.reference(inputs)["dx"]
        arena.write(output, flat)
        assert case.mismatch("dx", output, EXACT) is None
        flat[1] = 0
        arena.write(output, flat)
        assert case.mismatch("dx", output, EXACT) == "wrote into a gap of dx"


@pytest.mark.gpu
def test_one_nan_past_two_to_the_31_elements_is_found(gpu):
    problem = pointwise(n=2049, k=1, c=1024, input=(1024,))
    if gpu.memory_bytes < 16 * problem.x.size:
        pytest.skip("needs 35 GB of device memory")
    assert stays_on_device(problem, gpu)
    with Profiler(gpu) as profiler:
        report = profiler.profile(problem, [Flawed(), Flawed(flaw="one_nan")], Options(time=False))
    assert [result.status for result in report.results] == ["ok", "wrong"]
    assert report.results[1].reason.startswith("dx[0, 2048, 1023, 1023] is nan")
