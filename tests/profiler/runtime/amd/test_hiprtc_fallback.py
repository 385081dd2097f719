"""A hiprtc that builds the empty trial kernel, and no real one."""

import json
import shutil

import pytest

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.registry.core.launch import Launch
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.runtime.amd.conftest import succeeded
from tests.profiler.runtime.amd.stand_in import build_library
from tests.profiler.runtime.amd.test_hip import RUN

HIPRTC = """
typedef unsigned long Size;
char* strstr(const char*, const char*);
void* memcpy(void*, const void*, Size);
int raise(int);
static const char log[] = "error: the stand-in rejects this";
static const unsigned char code[] = {CODE};
static int is_trial;

int hiprtcCreateProgram(const void** program, const char* source) {
  if (strstr(source, "killed_from_outside")) raise(9);
  is_trial = strstr(source, "amd_probe.hpp") != 0;
  return *program = code, 0;
}
int hiprtcCompileProgram(void) { return is_trial ? 0 : 6; }
int hiprtcGetProgramLogSize(void* program, Size* size) { return *size = sizeof log, 0; }
int hiprtcGetProgramLog(void* program, char* to) { return memcpy(to, log, sizeof log), 0; }
int hiprtcGetCodeSize(void* program, Size* size) { return *size = sizeof code, 0; }
int hiprtcGetCode(void* program, char* to) { return memcpy(to, code, sizeof code), 0; }
"""


@pytest.fixture(scope="module")
def with_hiprtc(tmp_path_factory, rocm_path):
    folder, target = tmp_path_factory.mktemp("hiprtc"), TARGETS["gfx942"]
    shutil.copytree(rocm_path / "lib", folder / "lib")
    trial = Launch("arch/amd_probe.hpp", "probe", {}, blocks=1, threads=64)
    code = AmdClang(target).compile(source_of(trial, target)).code
    build_library(HIPRTC.replace("CODE", ",".join(map(str, code))), folder / "lib" / "libhiprtc.so")
    return str(folder)


def test_the_bundled_clang_builds_what_hiprtc_rejects(on_stand_in, with_hiprtc):
    report = json.loads(succeeded(on_stand_in(*RUN, "--top", 1, "--json", ROCM_PATH=with_hiprtc)))
    assert report["results"][0]["status"] == "ok"


def test_both_compilers_are_named_and_only_a_rejection_falls_back(on_stand_in, with_hiprtc):
    script = """
import pytest, ckprof
from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
info = describe("hip:0")
compiler = compiler_for(info)
assert compiler.identity.startswith("hiprtc ")
assert compiler.identity.endswith(AmdClang(info.target, info.target_id).identity)
with pytest.raises(ckprof.CompileError, match="(?s)the stand-in rejects.*undeclared_name"):
    compiler.compile("int value = undeclared_name;")
with pytest.raises(ckprof.CompileError, match="hiprtc ended with status -9"):
    compiler.compile("__attribute__((global)) void killed_from_outside() {}")
"""
    succeeded(on_stand_in("-c", script, ROCM_PATH=with_hiprtc))
