"""The known faults on the emulator, which watches every access for races too."""

import ctypes
from itertools import permutations, product

import numpy as np
import pytest

from ckprof.profiler.measure.checking.tolerance import rounded
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import compiler_for, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.core.launch import WORKSPACE
from tests.judging import sample, small_integers
from tests.kernels.faults.cases import CASES, listed_jobs, loop_jobs
from tests.kernels.faults.support import SANITIZER, failures, one_per_family, problem_of

TARGET = SANITIZER.target
BILINEAR = "--m 9 --n 24 --k 200 --fusion bilinear --beta {}"
MIXED = "scaled_gemm --dtype bf16 --b-dtype fp8"
ADDING = (
    f"gemm {BILINEAR}",
    f"grouped_gemm {BILINEAR}",
    f"{MIXED} {BILINEAR}",
    'contraction "mk,nk->mn" --dtype fp16 m=9 n=24 k=200 --beta {}',
)
FAR = 2**31


@pytest.mark.parametrize("kind", CASES)
def test_case(kind):
    assert not failures(SANITIZER, sample(list(listed_jobs(kind, TARGET)), 2))


def test_every_count_of_steps_and_its_tails():
    for jobs in sample(list(loop_jobs(TARGET)), 2):
        assert not failures(SANITIZER, jobs)


def test_every_order_of_a_contractions_modes():
    orders = [list(map("".join, permutations(modes))) for modes in ("bmk", "bkn", "bmn")]
    jobs = []
    for a, b, e in sample(list(product(*orders)), 6):
        problem = problem_of(f'contraction "{a},{b}->{e}" b=2 m=3 k=4 n=5 --dtype fp16')
        jobs += [(problem, it, 1) for it in one_per_family(problem, TARGET).values()]
    assert jobs
    assert not failures(SANITIZER, jobs)


class InPlace:
    """A program on the emulator's own memory, of which only the elements' pages are touched."""

    def __init__(self, problem, instance, split_k, inputs, aliases=()):
        device, tensors = open_device(SANITIZER), problem.inputs | problem.outputs
        program = instance.program(problem, TARGET, split_k)
        self._loaded = Loaded(device, Executable.build(compiler_for(SANITIZER), program))
        self._at = {name: device.allocate(it.span_bytes) for name, it in tensors.items()}
        self._at |= {name: self._at[other] for name, other in aliases}
        self.arrays = {}
        for name, tensor in tensors.items():
            memory = (ctypes.c_char * tensor.span_bytes).from_address(self._at[name])
            self.arrays[name] = logical_view(np.frombuffer(memory, tensor.dtype), tensor)
        for name, array in inputs.items():
            self.arrays[name][...] = array
        self._at[WORKSPACE] = device.allocate(program.workspace_bytes)

    def assert_gives(self, expected):
        self._loaded.enqueue(self._at)
        for name, values in expected.items():
            got = self.arrays[name].copy()
            np.testing.assert_array_equal(
                got.astype(float), rounded(values, got.dtype).astype(float)
            )


def adding_jobs(beta):
    return [
        (problem, instance, split_k)
        for problem in (problem_of(line.format(beta)) for line in ADDING)
        for split_k in (1, 2)
        for instance in one_per_family(problem, TARGET, split_k).values()
    ]


def test_a_beta_of_zero_keeps_nan_out():
    for problem, instance, split_k in sample(adding_jobs(0), 2):
        inputs = small_integers(problem)
        expected = problem.reference(inputs)
        *_, addend = inputs
        InPlace(problem, instance, split_k, inputs | {addend: np.nan}).assert_gives(expected)


def test_the_result_may_replace_its_addend_call_after_call():
    for problem, instance, split_k in sample(adding_jobs(-1), 2):
        inputs = small_integers(problem)
        (*_, addend), [result] = inputs, problem.outputs
        run = InPlace(problem, instance, split_k, inputs, [(result, addend)])
        for _ in range(2):
            run.assert_gives(problem.reference(inputs | {addend: run.arrays[addend].copy()}))


@pytest.mark.parametrize(
    "line",
    [
        f"gemm --m 2 --n 8 --k 72 --stride-a {FAR} --stride-c {FAR} --partition one_tile",
        f"gemm --m 2 --n 2 --k 72 --stride-b {FAR} --fusion add --stride-d0 {FAR}",
        f"gemm --m 2 --n 8 --k 72 --batch-count 2 --batch-stride-a {FAR} --batch-stride-c {FAR}",
        f"grouped_gemm --m 2,1 --n 8 --k 72 --stride-a {FAR} --stride-c {FAR}",
        f"{MIXED} --m 2 --n 2 --k 80 --stride-a {FAR} --stride-b {FAR}",
        f"{MIXED} --m 2 --n 8 --k 80 --stride-c {FAR}",
    ],
)
def test_rows_two_to_the_31_apart(line):
    problem = problem_of(line)
    inputs = small_integers(problem)
    families = one_per_family(problem, TARGET)
    assert families
    for instance in families.values():
        InPlace(problem, instance, 1, inputs).assert_gives(problem.reference(inputs))
