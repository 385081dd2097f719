"""A covering set on a real GPU."""

import random

import pytest

from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.measure.options import Options
from ckprof.profiler.select.candidates import shortlist
from ckprof.registry.catalog import catalog
from ckprof.registry.core.fusion import FUSIONS
from tests.judging import assert_all_pass
from tests.registry.ops.gemm.cases import KINDS
from tests.registry.ops.gemm.support import (
    PORTABLE,
    ck_problems,
    gemm,
    shape_for,
    supporting,
    widest,
)

pytestmark = pytest.mark.gpu


def one_per_kernel(problem, gpu, rng, split_k=1):
    found = supporting(problem, gpu.target, split_k)
    rng.shuffle(found)
    found.sort(key=lambda one: getattr(one, "a_vector", 8))
    return problem, list({one.kernel: one for one in found}.values()), split_k


def test_every_tile_and_every_layout_of_each_instruction(gpu):
    found = [one for op in ("gemm", "grouped_gemm") for one in catalog().instances(op, gpu.target)]
    found = [one for one in found if one.kernel in PORTABLE]
    random.Random(0).shuffle(found)
    by_tile = {(one.op, one.kernel, one.atom, one.block): one for one in found}
    by_layout = {(one.atom, one.layout, one.a_vector): one for one in found}
    by_type = {one.dtype: one for one in found}
    chosen = dict.fromkeys([*by_tile.values(), *by_layout.values(), *by_type.values()])
    assert_all_pass(gpu, [(shape_for(one), [one], 1) for one in chosen])


def test_shapes_of_cks_tests(gpu, shared_data):
    rng = random.Random(0)
    jobs = ck_problems(shared_data, rng)
    assert_all_pass(gpu, [one_per_kernel(problem, gpu, rng, split_k) for problem, split_k in jobs])


def test_hard_cases(gpu):
    assert_all_pass(gpu, [job for kind in KINDS for job in kind(gpu.target)])


def test_every_fusion(gpu):
    problems = [gemm(200, 136, 264, fusion=name) for name in FUSIONS if "clamp" not in name]
    assert_all_pass(gpu, [(p, [widest(p, gpu.target)], 1) for p in problems])


def test_stream_k_ends_whatever_the_grid(gpu):
    problems = [
        gemm(*sizes, partition="two_tile", grid=grid)
        for sizes in ((512, 1024, 4096), (16, 2560, 8192))
        for grid in (0, 3, 4000)
    ]
    assert_all_pass(gpu, [(p, supporting(p, gpu.target, a_vector=8)[-2:], 1) for p in problems])


def test_past_two_to_the_31(gpu):
    problems = (
        gemm(2, 72, 40, stride_a=2**31, stride_c=2**31),
        gemm(2**19 + 3, 4104, 8),
    )
    if gpu.memory_bytes < 2**35:
        pytest.skip("needs more device memory")
    assert_all_pass(gpu, [(p, [widest(p, gpu.target, kernel="tiled")], 1) for p in problems])


def test_every_line_of_cks_lists_with_its_best_estimate(gpu, shared_data):
    jobs = []
    for path in shared_data.glob("ckprofiler/*gemm*.txt"):
        for request in read_source(str(path)).requests:
            problem, options = request.problem, Options(request.split_k, top=1)
            offered = catalog().candidates(problem.op, gpu.target, dtype=problem.dtype.name)
            [best], _ = shortlist(problem, offered, gpu.target, options)
            jobs.append((problem, [best.instance], best.split_k))
    assert len(jobs) == 98
    assert_all_pass(gpu, jobs)
