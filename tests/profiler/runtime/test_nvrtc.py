"""NVRTC, which needs no GPU."""

import subprocess
import sys
from dataclasses import replace

import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.measure.flawed import Flawed, pointwise

pytest.importorskip("cuda.bindings")

TARGET = TARGETS["sm_80"]
[LAUNCH] = Flawed().program(pointwise(), TARGET).launches


def test_it_gives_machine_code_ptx_and_resources():
    binary = build(Nvrtc(TARGET), LAUNCH)
    assert binary.path.read_bytes().startswith(b"\x7fELF")
    assert ".target sm_80" in binary.assembly_path.read_text()
    assert 0 < binary.resources.registers < 255
    assert (binary.resources.spills, binary.resources.scratch_bytes) == (0, 0)


def test_spills_are_reported():
    source = """
    extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* data) {
      float held[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = data[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) data[i] = held[63 - i];
    }"""
    resources = Nvrtc(TARGET).compile(source).resources
    assert resources.registers <= 32 <= resources.spills
    assert resources.scratch_bytes >= 4 * 32


def test_a_rejected_kernel_shows_the_compilers_words_and_costs_nothing_else():
    with pytest.raises(CompileError, match="no_such_entry"):
        build(Nvrtc(TARGET), replace(LAUNCH, entry="no_such_entry"))
    assert Nvrtc(TARGET).compile("__global__ void fine() {}").code


def test_a_chip_newer_than_the_compiler_gets_ptx():
    compiler = Nvrtc(TARGETS["sm_120"], "sm_990")
    code = build(compiler, LAUNCH).path.read_bytes()
    assert b".entry ckprof_flawed" in code
    assert code.endswith(b"\0")
    assert compiler.identity != Nvrtc(TARGETS["sm_120"]).identity


FORKS = """
from multiprocessing import get_context
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc
from ckprof.registry.hardware.targets import TARGETS

def is_own(name):
    source = f'extern "C" __global__ void {name}() {{}}'
    return f".entry {name}(" in Nvrtc(TARGETS["sm_80"]).compile(source).assembly

assert is_own("before")
with get_context("fork").Pool(2) as pool:
    assert all(pool.map(is_own, [f"forked_{index}" for index in range(6)], chunksize=1))
assert is_own("after")
"""


def test_forked_processes_each_get_their_own_answers():
    assert subprocess.run([sys.executable, "-c", FORKS], timeout=120).returncode == 0
