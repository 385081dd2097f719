"""The small problems of a plan's check run the same binaries as the large one."""

from dataclasses import replace

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.select.selection import Selector
from ckprof.profiler.select.stand_ins import StandIns
from ckprof.registry.catalog.operations import operations
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.select.store.support import GPU

LINES = [
    "grouped_conv_bwd_weight --n 256 --k 64 --c 64 --filter 3 --input 56x56 --left-pads 1",
    "gemm --m 4099 --n 8192 --k 4096 --stride-a 1000000 --fusion add --stride-d0 0",
    "gemm --m 2048 --n 2048 --k 64 --batch-count 32 --stride-a 2048 --batch-stride-a 64",
    "grouped_conv_fwd --n 16384 --k 64 --c 64 --filter 3 --input 56x56",
    "gemm --m 2000000 --n 1024 --k 1024",
    "gemm --m 64 --n 64 --k 1000000",
    "fmha_fwd --b 64 --h 32 --h-k 4 --s 1 --s-k 32768 --d 128 --page-block-size 512",
    "fmha_fwd --b 8 --h 32 --s 8192 --d 128 --mask b:1024,0",
]
PROBLEMS = [each.example for each in operations()] + ckprof.parse("\n".join(LINES))


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.op)
def test_stand_ins_are_small_and_compile_to_the_same_source(problem, arch):
    target = TARGETS[arch]
    device, problem = replace(GPU, target=target, memory_bytes=2**36), problem.native(target)
    offered = ckprof.instances(problem.op, arch, dtype=problem.dtype.name)
    [choice], _ = Selector(problem, offered, device).choose(check=False)
    best = choice.candidate
    for small in StandIns(problem, best, device).problems():
        program = best.instance.program(small, target, best.split_k)
        sources = [
            {source_of(it, target) for it in each.launches} for each in (program, best.program)
        ]
        assert sources[0] == sources[1]
        assert small.traits == problem.traits
        held_bytes = sum(tensor.span_bytes for tensor in small.tensors.values())
        assert 2 * held_bytes + program.workspace_bytes <= 2**28
        assert small.flop <= 2**33


@pytest.mark.parametrize(
    ("line", "same", "others"),
    [
        (
            "gemm --m 8 --n 16 --k 32",
            "gemm --m 1 --n 9 --k 500",
            ["--layout mk_kn", "--stride-b 40", "--fusion add", "--batch-count 2", "--dtype bf16"],
        ),
        (
            "gemm --m 8 --n 16 --k 32 --fusion add --stride-c 24",
            "gemm --m 9 --n 99 --k 32 --fusion add --stride-c 128",
            ["--stride-d0 0", "--stride-d0 24"],
        ),
        (
            "fmha_fwd --b 1 --h 4 --s 64 --d 64 --p-drop 0.1",
            "fmha_fwd --b 3 --h 2 --s 99 --s-k 7 --d 64 --p-drop 0.1 --drop-seed 5",
            ["--h-k 2", "--mask causal", "--layout bshd", "--lse true"],
        ),
    ],
)
def test_traits_leave_out_sizes_and_nothing_else(line, same, others):
    problems = ckprof.parse("\n".join([line, same, *(f"{line} {words}" for words in others)]))
    first, resized, *changed = (str(problem.traits) for problem in problems)
    assert first == resized
    assert len({first, *changed}) == 1 + len(others)
