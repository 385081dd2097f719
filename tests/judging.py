"""Ways to judge a kernel that the tests of every operation share."""

import os
import random
from dataclasses import replace

import numpy as np

from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena, poison_of
from ckprof.profiler.measure.checking.tolerance import rounded, tolerance_for
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.profiling import Options, Profiler
from tests.profiler.measure.flawed import kit_for


def sample(items, count):
    """A seeded few, or all if CKPROF_TEST_ALL is set."""
    if os.environ.get("CKPROF_TEST_ALL") or len(items) <= count:
        return items
    return random.Random(0).sample(items, count)


def small_hopper(compute_units=2):
    """An emulated H100 with so few SMs that each persistent block takes many work tiles."""
    device = describe("emu:sm_90a")
    card = device.target.card.model_copy(update={"compute_units": compute_units})
    return replace(device, target=device.target.model_copy(update={"card": card}))


def small_integers(problem, seed=0):
    """Inputs whose sums are exact in fp32, so that a result can be compared bit for bit."""
    rng = np.random.default_rng(seed)

    def draw(shape):
        real = rng.integers(-3, 4, shape)
        return real + 1j * rng.integers(-3, 4, shape) if problem.dtype.is_complex else real

    # What a stride of 0 repeats must be equal.
    return {
        name: np.broadcast_to(
            draw([n if stride else 1 for n, stride in zip(it.shape, it.strides, strict=True)]),
            it.shape,
        ).astype(it.dtype)
        for name, it in problem.inputs.items()
    }


def assert_exact(problem, instance, device, split_k=1):
    """For real problems without a smooth function in their fusion."""
    inputs = small_integers(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)
    where = f"{instance.type_string} on {device.spec}, split-K {split_k}: {problem.describe()}"
    for name, expected in problem.reference(inputs).items():
        assert_rounded_from(got[name], expected, device, where)


def drift_of(device):
    """How far a short sum of small integers may be from exact. Only gfx11's WMMA is off."""
    return 2**-9 if "wmma_16x16x16_gfx11" in device.target.atoms else 0


def assert_rounded_from(got, expected, device, where=""):
    """Bit for bit, apart from the device's drift before the rounding."""
    drift = 0 if got.dtype.kind == "i" else drift_of(device)
    lowest, highest = (
        rounded(expected + shift, got.dtype).astype(np.float64) for shift in (-drift, drift)
    )
    got = got.astype(np.float64)
    np.testing.assert_array_equal(
        got, np.where(got >= lowest, got.clip(max=highest), lowest), where
    )


def assert_all_pass(device, jobs, top=None):
    """By the profiler's own check. A job is a problem, its instances and a split-K."""
    options = {"time": False, "resources": False, "top": top}
    jobs = [(p, found, Options(split_k=split_k, **options)) for p, found, split_k in jobs]
    failures = []
    with Profiler(device) as profiler:
        for job in jobs:
            profiler.compile_ahead(*job)
        for problem, instances, chosen in jobs:
            results = profiler.profile(problem, instances, chosen).results
            tried = [result for result in results if result.status != "pruned"]
            assert len(tried) >= (top or len(instances)) > 0, problem.describe()
            failures += [
                f"{problem.op} {problem.describe()}: {result.instance.type_string}, "
                f"split-K {result.split_k}: {result.reason}"
                for result in tried
                if result.status != "ok"
            ]
    assert not failures, "\n".join(failures)


def assert_references_agree(problem):
    """Run the reference for GPUs on the emulator, and judge NumPy's outputs by it."""
    device = open_device(describe("emu:gfx942"))
    with Arena(device, 0) as arena:
        case = DeviceCase(arena, problem, 0, False, kit_for(device, problem))
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        for name, values in problem.reference(inputs).items():
            tensor = problem.outputs[name]
            stored = np.full(tensor.span_bytes, poison_of(tensor.element), np.uint8).view(
                tensor.dtype
            )
            logical_view(stored, tensor)[...] = (
                np.rint(values) if tensor.element.is_integer else values
            )
            arena.write(output := arena.allocate(tensor.span_bytes), stored)
            assert case.mismatch(name, output, tolerance_for(problem, tensor.element)) is None
