"""The problem models, their references, and the device's check of tensors with gaps."""

import numpy as np
import pytest
from pydantic import ValidationError

import ckprof
from ckprof.profiler.measure.checking.case import addresses_of
from ckprof.profiler.measure.checking.checker import Checker, WrongError
from ckprof.profiler.measure.checking.device_case import Kit, kit_launches
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.ops.gemm.support import gemm, supporting, widest

DEVICE = "emu:gfx942"


def strides(problem):
    return {name: it.strides for name, it in (problem.inputs | problem.outputs).items()}


def test_strides_carry_the_layout():
    assert strides(gemm(2, 3, 5, layout="mk_kn")) == {"a": (5, 1), "b": (3, 1), "c": (3, 1)}
    assert strides(gemm(2, 3, 5, layout="ccr", stride_a=9)) == {
        "a": (1, 9),
        "b": (1, 5),
        "c": (3, 1),
    }


def test_a_permuted_output_has_its_heads_side_by_side():
    problem = gemm(2, 3, 5, batch_count=(7, 4), permute=True, fusion="add", stride_d0=0)
    assert strides(problem)["c"] == tuple(np.empty((7, 2, 4, 3), "u1").swapaxes(1, 2).strides)
    assert strides(problem)["d0"] == (12, 3, 0, 1)


def test_a_stride_that_means_packed_is_the_same_problem():
    spelt = gemm(2, 3, 5, c_dtype="fp16", stride_a=5, batch_count=(2,), batch_stride_c=(6,))
    assert spelt == gemm(2, 3, 5, batch_count=(2,)) != gemm(2, 3, 5, batch_count=(2,), stride_a=6)
    assert gemm((2, 1), (3, 3), (5, 4), stride_a=(5, 4)) == gemm((2, 1), (3, 3), (5, 4))


def test_counts_are_exact_and_follow_ck():
    problem = gemm(2**20 + 1, 2**20, 2**20, fusion="add", stride_d0=0)
    assert problem.flop == 2**61 + 2**41
    assert problem.bytes == 2 * (3 * 2**40 + 2**21) == problem.needed_bytes - 2**21


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stride_a": 4}, "stride_a is 4, but the lines of a are 5 long"),
        ({"stride_c": 0}, "stride_c is 0"),
        ({"stride_d0": 8}, "reads no d0"),
        ({"alpha": 2}, "alpha needs the fusion bilinear"),
        ({"fusion": "bilinear", "beta": float("nan")}, "beta"),
        ({"batch_count": (2,), "batch_stride_c": (0,)}, "matrices of c overlap"),
        ({"batch_count": (2,), "batch_stride_a": (7,)}, "matrices of a overlap"),
        ({"permute": True}, "needs a batch_count"),
        ({"grid": 8}, "grid needs"),
        ({"dtype": "int8", "c_dtype": "fp16"}, "c_dtype cannot be fp16"),
        ({"dtype": "int8", "fusion": "relu"}, "needs a c_dtype"),
    ],
)
def test_an_impossible_problem_names_its_field(fields, words):
    with pytest.raises(ValidationError, match=words):
        gemm(2, 3, 5, **fields)


@pytest.mark.parametrize(
    "problem",
    [
        gemm(2048, 50257, 768),
        gemm(4096, 4100, 4104, layout="km_kn", stride_a=4128, stride_c=4101),
        gemm(2, 8, 8, stride_a=2**31),
        gemm(2**15, 2**15, 0, fusion="add", stride_d0=0),
        gemm(960, 1024, 1024, batch_count=(64, 12), permute=True, batch_stride_b=(0, -1)),
        gemm((4096, 0, 777), (4096,) * 3, (1024,) * 3, stride_a=(1025, -1, 1032)),
    ],
    ids=lambda problem: problem.describe(),
)
def test_a_shrunk_problem_is_small_and_admits_the_same_instances(problem):
    small, target = problem.shrink(2 * 10**7), TARGETS["gfx942"]
    assert small.flop <= 2 * 10**7
    assert max(it.span for it in (small.inputs | small.outputs).values()) < 2**20
    assert set() < set(supporting(problem, target)) <= set(supporting(small, target))


def test_a_grouped_plan_takes_and_gives_lists():
    [problem] = ckprof.parse("grouped_gemm --m 8,0,24 --n 16 --k 8,8,40")
    instance = widest(problem, TARGETS["gfx942"])
    plan = ckprof.select(problem, device=DEVICE, instance=instance.uid)
    a, b = ([np.ones(it.shape, it.dtype) for it in problem.inputs[name]] for name in "ab")
    c = plan(a=a, b=b)["c"]
    assert [(it.shape, set(it.flat)) for it in c] == [
        ((8, 16), {8}),
        ((0, 16), set()),
        ((24, 16), {40}),
    ]
    with pytest.raises(InputError, match="b must be a list of 3 arrays"):
        plan(a=a, b=b[:2])


@pytest.mark.parametrize(
    "problem",
    [
        gemm(70, 24, 40, layout="km_nk", stride_b=48, stride_c=32, fusion="add_silu", stride_d0=0),
        gemm(16, 16, 1600, "int8", c_dtype="int32", stride_c=48, batch_count=(2, 2), permute=True),
        gemm((16, 0, 32), (16,) * 3, (32,) * 3, "fp8_fnuz", stride_c=(32,) * 3),
    ],
    ids=lambda problem: problem.describe(),
)
def test_the_check_on_the_device_passes_a_right_kernel_and_sees_one_wrong_byte(problem):
    """The kernels are exact against NumPy, so this also tests the device's reference."""
    info = describe(DEVICE)
    device, compiler = open_device(info), compiler_for(info)
    kit = Kit({source_of(it, info.target): build(compiler, it) for it in kit_launches(problem)})
    program = widest(problem, info.target, kernel="tiled").program(problem, info.target)
    loaded = Loaded(device, Executable.build(compiler, program))
    name, tensor = next(iter(problem.outputs.items()))
    with Arena(device, 0) as arena:
        checker = Checker(arena, problem, 0, kit)
        workspace = arena.allocate(program.workspace_bytes)
        for case in checker.cases:
            checker.run(loaded, case, workspace)
            checker.judge(case, workspace)
        start, size = addresses_of(checker.outputs)[name], tensor.element.bytes
        device.upload(start + (tensor.strides[-2] - 1) * size, np.zeros(1, np.uint8))
        with pytest.raises(WrongError, match="wrote into a gap of c"):
            checker.judge(case, workspace)
        checker.run(loaded, case, workspace)
        device.upload(start + (tensor.strides[-2] + 3) * size - 1, np.full(1, 0x77, np.uint8))
        with pytest.raises(WrongError, match=r"1, 2\] is"):
            checker.judge(case, workspace)
