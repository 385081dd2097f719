"""What a first run on each AMD card would meet, with that card's arithmetic in the emulator."""

from math import inf

import numpy as np
import pytest

import ckprof
from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.checking.tolerance import (
    drift_on,
    input_scale,
    rounded,
    tolerance_for,
    worst_element,
)
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.profiling import Options, checked_problem
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32
from ckprof.registry.hardware.targets import TARGETS
from tests.kernels.faults.support import failures, one_per_family, problem_of
from tests.profiler.measure.flawed import bench_for, pointwise, trial
from tests.profiler.measure.test_checking import REASONS
from tests.registry.ops.gemm.support import AMD, gemm, widest

GFX90A, GFX1100 = describe("emu:gfx90a"), describe("emu:gfx1100")


@pytest.mark.parametrize("arch", AMD)
def test_every_family_of_the_main_job_passes(arch):
    device = describe(f"emu:{arch}")
    example = operation_named("grouped_conv_bwd_data_tile").example
    problem = checked_problem(example, device, Options(shrink=True))
    instances = one_per_family(problem, device.target).values()
    assert {"direct", "implicit_gemm"} <= {instance.kernel for instance in instances}
    assert not failures(device, [(problem, instance, 1) for instance in instances])


@pytest.mark.parametrize("arch", AMD)
def test_broken_kernels_are_rejected(arch):
    device, problem = open_device(describe(f"emu:{arch}")), pointwise(k=20, input=(150,))
    for flaw, reason in REASONS.items():
        bench = bench_for(device, problem)
        trial(bench, device, problem, "none")
        with pytest.raises(WrongError, match=reason):
            trial(bench, device, problem, flaw)
        bench.close()


@pytest.mark.parametrize("on_device", [False, True])
def test_wmma_passes_on_gfx11_only_because_its_drift_is_allowed(on_device, monkeypatch):
    device, problem = open_device(GFX1100), gemm(24, 40, 264, c_dtype="fp32")
    program = widest(problem, GFX1100.target).program(problem, GFX1100.target)
    executable = Executable.build(compiler_for(GFX1100), program)
    bench = bench_for(device, problem, on_device)
    bench.trial(executable, inf)
    monkeypatch.setattr("ckprof.profiler.measure.checking.case.drift_on", lambda *_: 0)
    with pytest.raises(WrongError, match="on small integers"):
        bench.trial(executable, inf)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_long_sum_on_wmma_stays_inside_the_drift(dtype):
    problem = gemm(16, 16, 2**14, dtype, c_dtype="fp32")
    assert not failures(GFX1100, [(problem, widest(problem, GFX1100.target), 1)])


@pytest.mark.parametrize("on_device", [False, True])
def test_one_lost_term_of_a_long_sum_fails_on_gfx11(on_device):
    device, problem = open_device(GFX1100), pointwise(n=1, c=1, input=(1,), k=100_000)
    with pytest.raises(WrongError, match="on small integers"):
        trial(bench_for(device, problem, on_device), device, problem, "dropped_term")


@pytest.mark.parametrize("output", [FP16, BF16, FP32], ids=str)
@pytest.mark.parametrize("length", [1, 576, 2**20, 2**30])
def test_the_drift_hides_no_lost_term_but_at_a_tie_of_the_output(output, length):
    problem = pointwise(k=length)
    term, drift = input_scale(problem) ** 2, drift_on(GFX1100.target, problem)
    tolerance = tolerance_for(problem, output, exact=True, drift=drift)
    for exact in np.arange(-40, 4200, 37.0)[:, None] * term:
        nearby = rounded(exact + np.array([-term / 4, term / 4]), output.numpy)
        for sum_found in (exact - drift, exact + drift):
            assert not worst_element(rounded(sum_found, output.numpy), exact, tolerance)
        for sum_found in (exact - term, exact + term):
            got = rounded(sum_found, output.numpy)
            assert worst_element(got, exact, tolerance) or got in nearby


def test_only_narrow_floats_on_gfx11_may_drift():
    drifting = {
        (target.name, dtype)
        for target in TARGETS.values()
        for dtype in ("fp16", "bf16", "fp8", "int8", "tf32", "fp32")
        if drift_on(target, gemm(8, 8, 8, dtype))
    }
    gfx11 = [name for name in TARGETS if name.startswith("gfx11")]
    assert drifting == {(it, d) for it in gfx11 for d in ("fp16", "bf16", "fp8")}


def test_fp16_attention_backward_passes_on_gfx90a():
    problem = problem_of("fmha_bwd --b 1 --h 1 --s 70 --s-k 200 --d 64 --dtype fp16")
    jobs = [(problem, it, 1) for it in one_per_family(problem, GFX90A.target).values()]
    assert any("mfma" in instance.type_string for _, instance, _ in jobs)
    assert not failures(GFX90A, jobs)


@pytest.mark.parametrize(
    ("line", "gradient"),
    [
        ("grouped_conv_bwd_data --g 2 --n 1 --k 16 --c 16 --filter 3 --input 6x6", "dy"),
        ("grouped_conv_bwd_weight --g 2 --n 1 --k 16 --c 16 --filter 3 --input 6x6", "dy"),
        ("gemm --m 16 --n 16 --k 64", "a"),
        ("gemm --m 16 --n 16 --k 64", "b"),
    ],
)
def test_small_fp16_gradients_survive_on_gfx90a(line, gradient):
    problem, random = problem_of(line), np.random.default_rng(0)
    inputs = {name: random.integers(1, 4, it.shape) for name, it in problem.inputs.items()}
    inputs[gradient] = random.integers(1, 1024, inputs[gradient].shape) * 2.0**-24
    inputs = {name: values.astype(np.float16) for name, values in inputs.items()}
    [(name, expected)] = problem.reference(inputs).items()
    instances = one_per_family(problem, GFX90A.target).values()
    assert any("mfma" in instance.type_string for instance in instances)
    for instance in instances:
        got = Plan(problem, instance, GFX90A)(**inputs)[name]
        np.testing.assert_array_equal(got, expected.astype(np.float16), instance.type_string)


@pytest.mark.parametrize("atom", ["mfma_16x16x16", "mfma_32x32x8"])
def test_one_vote_finds_a_lone_subnormal_in_any_fragment_on_gfx90a(atom):
    problem, random = gemm(64, 64, 64, c_dtype="fp32"), np.random.default_rng(0)
    found = [it for it in ckprof.instances("gemm", "gfx90a") if it.atom.name == atom]
    instance = next(it for it in found if not it.refusal(problem, GFX90A.target))
    plan = Plan(problem, instance, GFX90A)
    for turn in range(16):
        a, b = operands = np.zeros((2, 64, 64), np.float16)
        operands[turn % 2] = random.integers(1, 9, (64, 64))
        operands[1 - turn % 2].flat[random.integers(64 * 64)] = -(2.0**-24)
        np.testing.assert_array_equal(plan(a=a, b=b)["c"], a.astype(float) @ b)


@pytest.mark.parametrize(
    ("op", "guards"),
    [
        *((op, False) for op in ("grouped_conv_fwd", "moe_gemm", "scaled_gemm")),
        *((op, True) for op in ("grouped_conv_bwd_data", "gemm", "grouped_gemm", "fmha_fwd")),
    ],
)
def test_only_some_operations_pay_for_subnormals_on_gfx90a(op, guards):
    problem = operation_named(op).example.changed(dtype="fp16")
    instances = one_per_family(problem, GFX90A.target).values()
    on_mfma = [it for it in instances if "mfma" in it.type_string]
    launches = [it.program(problem, GFX90A.target).launches[0] for it in on_mfma]
    sources = [source_of(launch, GFX90A.target) for launch in launches]
    assert {"guards_subnormals = true" in source for source in sources} == {guards}


def test_a_tf32_gemm_on_gfx950_gives_inf_for_an_infinite_operand():
    device, problem = describe("emu:gfx950"), gemm(8, 8, 8, "tf32")
    a, b = np.ones((2, 8, 8), np.float32)
    a[1, 2] = np.inf
    got = Plan(problem, widest(problem, device.target), device)(a=a, b=b)["c"]
    np.testing.assert_array_equal(got, a @ b)
