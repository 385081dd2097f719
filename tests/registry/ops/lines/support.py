"""Running the operations that are bound by memory, and comparing them with PyTorch in fp64."""

import os
import random

import numpy as np

import ckprof
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.plan import Plan
from tests.judging import small_hopper

# They have different wave sizes, and the first has clusters.
EMULATORS = [small_hopper(), describe("emu:gfx942")]


def problem_of(line):
    [problem] = ckprof.parse(line)
    return problem


def one_of_each_kind(problem, device):
    """The instance with the best estimate for each schedule, cluster or none, and offset width."""
    offered = ckprof.instances(problem.op, device.target.name, dtype=problem.dtype.name)
    kinds = {}
    for candidate in shortlist(problem, offered, device.target, Options())[0]:
        fields = candidate.instance.fields
        kind = fields.get("schedule"), fields.get("cluster", 1) > 1, fields["offset_bits"]
        kinds.setdefault(kind, candidate.instance)
    assert kinds, f"nothing supports {problem.describe()}"
    return list(kinds.values())


def plans(problem, devices, **fields):
    """A plan of each kind that has these fields. The emulator takes a seeded one of them."""
    found = [
        (instance, device)
        for device in devices
        for instance in one_of_each_kind(problem, device)
        if fields.items() <= instance.fields.items()
    ]
    assert found or not devices[0].emulated
    if devices[0].emulated and not os.environ.get("CKPROF_TEST_ALL"):
        found = [random.Random(problem.describe()).choice(found)]
    return [Plan(problem, *each) for each in found]


def drawn(problem, mean=0):
    """Normal numbers for every input. `mean` moves those of x."""
    rng = np.random.default_rng(0)
    return {
        name: (rng.standard_normal(it.shape) + mean * (name == "x")).astype(it.dtype)
        for name, it in problem.inputs.items()
    }


def exact(array):
    import torch

    return torch.from_numpy(np.array(array, np.float64))


def assert_gives(plans, inputs, expected, error=2e-6):
    """Each output is right to one rounding, and to `error` of its largest value, and repeats."""
    for plan in plans:
        got, again = plan(**inputs), plan(**inputs)
        assert got.keys() <= expected.keys()
        for name, found in got.items():
            wanted = expected[name].detach().numpy().reshape(found.shape)
            size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            where = f"{name} of {plan.instance.type_string} on {plan.device.spec}"
            element = plan.problem.outputs[name].element
            rounding = 0 if element.is_integer else element.unit_roundoff
            np.testing.assert_allclose(
                found.astype(float), wanted, rounding, error * size, err_msg=where
            )
            assert found.tobytes() == again[name].tobytes(), where
