"""The kernels on the emulator, against `numpy.einsum`."""

import os
import random

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import (
    compiler_for,
    cross_compiler,
    describe,
    open_device,
)
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.contraction.matrices import Matrices
from tests.judging import small_integers
from tests.registry.ops.contraction.support import (
    KINDS,
    assert_agrees,
    contraction,
    general,
    hiptensor_problems,
    random_problem,
    shape_for,
    supporting,
)

ARCHS = ("sm_80", "gfx942", "gfx1100", "gfx1201")


def emulator(arch):
    return describe(f"emu:{arch}")


@pytest.mark.parametrize("arch", ARCHS)
def test_a_sample_of_the_instances(arch):
    """Set CKPROF_TEST_ALL to run every one."""
    device = emulator(arch)
    found = list(catalog().instances("contraction", device.target))
    random.Random(arch).shuffle(found)
    sample = {one.dtype.bits + one.dtype.is_complex: one for one in found}.values()
    for instance in found if os.environ.get("CKPROF_TEST_ALL") else sample:
        assert_agrees(shape_for(instance), instance, device)


@pytest.mark.slow
def test_every_problem_of_hiptensors_files(shared_data):
    device = emulator("gfx942")
    problems = hiptensor_problems(shared_data)
    assert len(problems) == 7 * 4 * 3 + 2 * (7 * 2 * 3) + 2 * 9 * 3 + 10
    for problem in problems:
        small = problem.shrink(2**25)
        assert_agrees(small, general(small, device.target), device)


@pytest.mark.parametrize("arch", ["sm_80", "gfx1201"])
def test_random_expressions_in_any_order_and_with_gaps(arch):
    device, rng = emulator(arch), random.Random(arch)
    for fields in rng.sample(KINDS, 2) * 15:
        problem = random_problem(rng, most=2**16, **fields, alpha=2, beta=-1)
        assert_agrees(problem, general(problem, device.target), device)


def test_random_expressions_with_vectors_and_copies():
    device, rng = emulator("gfx942"), random.Random(0)
    copies = 0
    for dtype in ("fp16", "fp32", "fp64") * 3:
        found = []
        while not found:
            problem = random_problem(rng, aligned=True, dtype=dtype)
            found = supporting(problem, device.target, offset_bits=32)
        instance = rng.choice(found)
        copies += instance.permutes
        assert_agrees(problem, instance, device)
    assert 0 < copies < 9


@pytest.mark.parametrize(
    ("einsum", "extents", "fields"),
    [
        ("k,k->", "k=300", {}),
        ("m,n->nm", "m=70 n=3", {}),
        (",m->m", "m=5", {}),
        ("mmk,kn->mn", "m=5 n=4 k=3", {}),
        ("mkx,kny->mn", "m=5 n=4 k=3 x=2 y=3", {}),
        ("bm,bm->mb", "b=3 m=4", {}),
        ("mk,kn", "m=9 n=7 k=5", {"strides_a": (0, 1), "strides_d": (0, 1)}),
    ],
)
def test_degenerate_expressions(einsum, extents, fields):
    device, problem = emulator("gfx942"), contraction(einsum, extents, "fp32", beta=3, **fields)
    assert_agrees(problem, general(problem, device.target), device)


@pytest.mark.parametrize("dtype", ["fp16", "cfp64"])
def test_split_k_applies_the_scalars_once(dtype):
    device = emulator("gfx942")
    problem = contraction("skml,lksn->snm", "s=2 m=35 n=9 k=7 l=11", dtype, alpha=2, beta=-1)
    for split_k in (2, 16):
        assert_agrees(problem, general(problem, device.target), device, split_k)


@pytest.mark.parametrize("dtype", ["fp16", "fp32", "cfp64"])
def test_with_beta_0_a_nan_in_d_does_not_reach_the_result(dtype):
    device = emulator("gfx942")

    def result(beta):
        problem = contraction("mk,nk->mn", "m=9 n=7 k=5", dtype, beta=beta)
        inputs = small_integers(problem)
        inputs["d"][:] = np.nan
        return Plan(problem, general(problem, device.target), device)(**inputs)["e"], inputs

    got, inputs = result(0)
    np.testing.assert_array_equal(got, inputs["a"] @ inputs["b"].T)
    assert np.isnan(result(1)[0]).all()


@pytest.mark.parametrize(
    ("dtype", "compute_type", "kept", "lost"),
    [("fp32", "fp16", 10, 12), ("fp32", "bf16", 7, 9), ("fp64", "fp32", 23, 25)],
)
def test_the_compute_type_rounds_the_operands(dtype, compute_type, kept, lost):
    device = emulator("gfx942")
    problem = contraction("mk,nk->mn", "m=2 n=1 k=1", dtype, compute_type=compute_type, beta=0)
    a = np.array([[1 + 2.0**-kept], [1 + 2.0**-lost]], problem.dtype.numpy)
    got = Plan(problem, general(problem, device.target), device)(a=a, b=a[:1] * 0 + 1, d=a)["e"]
    assert got.ravel().tolist() == [1 + 2.0**-kept, 1]


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_expression_has_an_instance_that_copies_nothing(target):
    rng = random.Random(0)
    for fields in KINDS * 3:
        problem = random_problem(rng, **fields)
        instance = general(problem, target)
        program = instance.program(problem, target)
        assert (len(program.launches), program.workspace_bytes) == (1, 0)
        assert instance.layout == Matrices.of(problem).layout


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_each_real_type_has_eight_tiles(target):
    for dtype in ("fp16", "bf16", "fp32", "fp64"):
        found = catalog().instances("contraction", target, dtype)
        assert len({one.block for one in found}) >= 8, dtype


@pytest.mark.parametrize(
    ("einsum", "entries"),
    [
        ("abkl,cdkl->abcd", []),
        ("klab,klcd->cdab", []),
        ("akbl,cdkl->abcd", ["permute_runs"]),
        ("akbl,dlck->abcd", ["permute_runs", "permute_tiles"]),
        ("abkl,cdkl->acbd", ["permute_runs"]),
    ],
)
def test_hopper_copies_only_what_is_no_matrix(einsum, entries):
    problem, target = contraction(einsum, "a=8 b=16 c=24 d=32 k=8 l=16"), TARGETS["sm_90a"]
    programs = (
        one.program(problem, target) for one in supporting(problem, target, kernel="hopper")
    )
    program = min(programs, key=lambda program: program.workspace_bytes)
    assert sorted(launch.entry for launch in program.launches) == ["hopper_gemm", *entries]
    assert bool(program.workspace_bytes) == bool(entries)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "gfx90a", "gfx1201"])
def test_complex_fp64_compiles_without_spills(arch):
    target, problem = TARGETS[arch], contraction("mk,nk->mn", "m=9 n=7 k=5", "cfp64", beta=1j)
    [launch] = supporting(problem, target, offset_bits=32)[0].program(problem, target).launches
    resources = build(cross_compiler(target), launch).resources
    assert (resources.spills, resources.scratch_bytes) == (0, 0)


def test_a_stride_past_two_to_the_31():
    """The emulator's memory costs nothing until it is touched, so only the two ends are written."""
    info = emulator("gfx942")
    problem = contraction("kam,nk->amn", "a=2 m=9 n=40 k=7", strides_a=(9, 2**31, 1))
    device, (a, b) = open_device(info), small_integers(problem).values()
    addresses = {name: device.allocate(problem.tensor(name).span_bytes) for name in "abe"}
    for index in range(2):
        device.upload(addresses["a"] + index * 2**31 * a.itemsize, a[:, index].copy())
    device.upload(addresses["b"], b)
    program = general(problem, info.target).program(problem, info.target)
    Loaded(device, Executable.build(compiler_for(info), program)).enqueue(addresses)
    e = np.empty(problem.tensor("e").shape, a.dtype)
    device.download(e, addresses["e"])
    for address in addresses.values():
        device.free(address)
    np.testing.assert_array_equal(e, np.einsum(problem.einsum, a, b))
