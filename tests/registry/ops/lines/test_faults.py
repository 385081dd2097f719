"""The ways in which such kernels are known to break. The emulator also watches for races."""

from dataclasses import replace

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.source import blank_argument
from ckprof.registry.core.launch import MAX_BLOCKS
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_all_pass, sample
from tests.kernels.faults.support import failures
from tests.registry.ops.lines.support import EMULATORS, drawn, one_of_each_kind, plans, problem_of

HOPPER = replace(EMULATORS[0], sanitized=True)
ROUND = 256 * 4 * 8
"""The elements of fp16 that most blocks load at once."""
CASES = {
    "tails": [
        f"{op} {count * ROUND + tail}"
        for op in ("layernorm_bwd --n 2 --c", "softmax --lengths")
        for count, tail in ((1, -8), (1, 1), (2, 0), (3, -1), (3, 8))
    ],
    "empty slices": [
        f"layernorm_fwd --n 1 --c {ROUND + 8}",
        "bnorm_fwd --n 257 --c 40 --momentum 0.5",
        "reduce --lengths 65x8 --axes 0 --reduce-op min --return-index true",
    ],
    "gaps": [
        "softmax --lengths 5,301 --strides 303,1 --beta 2",
        "softmax_bwd --lengths 3,70,16 --strides 2000,24,1 --axes 1",
        "reduce --lengths 9,5,24 --strides 200,32,1 --axes 0 --reduce-op product",
        "permute --lengths 9,5,24 --strides 200,32,1 --order 2,0,1",
    ],
    "factors that apply once": [
        f"reduce --lengths 2x{5 * ROUND} --axes 1 --reduce-op norm2 --alpha 3 --beta -2",
        "bnorm_fwd --n 900 --c 16 --momentum 0.3 --residual true --activation relu",
    ],
    "rows taken as one": [
        "bnorm_bwd --n 4 --c 3 --input 6x10",
        "bnorm_infer --n 2 --c 144 --input 4x6",
        "groupnorm_bwd --n 2 --c 6 --groups 2 --input 10x6",
        "layernorm_bwd_gamma_beta --n 64 --c 21",
        "softmax --lengths 3,40,5 --axes 1",
        "reduce --lengths 600x6 --axes 0 --reduce-op max --return-index true",
        "reduce --lengths 3,24,2,7 --axes 1 --order 3,0,2",
    ],
    "holes": [
        f"pool_bwd --n 2 --c 4 --layout {layout} --reduce-op {kind} {geometry}"
        for layout in ("NHWC", "NCHW")
        for kind in ("max", "average")
        for geometry in (
            "--input 5x8 --filter 2 --strides 3",
            "--input 7x24 --filter 3 --strides 2 --dilations 2",
            "--input 6x16 --filter 3x4 --strides 2x3 --left-pads 1 --ceil-mode true",
            "--input 4x32 --filter 1x3 --strides 1x16 --left-pads 0x2",
        )
    ],
}


def jobs_of(kind, device):
    problems = map(problem_of, CASES[kind])
    return [(it, instance, 1) for it in problems for instance in one_of_each_kind(it, device)]


@pytest.mark.parametrize("kind", CASES)
def test_on_the_emulator(kind):
    jobs = jobs_of(kind, HOPPER)
    if kind in ("factors that apply once", "rows taken as one"):
        jobs = [job for job in jobs if job[1].schedule == "split"]
    assert not failures(HOPPER, sample(jobs, 1))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CASES)
def test_on_the_gpu(gpu, kind):
    assert_all_pass(gpu, [(problem, [it], 1) for problem, it, _ in jobs_of(kind, gpu)])


def test_a_nan_stays_in_its_own_channel(devices):
    problem = problem_of("bnorm_fwd --n 4 --c 3 --input 6x10")
    inputs = drawn(problem)
    inputs["x"][3, 1, 5, 9] = np.nan
    for plan in plans(problem, devices, schedule="split"):
        is_nan = np.isnan(plan(**inputs)["y"])
        assert is_nan.mean((0, 2, 3)).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "line",
    [
        f"layernorm_bwd --n {2**31 + 1} --c 2",
        "groupnorm --n 65536 --c 65536 --groups 65536 --input 2",
        f"softmax --lengths 2,8 --strides {2**31},1",
        f"reduce --lengths 2,{2**32} --axes 0",
        "permute --lengths 65536,65536,3 --order 0,2,1",
    ],
)
@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_many_lines_and_far_offsets_fit_the_launch(line, arch):
    problem, device = problem_of(line), replace(HOPPER, target=TARGETS[arch])
    for instance in one_of_each_kind(problem, device):
        assert instance.offset_bits == 64
        for launch in instance.program(problem, device.target).launches:
            assert 0 < launch.blocks <= MAX_BLOCKS
            blank_argument(launch)  # It refuses a number that its member cannot hold.
