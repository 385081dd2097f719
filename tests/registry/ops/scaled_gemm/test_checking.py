"""The check's data, its device reference, and what it must not let pass."""

import numpy as np
import pytest

from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import rounded, tolerance_for, typical_output
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.registry.ops.scaled_gemm.storage import numbers_of
from tests.judging import assert_all_pass
from tests.profiler.measure.flawed import kit_for
from tests.registry.ops.scaled_gemm.support import BLOCKS, MX, one_per_kernel, scaled

WEIGHTS = scaled(9, 40, 200, "fp16", b_dtype="int4", b_scale="64x1", preshuffle=True)
SIX_BITS = scaled(9, 20, 132, "bf6", b_dtype="fp6", **MX, stride_a=136, batch_count=(2,))
PROBLEMS = [
    WEIGHTS,
    SIX_BITS,
    scaled(20, 136, 4096, "bf8", **BLOCKS),
    scaled(20, 24, 512, "int8", a_scale="tensor", b_scale="column", c_dtype="fp16"),
    scaled(20, 24, 96, "fp4", a_scale="tensor", scale_dtype="e8m0"),
]


def inputs_of(arena, case):
    return {
        name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
        for name, tensor in case.problem.inputs.items()
    }


def objection(arena, case, answer):
    tensor = case.problem.outputs["c"]
    output = arena.allocate(tensor.span_bytes)
    arena.write(output, rounded(answer, tensor.dtype))
    return case.mismatch("c", output, tolerance_for(case.problem, tensor.element, case.exact))


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.describe())
def test_zeros_and_missing_or_misplaced_scales_fail(problem):
    with Arena(open_device(describe("emu:sm_80")), 0) as arena:
        case = HostCase(arena, problem, 0, exact=False)
        case.solve()
        inputs = inputs_of(arena, case)
        right = problem.reference(inputs)["c"]
        assert np.abs(right).max() < 8 * typical_output(problem)
        assert np.isfinite(rounded(right, problem.output_type.numpy).astype(float)).all()
        assert objection(arena, case, right) is None
        assert objection(arena, case, 0 * right)
        for name in (scales.name for scales in problem.scales.values()):
            shifted = [
                np.roll(inputs[name], 1, axis) for axis in (-1, -2) if inputs[name].shape[axis] > 1
            ]
            for wrong in (np.ones_like(inputs[name]), *shifted):
                assert objection(arena, case, problem.reference({**inputs, name: wrong})["c"])


@pytest.mark.parametrize("spec", ["emu:sm_80", pytest.param(None, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("problem", [WEIGHTS, SIX_BITS], ids=["int4", "fp6"])
@pytest.mark.parametrize("exact", [False, True])
def test_the_device_makes_varied_data_and_agrees_with_numpy(spec, problem, exact):
    device = open_device(describe(spec))
    with Arena(device, 0) as arena:
        case = DeviceCase(arena, problem, 0, exact, kit_for(device, problem))
        case.solve()
        inputs = inputs_of(arena, case)
        weights = numbers_of(problem, "b", inputs["b"])
        if exact:
            assert set(weights.astype(float).ravel()) == {-2, -1, 1, 2}
        else:
            assert len(np.unique(weights.view(np.uint8))) == 2**problem.b_type.bits
        assert len(np.unique(inputs["b_scale"].astype(float))) > 1
        right = problem.reference(inputs)["c"]
        assert case.changed_input() is None
        assert objection(arena, case, right) is None
        assert objection(arena, case, 1.02 * right)


@pytest.mark.parametrize("problem", PROBLEMS[:2], ids=["int4", "fp6"])
def test_right_kernels_pass(problem):
    device = describe("emu:gfx942")
    assert_all_pass(device, [(problem, one_per_kernel(problem, device.target), 1)])
