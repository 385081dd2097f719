"""The interleaved main loop: its results, its machine code, and what it refuses."""

import pytest

import ckprof
from benchmarks.loop_figures import compiled
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_exact, sample
from tests.registry.ops.conv import support as convs
from tests.registry.ops.gemm import support as gemms

ARCHS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")


def smallest(instances):
    return min(instances, key=lambda it: (it.block.m * it.block.n, it.uid))


def interleaved_gemm(target, dtype="fp16"):
    problem = gemms.gemm(512, 512, 512, dtype, layout="mk_nk")
    return smallest(gemms.supporting(problem, target, kernel="tiled", scheduler="interleaved"))


@pytest.mark.parametrize("name", sample([*ARCHS, "gfx942:isa"], 3))
def test_sums_of_every_length_up_to_four_steps_are_exact(name):
    """Three steps are under way at once, so shorter sums switch some of the loads off."""
    device = describe(f"emu:{name}")
    instance = interleaved_gemm(device.target)
    step = instance.block.k
    for k in (8, step, step + 8, 3 * step, 3 * step + 24):
        assert_exact(gemms.gemm(instance.block.m + 9, 24, k, layout="mk_nk"), instance, device)


def test_a_stride_phase_without_taps_is_zero():
    device, problem = describe("emu:gfx942:isa"), convs.conv("2 1 2 72 24 2 3 8 10 3 2 1 1 0 1 0 1")
    instance = smallest(convs.supporting(problem, device.target, scheduler="interleaved"))
    assert_exact(problem, instance, device)


@pytest.mark.parametrize("arch", sample(list(ARCHS), 2))
def test_loads_lie_among_the_matrix_instructions_and_are_never_all_awaited(arch):
    target = TARGETS[arch]
    # On gfx90a, fp16 takes a branch for subnormal numbers in each slice of a step.
    instance = interleaved_gemm(target, "bf16" if target.flushes_subnormals else "fp16")
    built = compiled(instance, gemms.gemm(512, 512, 512, instance.dtype, layout="mk_nk"), target)
    assert not built.leaves_registers
    assert built.hot_loop.full_memory_waits == 0
    assert built.hot_loop.interleaved_share >= 0.8


def test_it_needs_copies_through_registers_and_an_amd_target():
    written = interleaved_gemm(TARGETS["gfx950"]).type_string
    with pytest.raises(InputError, match="the interleaved scheduler needs"):
        ckprof.lookup(written.replace("double_buffer", "async"))
    with pytest.raises(InputError, match="the interleaved scheduler needs"):
        ckprof.lookup(written.replace("mfma_16x16x32", "mma_16x8x16"))
