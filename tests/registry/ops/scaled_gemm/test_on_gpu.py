"""A covering set on a real GPU."""

import random
from importlib.util import find_spec

import pytest

import ckprof
from tests.judging import assert_all_pass, sample
from tests.registry.ops.scaled_gemm import cases
from tests.registry.ops.scaled_gemm.support import (
    BLOCKS,
    MX,
    one_per_kernel,
    scaled,
    shape_for,
    shipped,
)

pytestmark = pytest.mark.gpu
KERNELS = ("general", "unpacking", "microscaled", "preshuffled")
WEIGHTS = {"dtype": "bf16", "b_dtype": "int4", "b_scale": "128x1", "preshuffle": True}


def jobs_for(gpu, problems):
    """Each with the most particular kernel that takes it."""
    found = (one_per_kernel(one, gpu.target, split_k) for one, split_k in problems)
    chosen = (max(each, key=lambda it: KERNELS.index(it.kernel)) for each in found)
    return [(one, [it], split_k) for (one, split_k), it in zip(problems, chosen, strict=True)]


def test_every_tile_and_every_pair_of_each_kernel(gpu):
    found = shipped(gpu.target)
    random.Random(0).shuffle(found)
    chosen, seen = sample(found, 0), set()
    for one in found:
        types = (one.dtype, one.b_dtype) if one.kernel != "general" else ()
        if not seen >= (marks := {(one.kernel, one.atom, one.block), (one.kernel, types)}):
            chosen, seen = [*chosen, one], seen | marks
    assert_all_pass(gpu, [(shape_for(one, gpu.target), [one], 1) for one in chosen])


def test_hard_cases(gpu):
    pairs = sample(cases.every_pair_of_types(), 8)
    problems = [(one, 1) for one in (*pairs, *cases.every_kind_of_scales(gpu.target))]
    assert_all_pass(gpu, jobs_for(gpu, [*problems, *cases.odd_ones(gpu.target)]))


def test_large_problems_against_the_device_reference(gpu):
    problems = (
        (scaled(16, 4096, 14336, **WEIGHTS), 7),
        (scaled(520, 1032, 4160, **BLOCKS), 3),
        (scaled(520, 1032, 8192, "bf6", **MX, c_dtype="fp16"), 1),
    )
    assert_all_pass(gpu, jobs_for(gpu, [(one.native(gpu.target), k) for one, k in problems]))


def test_past_two_to_the_31(gpu):
    if gpu.memory_bytes < 2**35:
        pytest.skip("needs more device memory")
    problem = scaled(2, 2, 64, "fp4", **MX, stride_a=2**33, stride_b=2**33)
    assert_all_pass(gpu, jobs_for(gpu, [(problem, 1)]))


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize(("kind", "words"), [(WEIGHTS, "in bf16"), (BLOCKS, "without scales")])
def test_the_peer_says_what_it_computed(gpu, kind, words):
    problem = scaled(16, 1024, 1024, **kind).native(gpu.target)
    peer = ckprof.profile(problem, top=1, peer=True).peer
    assert peer.timing, peer.reason
    assert words in peer.name
