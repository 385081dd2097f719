"""The two compilers, and what is read from their code objects."""

import re
from pathlib import Path

import pytest

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.hiprtc import Hiprtc, best_amd_compiler
from ckprof.profiler.runtime.compilers.source import argument_of, source_of
from ckprof.registry.core.launch import Buffer, Launch
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import BF16, FP32
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.runtime.amd.assembly import (
    ALL_AMD_TARGETS,
    MATRIX,
    count,
    instructions,
)
from tests.profiler.runtime.amd.conftest import run_python
from tests.registry.ops.conv.support import conv, supporting

GFX942 = TARGETS["gfx942"]
HEADER = str(Path(__file__).with_name("primitives.hpp"))
# As the instruction-set manuals spell them.
MNEMONICS = {
    ("gfx90a", "mfma_16x16x16", "fp16"): "v_mfma_f32_16x16x16f16",
    ("gfx90a", "mfma_16x16x16", "bf16"): "v_mfma_f32_16x16x16bf16_1k",
    ("gfx90a", "mfma_32x32x2", "fp32"): "v_mfma_f32_32x32x2f32",
    ("gfx942", "mfma_32x32x8", "fp16"): "v_mfma_f32_32x32x8_f16",
    ("gfx942", "mfma_32x32x8", "bf16"): "v_mfma_f32_32x32x8_bf16",
    ("gfx942", "mfma_16x16x4", "fp32"): "v_mfma_f32_16x16x4_f32",
    ("gfx942", "mfma_16x16x8_xf32", "tf32"): "v_mfma_f32_16x16x8_xf32",
    ("gfx942", "mfma_32x32x4_xf32", "tf32"): "v_mfma_f32_32x32x4_xf32",
    ("gfx950", "mfma_16x16x32", "fp16"): "v_mfma_f32_16x16x32_f16",
    ("gfx950", "mfma_32x32x16", "fp16"): "v_mfma_f32_32x32x16_f16",
    ("gfx950", "mfma_16x16x32_bf16x3", "tf32"): "v_mfma_f32_16x16x32_bf16",
    ("gfx950", "mfma_32x32x16_bf16x3", "tf32"): "v_mfma_f32_32x32x16_bf16",
    ("gfx1100", "wmma_16x16x16_gfx11", "fp16"): "v_wmma_f32_16x16x16_f16",
    ("gfx1151", "wmma_16x16x16_gfx11", "bf16"): "v_wmma_f32_16x16x16_bf16",
    ("gfx1201", "wmma_16x16x16_gfx12", "fp16"): "v_wmma_f32_16x16x16_f16",
    ("gfx1201", "wmma_16x16x16_gfx12", "bf16"): "v_wmma_f32_16x16x16_bf16",
}


def primitives(target, atom=None, dtype=None):
    atom = ATOMS[atom or target.atoms[0]]
    [element] = [known for known in atom.dtypes if known.name == (dtype or atom.dtypes[0].name)]
    buffers = {"sums": Buffer("sums", FP32, 64), "rounded": Buffer("rounded", BF16, 64)}
    config = {"Atom": atom, "Element": element, **buffers}
    return Launch(HEADER, "primitives", config, blocks=1, threads=128, shared_bytes=4096)


@pytest.mark.parametrize(("arch", "atom", "dtype"), MNEMONICS)
def test_primitives_become_the_intended_instructions(arch, atom, dtype):
    target = TARGETS[arch]
    text = AmdClang(target).compile(source_of(primitives(target, atom, dtype), target)).assembly
    lines = instructions(text)
    products = [line.split()[0] for line in lines if MATRIX.match(line)]
    for_subnormals = ["v_mfma_f32_16x16x4f32"] * 4 * ((arch, dtype) == ("gfx90a", "fp16"))
    usual = [MNEMONICS[arch, atom, dtype]] * (3 if atom.endswith("x3") else 1)
    assert products == usual + for_subnormals
    assert count("global_atomic_add_f32", lines) == 1
    assert count("buffer_load", lines) == count("global_load", lines) == 1
    # The last word of a raw buffer's descriptor, as AMD's own libraries set it.
    assert ("0x20000" if target.wave_size == 64 else "0x31004000") in text


def test_metadata_agrees_with_the_launch_and_the_assembly():
    launch = primitives(GFX942)
    compiled = AmdClang(GFX942, "gfx942:sramecc+:xnack-").compile(source_of(launch, GFX942))
    kernel = CodeObject.read(compiled.code)
    argument = argument_of(launch, {"sums": 0, "rounded": 0})
    assert (kernel.symbol, kernel.target_id) == ("ckprof_primitives", "gfx942:sramecc+:xnack-")
    assert (kernel.threads, kernel.shared_bytes) == (128, 4096)
    assert kernel.arguments == ((0, len(argument)),)
    assert f"; TotalNumVgprs: {compiled.resources.registers}\n" in compiled.assembly


@pytest.mark.parametrize("target", ALL_AMD_TARGETS, ids=str)
def test_occupancy_is_the_compilers(target):
    counts, threads = (64, 97, 121, 150, 200, 241), target.simds * target.wave_size
    compiler = AmdClang(target)
    for registers in counts[::2] if target.wave_size == 64 else counts[1::2]:
        text = compiler.compile(
            f"__attribute__((global, amdgpu_flat_work_group_size({threads}, {threads})))"
            f'void kernel() {{ asm volatile("" ::: "v{registers - 1}"); }}'
        ).assembly
        [waves] = re.findall(r"; Occupancy: (\d+)", text)
        assert target.resident_blocks(threads, 0, registers) == int(waves)


def test_errors_are_reported():
    with pytest.raises(CompileError, match="undeclared_name"):
        AmdClang(GFX942).compile("int value = undeclared_name;")
    with pytest.raises(CompileError, match="not an AMD code object"):
        CodeObject.read(b"something else")


@pytest.fixture(scope="module")
def hiprtc():
    probe = "from rocm.bindings import hiprtc; assert hiprtc.has_symbol('hiprtcCreateProgram')"
    if run_python(["-c", probe]).returncode:
        pytest.skip("needs hiprtc; docs/developer/emulator.md says how to install it")


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_hiprtc_builds_the_kernels(hiprtc, arch):
    target, problem = TARGETS[arch], conv("2 32 8 8 8 3 3 28 28 1 1 1 1 1 1 1 1")
    compiler = best_amd_compiler(target, arch)
    assert re.match("hiprtc .*clang version", compiler.identity)
    for family in ("direct", "implicit_gemm"):
        instance = supporting(problem, target, kernel=family)[0]
        [launch] = instance.program(problem, target).launches
        kernel = CodeObject.read(compiler.compile(source_of(launch, target)).code)
        assert (kernel.target_id, kernel.shared_bytes) == (arch, launch.shared_bytes)
        assert kernel.resources.scratch_bytes == 0
        assert compiler.identity.startswith(f"hiprtc {kernel.toolchain} ")


def test_hiprtc_reports_errors_and_yields_to_clang(hiprtc):
    with pytest.raises(CompileError, match="undeclared_name"):
        Hiprtc(GFX942).compile("int value = undeclared_name;")
    assert isinstance(best_amd_compiler(GFX942, "gfx9999"), AmdClang)
