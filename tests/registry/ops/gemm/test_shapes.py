"""Hard cases on emulated AMD targets, under the profiler's own check or against NumPy."""

import random

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.ops.gemm.stream_k import partition
from tests.judging import assert_all_pass, assert_exact, small_integers
from tests.registry.ops.gemm.cases import KINDS
from tests.registry.ops.gemm.support import AMD, ck_problems, gemm, run, widest

MI300 = "emu:gfx942"


@pytest.mark.parametrize(("kind", "arch"), list(zip(KINDS, ("gfx950", *AMD), strict=True)))
def test_case(kind, arch):
    device = describe(f"emu:{arch}")
    assert_all_pass(device, kind(device.target))


@pytest.mark.slow
def test_shapes_of_cks_tests(shared_data):
    rng = random.Random(0)
    for problem, split_k in ck_problems(shared_data, rng, dtypes=("fp16",)):
        device = describe(f"emu:{rng.choice(('gfx942', 'gfx1201'))}")
        assert_exact(problem, widest(problem, device.target, split_k), device, split_k)


def test_rows_two_to_the_31_apart():
    """Only the pages that hold rows are touched."""
    info, stride = describe(MI300), 2**31
    problem = gemm(2, 8, 8, stride_a=stride, stride_c=stride)
    instance = widest(problem, info.target)
    assert instance.offset_bits == 64
    device, inputs = open_device(info), small_integers(problem)
    tensors = problem.inputs | problem.outputs
    at = {name: device.allocate(tensor.span_bytes) for name, tensor in tensors.items()}
    device.upload(at["b"], inputs["b"].T.copy())
    for row in range(2):
        device.upload(at["a"] + 2 * row * stride, inputs["a"][row])
    program = instance.program(problem, info.target)
    Loaded(device, Executable.build(compiler_for(info), program)).enqueue(at)
    got = np.empty((2, 8), np.float16)
    for row in range(2):
        device.download(got[row], at["c"] + 2 * row * stride)
    for address in at.values():
        device.free(address)
    np.testing.assert_array_equal(got, inputs["a"] @ inputs["b"])


@pytest.mark.parametrize("reduction", ["two_stage", "atomic"])
def test_slices_are_added_before_they_are_rounded(reduction):
    """In bf16, adding 1 stops at 256."""
    device, problem = describe(MI300), gemm(8, 8, 320 * 64, dtype="bf16")
    inputs = {name: np.zeros(it.shape, it.dtype) for name, it in problem.inputs.items()}
    inputs["a"][:, ::64] = inputs["b"][::64] = 1
    instance = widest(problem, device.target, 320, reduction=reduction)
    assert (run(problem, instance, device, inputs, 320)["c"] == 320).all()


def test_a_persistent_block_takes_several_tiles():
    device = describe("emu:gfx1151")
    problem = gemm((64 * 40, 8, 64 * 30), (8,) * 3, (72, 8, 16))
    instance = widest(problem, device.target, persistent=True)
    [launch] = instance.program(problem, device.target).launches
    assert launch.blocks < launch.config["tiles"].value
    assert_exact(problem, instance, device)


def test_the_partition_keeps_active_blocks_apart_from_the_grid():
    assert partition(300, 64, 132, two_tile=False)[:3] == (36, 108, 264)
    assert partition(90, 64, 132, two_tile=True)[:3] == (90, 132, 0)
    assert partition(300, 64, 132, two_tile=True)[:3] == (168, 132, 132)
    assert partition(300, 64, 132, two_tile=True).grid == 264
    assert partition(264, 64, 132, two_tile=True)[:3] == (0, 0, 264)
    assert partition(2, 3, 132, two_tile=True, asked_blocks=1000)[:3] == (2, 6, 0)
