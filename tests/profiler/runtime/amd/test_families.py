"""The shipped AMD families, on the emulator."""

from dataclasses import replace

import pytest

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.select.profiling import Profiler
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.profiler.runtime.amd.assembly import ALL_AMD_TARGETS, AMD_TARGETS
from tests.registry.ops.conv.support import conv, shipped, supporting

EXAMPLE = operation_named("grouped_conv_bwd_data").example

each_target = pytest.mark.parametrize("target", AMD_TARGETS, ids=str)


@each_target
def test_each_type_has_eight_tiles_on_the_best_instruction(target):
    cdna = target.wave_size == 64
    for dtype in ("fp16", "bf16", "fp32", *["tf32"] * (target.name in ("gfx942", "gfx950"))):
        instances = shipped(target, kernel="implicit_gemm", dtype=dtype)
        assert len({instance.block for instance in instances}) >= 8, dtype
        assert {one.atom.uses_matrix_unit for one in instances} == {cdna or dtype != "fp32"}
        assert not cdna or {instance.atom.m for instance in instances} == {16, 32}, dtype


def test_every_pipeline_scheduler_and_epilogue_is_shipped():
    instances = shipped(TARGETS["gfx950"], kernel="implicit_gemm", dtype="fp16")
    assert {one.pipeline for one in instances} == {"prefetch", "double_buffer", "async"}
    assert {one.scheduler for one in instances} == {"intrawave", "interwave", "interleaved"}
    assert {one.epilogue for one in instances} == {"direct", "shuffle"}
    assert {one.atom.name for one in instances} >= {"mfma_16x16x32", "mfma_32x32x16"}


@pytest.mark.parametrize("target", sample(list(ALL_AMD_TARGETS), 4), ids=str)
def test_the_main_job_is_right(target):
    instances = [
        supporting(EXAMPLE, target, kernel=kernel)[0] for kernel in ("direct", "implicit_gemm")
    ]
    options = Options(split_k=1, shrink=True, resources=False)
    with Profiler(describe(f"emu:{target}")) as profiler:
        report = profiler.profile(EXAMPLE, instances, options)
    assert [result.status for result in report.results] == ["ok", "ok"]


def conflicts(instance, problem, target):
    """Bank cycles that one launch loses. A direct kernel gets one block for each slab."""
    info = describe(f"emu:{target}")
    device = open_device(info)
    [launch] = instance.program(problem, target).launches
    launch = replace(launch, blocks=launch.config.get("slabs", launch.blocks))
    tensors = problem.tensors
    addresses = {name: device.allocate(tensor.span_bytes) for name, tensor in tensors.items()}
    function = device.load(build(compiler_for(info), launch), launch)
    device.launch(function, launch, argument_of(launch, addresses))
    return device.take_counts().bank_conflicts


@pytest.mark.parametrize(
    ("arch", "dtype", "block"),
    [
        ("gfx942", "fp16", "128x128x32"),
        ("gfx942", "fp16", "128x128x64"),
        ("gfx942", "fp32", "128x128x16"),
        ("gfx950", "fp16", "128x128x32"),
        ("gfx950", "fp16", "128x128x64"),
        ("gfx1100", "fp16", "128x128x32"),
        ("gfx1201", "fp16", "64x64x64"),
    ],
)
def test_gemm_main_loops_have_no_bank_conflicts(arch, dtype, block):
    target, problem = TARGETS[arch], conv("2 1 1 128 128 1 3 4 16 1 1 1 1 0 1 0 1", dtype)
    instance = supporting(problem, target, block=block)[0]
    assert conflicts(instance.model_copy(update={"epilogue": "direct"}), problem, target) == 0


@pytest.mark.parametrize("arch", ["gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_direct_main_loops_have_no_bank_conflicts(arch):
    target = TARGETS[arch]
    instance = supporting(EXAMPLE, target, kernel="direct", epilogue="direct")[0]
    # Each block fetches its weights once, however many tiles follow.
    one, two = (conflicts(instance, EXAMPLE.with_batch(batch), target) for batch in (1, 2))
    assert two == one


@pytest.mark.parametrize(("size", "strip"), [(7, 4), (14, 2)])
def test_narrow_images_have_no_bank_conflicts_under_patches_of_an_even_height(size, strip):
    target, problem = TARGETS["gfx942"], EXAMPLE.changed(g=8, n=1, input=(size, size))
    instance = supporting(problem, target, kernel="direct", epilogue="direct", strip=strip)[0]
    assert conflicts(instance, problem, target) == conflicts(
        instance, problem.with_batch(4), target
    )
