"""The check in fp64 and complex numbers, and the stand-ins that it runs on the emulator."""

import random

import numpy as np
import pytest

from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import tolerance_for
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.contraction.matrices import Matrices
from tests.profiler.measure.flawed import kit_for
from tests.registry.ops.contraction.support import KINDS, contraction, random_problem, supporting


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [
        ("fp64", {}),
        ("cfp64", {"alpha": 1.1 + 1.2j, "beta": 2j}),
        ("fp32", {"compute_type": "bf16"}),
    ],
)
@pytest.mark.parametrize("on_device", [False, True])
def test_numpys_answer_passes_and_one_of_less_precision_fails(dtype, fields, on_device):
    problem = contraction("skml,lnsk->nsm", "s=2 k=3 l=7 m=66 n=5", dtype, **fields)
    device, e = open_device(describe("emu:gfx942")), problem.tensor("e")
    with Arena(device, 0) as arena:
        kit = [kit_for(device, problem)] if on_device else []
        case = (DeviceCase if on_device else HostCase)(arena, problem, 0, False, *kit)
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        output = arena.allocate(e.span_bytes)

        def mismatch(values):
            arena.write(output, np.ascontiguousarray(values, e.dtype))
            return case.mismatch("e", output, tolerance_for(problem, e.element))

        right = problem.reference(inputs)["e"]
        assert mismatch(right) is None
        coarse = {"fp64": np.float32, "cfp64": np.complex64, "fp32": np.float16}[dtype]
        assert mismatch(right.astype(coarse))
        assert mismatch(problem.reference({**inputs, "a": inputs["a"].astype(coarse)})["e"])
        if e.element.is_complex:
            right[4, 1, 65] = right[4, 1, 65].conjugate()
            assert mismatch(right).startswith("e[4, 1, 65, 1] is")


def test_a_stand_in_is_small_and_admits_the_same_vectors():
    problem = contraction(
        "aebf,fdec->abcd", "a=72 b=71 c=72 d=72 e=72 f=72", strides_e=(2**20, 2**13, 80, 1)
    )
    small, target = problem.shrink(2**24), TARGETS["gfx942"]
    assert small.flop <= 2**24
    assert small.tensor("e").distinct < small.tensor("e").span < 2**18
    assert Matrices.of(small).layout == Matrices.of(problem).layout
    assert supporting(small, target) == supporting(problem, target)


def test_the_batch_is_the_first_shared_mode():
    assert contraction("qbk,bnk->qbn", "q=3 b=1 n=4 k=5").with_batch(9) == contraction(
        "qbk,bnk->qbn", "q=3 b=9 n=4 k=5"
    )


def test_hopper_takes_any_16_bit_expression():
    rng = random.Random(0)
    for fields in KINDS[:2] * 20:
        problem = random_problem(rng, aligned=rng.random() < 0.5, beta=1, **fields)
        assert supporting(problem, TARGETS["sm_90a"], kernel="hopper"), problem.describe()
