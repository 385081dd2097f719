"""What the bundled clang makes of the kernels. `ckprof compile --all` covers every instance."""

import random
import re

import pytest

from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.runtime.amd.assembly import AMD_TARGETS, MATRIX, Kernel, count, instructions
from tests.registry.ops.conv.support import conv, shapes_for, shipped, supporting

DENSE = "2 1 8 128 256 3 3 14 14 1 1 1 1 1 1 1 1"
GROUPED = "2 32 8 8 8 3 3 28 28 1 1 1 1 1 1 1 1"
WIDE_LOAD = r"buffer_load_(dwordx4|b128)"
WIDE_READ = r"ds_(read|load)_b128"

each_target = pytest.mark.parametrize("target", AMD_TARGETS, ids=str)


def supported_problem(instance, target):
    problems = (conv(line, instance.dtype) for line in shapes_for(instance))
    return next(problem for problem in problems if instance.refusal(problem, target) is None)


@each_target
def test_a_sample_of_each_family_fits_in_registers(target):
    rng = random.Random(target.name)
    for kernel, size in (("implicit_gemm", 3), ("direct", 1), ("depthwise", 1)):
        for instance in rng.sample(shipped(target, kernel=kernel), size):
            compiled = Kernel(instance, supported_problem(instance, target), target)
            launch, resources = compiled.launch, compiled.binary.resources
            assert (resources.spills, resources.scratch_bytes) == (0, 0), instance.type_string
            fit = target.resident_blocks(launch.threads, launch.shared_bytes, resources.registers)
            assert fit >= launch.blocks_per_unit, instance.type_string
            # A descriptor that is not known to be uniform costs a loop around every access.
            assert not compiled.has_waterfall_loop, instance.type_string
            assert not count("flat_", compiled.instructions), instance.type_string


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp32", "tf32"])
@each_target
def test_main_loops_hold_matrix_instructions_and_wide_loads(target, dtype):
    problem = conv(DENSE, dtype)
    instances = supporting(problem, target, kernel="implicit_gemm")
    if not instances:
        assert dtype == "tf32"
        assert target.name not in ("gfx942", "gfx950")
        return
    instance = instances[0]
    loop = Kernel(instance, problem, target).main_loop
    assert bool(count(MATRIX, loop)) == (dtype != "fp32" or target.wave_size == 64)
    assert count(WIDE_LOAD, loop) == count("buffer_load", loop) > 0
    assert count(WIDE_READ, loop)


@each_target
def test_direct_kernels_multiply_with_every_lane_active(target):
    problem = conv(GROUPED)
    instance = supporting(problem, target, kernel="direct", epilogue="shuffle")[0]
    kernel = Kernel(instance, problem, target)
    assert count(MATRIX, kernel.main_loop)
    assert count(WIDE_LOAD, kernel.main_loop)
    for before, block in zip(kernel.blocks, kernel.blocks[1:], strict=False):
        masks = [
            line for line in instructions(before) if re.search(r"saveexec|s_or_\w+ exec", line)
        ]
        if masks and "saveexec" in masks[-1] and block.startswith("; %bb."):
            assert not count(MATRIX, instructions(block))


def variant(**changes):
    fields = {
        "dtype": "fp16", "atom": "mfma_32x32x8", "block": "128x128x32", "waves": "2x2",
        "pipeline": "prefetch", "stages": 1, "blocks_per_unit": 2,
        "a_vector": 8, "b_vector": 8, "c_vector": 8, "a_pack": 8, "b_pack": 8, **changes,
    }  # fmt: skip
    written = ",".join(f"{name}={value}" for name, value in fields.items())
    instance = parse_type_string(f"grouped_conv_bwd_data.implicit_gemm<{written}>")
    return Kernel(instance, conv(DENSE), TARGETS["gfx950"])


@pytest.mark.parametrize(
    ("changes", "pattern", "direction"),
    [
        ({"pipeline": "double_buffer", "stages": 2}, "s_barrier", -1),
        ({"pipeline": "async", "stages": 3}, r"buffer_load.* lds", +1),
        ({"scheduler": "interwave"}, "s_setprio", +1),
        ({"epilogue": "direct"}, "ds_write", -1),
        ({"a_pack": 4, "a_vector": 4}, "ds_read_b64", +1),
        ({"b_pack": 4}, "ds_read_b64", +1),
        ({"a_vector": 4}, "buffer_load_dwordx2", +1),
        ({"b_vector": 2}, "buffer_load_dword ", +1),
        ({"c_vector": 2}, "buffer_store_dword ", +1),
        ({"a_pad": 8}, r"v_(xor|bitop3)", -1),
        ({"b_pad": 8}, r"v_(xor|bitop3)", -1),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_each_field_changes_the_assembly(changes, pattern, direction):
    before, after = (
        count(pattern, kernel.instructions) for kernel in (variant(), variant(**changes))
    )
    assert (after - before) * direction > 0


def test_blocks_per_unit_caps_registers():
    roomy, tight = (variant(block="128x128x64", blocks_per_unit=n).binary.resources for n in (2, 4))
    assert tight.registers <= 128 < roomy.registers


def test_barriers_leave_global_loads_in_flight():
    loop = variant().main_loop
    waits = [loop[at - 1] for at, line in enumerate(loop) if line == "s_barrier"]
    assert len(waits) == 2
    assert not count(r"s_waitcnt.*vmcnt", waits)


def test_direct_to_lds_waits_only_for_the_oldest_stage():
    loop = variant(pipeline="async", stages=4).main_loop
    copies = count(r"buffer_load_dwordx4.* lds", loop)
    # The other wait runs once the last copies have been issued.
    assert {line for line in loop if "vmcnt" in line} == {
        f"s_waitcnt vmcnt({2 * copies})",
        "s_waitcnt vmcnt(0)",
    }
    assert count(r"s_waitcnt vmcnt\(0\)", loop) == 1
    assert not count("ds_write", loop)
