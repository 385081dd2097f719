"""No operation has a check that cannot fail, or one that outgrows the memory unannounced."""

from dataclasses import replace

import numpy as np
import pytest

from ckprof.profiler.measure.checking.checker import Checker, WrongError
from ckprof.profiler.measure.checking.memory import Arena, poison_of
from ckprof.profiler.measure.checking.tolerance import rounded
from ckprof.profiler.measure.footprint import room_for_workspace
from ckprof.profiler.measure.worker import Worker
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.select.profiling import Options, Profiler, checked_problem
from ckprof.registry.errors import OutOfMemoryError
from ckprof.registry.hardware.targets import MIB
from tests.kernels.faults.support import EMULATOR, one_per_family, problem_of

GPU = replace(EMULATOR, spec="cuda:0", emulated=False, memory_bytes=48 * 1024 * MIB)
LONG = "--m 5 --n 8 --k 4096"
# With the input of which one tile of the reduction is dropped, and the axis that it lies along.
LINES = {
    "grouped_conv_fwd --n 1 --k 8 --c 4096 --filter 1 --input 5": ("x", 2),
    "grouped_conv_fwd --n 1 --k 8 --c 4096 --filter 1 --input 5 --fusion bias_clamp": ("x", 2),
    "grouped_conv_bwd_data --n 1 --k 4096 --c 8 --filter 1 --input 5 --dtype bf16": ("dy", 2),
    "grouped_conv_bwd_weight --n 4096 --k 8 --c 8 --filter 1 --input 1 --dtype bf16": ("x", 1),
    f"gemm {LONG} --dtype bf16": ("a", 1),
    f"gemm {LONG} --dtype int8": ("a", 1),
    f"gemm {LONG} --dtype fp8 --c-dtype fp8": ("a", 1),
    f"gemm {LONG} --dtype tf32": ("a", 1),
    f"gemm {LONG} --fusion add_add_fastgelu": ("a", 1),
    f"gemm {LONG} --fusion bilinear --alpha 0.001": ("a", 1),
    f"grouped_gemm {LONG}": ("a[0]", 1),
    f"gemm_ab_scale {LONG}": ("a", 1),
    f"gemm_b_scale {LONG}": ("a", 1),
    f"gemm_mx {LONG} --dtype fp4": ("a", 1),
    'contraction "mk,nk->mn" m=5 n=8 k=4096 --dtype bf16': ("a", 1),
    'contraction "mk,nk->mn" m=5 n=8 k=4096 --dtype cfp32 --beta 1': ("a", 1),
    "moe_gemm --tokens 5 --experts 3 --top-k 2 --n 8 --k 4096 --combine true": ("a", -1),
    "pool_fwd --n 1 --c 8 --input 4096 --filter 4096 --reduce-op average --dtype bf16": ("x", 2),
    "layernorm_fwd --n 5 --c 4096 --dtype bf16": ("x", 1),
    "bnorm_bwd --n 4096 --c 8 --dtype bf16": ("dy", 0),
    "softmax --lengths 5x4096": ("x", 1),
    "softmax_bwd --lengths 5x4096": ("dy", 1),
    "reduce --lengths 5x4096 --axes 1 --reduce-op mean --dtype bf16": ("x", 1),
    "fmha_fwd --b 1 --h 1 --s 5 --s-k 4096 --d 32": ("v", 2),
    "fmha_bwd --b 1 --h 1 --s 5 --s-k 4096 --d 32": ("k", 2),
}


def passes(checker, problem, answer):
    """Whether outputs that `answer` makes of each case's inputs pass every case."""
    arena = checker.real.arena
    for case in checker.cases:
        checker.poison_outputs(case)
        inputs = {
            name: logical_view(arena.read(case.inputs[name], it.dtype), it)
            for name, it in problem.inputs.items()
        }
        with np.errstate(invalid="ignore"):
            outputs = answer(inputs)
        for name, values in outputs.items():
            tensor = problem.outputs[name]
            flat = np.full(tensor.span_bytes, poison_of(tensor.element), np.uint8).view(
                tensor.dtype
            )
            logical_view(flat, tensor)[...] = rounded(values, tensor.dtype)
            arena.write(checker.outputs[name], flat)
        try:
            checker.judge(case, arena.allocate(0))
        except WrongError:
            return False
    return True


@pytest.mark.parametrize("line", LINES)
def test_no_write_zeros_one_nan_and_a_dropped_tile_fail(line):
    problem, (name, axis) = problem_of(line), LINES[line]

    def zeros(inputs):
        return {name: 0 * values for name, values in problem.reference(inputs).items()}

    def one_nan(inputs):
        outputs = problem.reference(inputs)
        next(iter(outputs.values())).flat[-1] = np.nan
        return outputs

    def dropped_tile(inputs):
        np.moveaxis(inputs[name], axis, 0)[64:96] = 0
        return problem.reference(inputs)

    flaws = [lambda _: {}, zeros, dropped_tile] + [one_nan] * (not problem.dtype.is_integer)
    with Arena(open_device(EMULATOR), 0) as arena:
        checker = Checker(arena, problem, seed=0, kit=None)
        assert passes(checker, problem, problem.reference)
        assert [passes(checker, problem, flaw) for flaw in flaws] == [False] * len(flaws)


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("gemm --m 1000000 --n 1000000 --k 1000000", "5,722,046 MiB for tensors"),
        ("gemm --m 80000 --n 80000 --k 8", "73,242 MiB for the reference"),
        (f"gemm --m 2 --n 8 --k 8 --stride-a {2**34}", "65,536 MiB for the check's other inputs"),
        ("fmha_bwd --b 1 --h 1 --s 60000 --d 32 --bias added --dbias true", "for the reference"),
    ],
)
def test_what_does_not_fit_a_gpu_is_refused_by_its_parts(line, part):
    with pytest.raises(OutOfMemoryError, match=f"(?s)cuda:0 has 49,152 MiB.*{part}"):
        room_for_workspace(problem_of(line), GPU, Options())


def test_the_rotation_counts():
    problem, small = problem_of("gemm --m 1024 --n 1024 --k 1024"), 64 * MIB
    assert room_for_workspace(problem, replace(GPU, memory_bytes=small), Options(time=False))
    with pytest.raises(OutOfMemoryError, match="for rotation"):
        room_for_workspace(problem, replace(GPU, memory_bytes=small), Options())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("grouped_conv_fwd --n 1 --k 8 --c 8 --filter 1 --input 1x1 --left-pads 40000", "memory"),
        ("grouped_conv_fwd --n 1 --k 1 --c 1 --filter 999x999 --input 1x1 --left-pads 999", "FLOP"),
    ],
)
def test_what_cannot_be_shrunk_is_refused_before_any_work(cli, monkeypatch, line, cause):
    monkeypatch.delattr("ckprof.profiler.select.profiling.shortlist")
    outcome = cli(f"run {line} --device {EMULATOR.spec}")
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize(
    "line",
    [
        "gemm --m 1000000 --n 1000000 --k 1000000",
        f"gemm --m 2 --n 8 --k 8 --stride-a {2**40}",
        "fmha_fwd --b 1 --h 1 --s 1 --s-k 300 --d 64 --page-block-size 128 --cache-size 1000000",
        "moe_gemm --tokens 1000000 --experts 1024 --top-k 8 --n 65536 --k 65536",
        "pool_fwd --n 1000 --c 4096 --input 4096x4096 --filter 3",
        "groupnorm_bwd --n 1000 --c 4096 --input 256x256 --groups 32",
        "reduce --lengths 1000000,1000000 --axes 0",
        'contraction "mk,nk->mn" m=1000000 n=1000000 k=0',
    ],
)
def test_the_stand_in_for_a_huge_problem_is_small(line):
    options = Options(shrink=True)
    stand_in = checked_problem(problem_of(line), EMULATOR, options)
    assert room_for_workspace(stand_in, replace(EMULATOR, memory_bytes=4096 * MIB), options)


def test_a_workspace_that_does_not_fit_costs_that_candidate_and_starts_no_kernel(monkeypatch):
    monkeypatch.setattr(Worker, "start", lambda self: None)
    monkeypatch.setattr(Worker, "set_up", lambda self, task: None)
    problem, options = (
        problem_of("gemm --m 9 --n 24 --k 200"),
        Options(split_k=4096, resources=False),
    )
    instance, *_ = one_per_family(problem, EMULATOR.target, options.split_k).values()
    with Profiler(replace(EMULATOR, memory_bytes=32 * MIB)) as profiler:
        [result] = profiler.profile(problem, [instance], options).results
    assert result.status == "unsupported"
    assert result.reason.startswith("its workspace takes")
