"""Attention's interleaved loop, whose two products lag each other by one step."""

import random

import pytest

import ckprof
from benchmarks.loop_figures import compiled
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_all_pass, sample
from tests.registry.ops.fmha.support import (
    ck_forward_cases,
    forward,
    hostile_forward_cases,
    serving_cases,
)
from tests.registry.ops.fmha.tiled import ragged_problem, shipped, supporting

ARCHS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
GFX942 = describe("emu:gfx942")


def interleaved(target, **fields):
    return shipped("fmha_fwd", target, scheduler="interleaved", **fields)


def smallest(target):
    found = interleaved(target, dtype="bf16", max_head=128)
    return min(found, key=lambda it: it.block.m * it.block.n)


@pytest.mark.parametrize("name", sample([*ARCHS, "gfx942:isa"], 3))
def test_one_to_four_steps_of_keys(name):
    """The first and the last step each have only one product, and the loop lies between them."""
    device = describe(f"emu:{name}")
    instance = smallest(device.target)
    step = instance.block.n
    lengths = (3, step + 1, 3 * step, 3 * step + 5)
    problems = [forward("bf16", s=37, s_k=s_k, d=32, lse=True) for s_k in lengths]
    assert_all_pass(device, [(problem, [instance], 1) for problem in problems])


@pytest.mark.parametrize("instance", sample(interleaved(GFX942.target), 1), ids=lambda it: it.uid)
def test_the_machine_code_passes_at_the_largest_head(instance):
    assert_all_pass(describe("emu:gfx942:isa"), [(ragged_problem(instance), [instance], 1)])


def test_masks_biases_sinks_pages_and_splits():
    kinds = (hostile_forward_cases().values(), serving_cases().values(), ck_forward_cases((32,)))
    rng, jobs = random.Random(0), []
    for kind in kinds:
        taken = []
        for problem, split_k in kind:
            if problem.op == "fmha_fwd" and problem.area < 200_000:
                found = supporting(problem, GFX942.target, split_k, scheduler="interleaved")
                taken += [(problem, [rng.choice(found)], split_k)] if found else []
        assert taken
        jobs += sample(taken, 2)
    assert_all_pass(GFX942, jobs)


@pytest.mark.parametrize("arch", sample(ARCHS, 2))
def test_copies_lie_among_the_matrix_instructions_and_are_never_all_awaited(arch):
    built = compiled(smallest(TARGETS[arch]), forward("bf16", s=1024, d=128), TARGETS[arch])
    assert not built.leaves_registers
    assert built.hot_loop.full_memory_waits == 0
    assert built.hot_loop.interleaved_share >= 0.8


def test_what_it_cannot_do():
    instance = smallest(GFX942.target)
    assert "dropout" in instance.refusal(forward("bf16", s=64, d=64, p_drop=0.1), GFX942.target)
    with pytest.raises(InputError, match="the interleaved scheduler needs"):
        ckprof.lookup(instance.type_string.replace("resident=registers", "resident=shared"))
