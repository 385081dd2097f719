"""The portable instances, as compiled for real targets."""

import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.profiler.runtime.amd.assembly import Kernel, count
from tests.registry.ops.fmha.support import backward, forward
from tests.registry.ops.fmha.tiled import MAKERS, shipped, supporting

GFX1100 = TARGETS["gfx1100"]
EXAMPLE = operation_named("fmha_fwd").example

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=str)


@each_target
def test_each_main_type_has_eight_tiles(target):
    for op in MAKERS:
        for dtype in ("fp16", "bf16", "fp32"):
            assert len({one.block for one in shipped(op, target, dtype=dtype)}) >= 8, (op, dtype)


@each_target
def test_awkward_problems_have_an_instance(target):
    sizes = {"b": 2, "h": 6, "h_k": 2, "s": 7, "s_k": 9, "k_lengths": (9, 2), "d": 255, "d_v": 253}
    huge = {"h": 2**16, "h_k": 1, "s": 2**10, "layout": "bshd", "d": 256}
    for dtype in ("fp16", "bf16", "fp32", "fp8"):
        assert supporting(forward(dtype, **sizes, v_layout="c").native(target), target), dtype
        assert supporting(forward(dtype, **sizes).native(target), target), dtype
        if dtype != "fp8":
            assert supporting(backward(dtype, **sizes, deterministic=True), target), dtype
    assert supporting(forward(**huge), target)


def test_padding_decides_what_an_instance_takes():
    def paddings(**fields):
        return {one.padding for one in supporting(forward(**fields), GFX1100)}

    assert paddings(s=256, d=128) == {"npad", "pssk", "psskddv"}
    assert paddings(s=255, d=128) == {"pssk", "psskddv"}
    assert paddings(s=256, d=72) == {"psskddv"}


@pytest.mark.parametrize("op", MAKERS)
def test_nothing_spills_at_the_largest_head(op):
    pairs = [(one, target) for target in TARGETS.values() for one in shipped(op, target)]
    for instance, target in sample(pairs, 2):
        problem = MAKERS[op](instance.dtype, s=1024, d=instance.max_head)
        for launch in instance.program(problem, target).launches:
            used = build(cross_compiler(target), launch).resources
            assert not (used.spills or used.scratch_bytes), (target, instance.type_string)


def test_a_biased_backward_keeps_its_vector_registers():
    """This tile has the most scores per lane, and so the most statistics to hold."""
    problem = backward("bf16", s=1024, d=32, bias="added", dbias=True)
    [instance] = supporting(problem, GFX1100, block="128x64")
    [launch] = (it for it in instance.program(problem, GFX1100).launches if "backward" in it.entry)
    assert build(cross_compiler(GFX1100), launch).resources.scratch_bytes == 0


def test_blocks_per_unit_caps_registers():
    loose, tight = (
        Kernel(one, EXAMPLE, GFX1100).binary.resources
        for one in supporting(EXAMPLE, GFX1100, block="32x16", padding="pssk")
    )
    assert tight.registers < loose.registers
    assert tight.spills == 0


def test_gfx1100_has_a_padded_tile_within_the_registers_of_cks():
    [instance] = supporting(EXAMPLE, GFX1100, block="64x32", padding="pssk", resident="shared")
    kernel = Kernel(instance, EXAMPLE.changed(s=27280, s_k=27280), GFX1100)
    used, loop = kernel.binary.resources, kernel.main_loop
    assert used.registers <= 214
    assert used.spills == used.scratch_bytes == 0
    # A wave has 16 queries, and each product takes 32 keys by the whole head.
    assert count("v_wmma_f32_16x16x16_bf16", loop) == 2 * (32 // 16) * (128 // 16)
    loads = count("(buffer|global|flat)_load", kernel.instructions)
    assert count("buffer_load_b128", kernel.instructions) == loads > 0
