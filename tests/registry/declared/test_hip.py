"""Plain HIP and CUDA kernels, run as gfx942 machine code and on a GPU."""

import ctypes
import math
import re
import struct
from unittest.mock import MagicMock

import numpy as np
import pytest

import ckprof
from ckprof.extend import hip_kernel, operation
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.cubin import cubin_usage
from ckprof.profiler.runtime.compilers.hiprtc import HiprtcOrClang, best_amd_compiler
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc
from ckprof.profiler.runtime.devices import cuda
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.declared.conftest import EMULATOR, assert_passes, judged, line_of, verdicts

SHAPE = {"grid": "cdiv(n, 64)", "block": 64}
SCALE = """
#include <cuda_runtime.h>
#include <cstdint>
__global__ void unused(float* x) { x[0] = 1; }

namespace mine {
template <class T, int THREADS>
__global__ void __launch_bounds__(THREADS)
    scale(const T* __restrict__ x, bool flip, T* y, short shift, double factor, size_t n) {
  const int64_t i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) y[i] = (flip ? -1 : 1) * float(factor) * float(x[i]) + shift;
}
}
"""
SUM_ROWS = """
__global__ void sum_rows(const float* x, float* total, int n) {
  extern __shared__ float partial[];
  float sum = 0;
  const float4* row = reinterpret_cast<const float4*>(x + size_t(blockIdx.z) * n);
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 4; i += gridDim.x * blockDim.x) {
    sum += row[i].x + row[i].y + row[i].z + row[i].w;
  }
  for (int step = warpSize / 2; step; step /= 2) {
#ifdef __CUDACC_RTC__
    sum += __shfl_down_sync(~0u, sum, step);
#else
    sum += __shfl_down(sum, step);
#endif
  }
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x < blockDim.x / warpSize) atomicAdd(total + blockIdx.z, partial[threadIdx.x]);
}
"""


@pytest.fixture
def copy():
    @operation(sizes={"n": 200}, inputs={"x": "n"}, outputs={"y": "n"})
    def copy(x):
        return x

    return copy


@pytest.fixture
def scale():
    @operation(
        sizes={"n": 300},
        parameters={"factor": 0.75, "shift": -2, "flip": True},
        inputs={"x": "n"},
        outputs={"y": "n"},
        dtypes=["fp32", "fp16", "bf16"],
    )
    def scale(x, factor, shift, flip):
        return (-1 if flip else 1) * factor * x + shift

    function = "mine::scale<DTYPE, THREADS>"
    hip_kernel(
        scale,
        SCALE,
        function=function,
        tune={"THREADS": [128]},
        grid="cdiv(n, THREADS)",
        block="THREADS",
    )
    return scale


@pytest.fixture
def sum_rows():
    @operation(sizes={"m": 3, "n": 2004}, inputs={"x": "m, n"}, outputs={"total": "m"})
    def sum_rows(x):
        return x.sum(1)

    shape = {"grid": "2, 1, m", "block": 128, "shared_bytes": "4 * 128 // target.wave_size"}
    hip_kernel(sum_rows, SUM_ROWS, restrict="n % 4 == 0", clear="total", **shape)
    return sum_rows


def built(problem, compiler):
    [instance] = ckprof.instances(problem.op, dtype=problem.dtype.name)
    launch = instance.program(problem, compiler.target).launches[-1]
    binary = build(compiler, launch)
    return completed(launch, binary), binary


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_a_template_takes_each_type_and_numbers_of_any_width(scale, device, dtype):
    assert_passes(judged(scale(dtype=dtype), device))


def test_shuffles_dynamic_shared_memory_and_atomics_into_a_cleared_output(sum_rows, device):
    assert_passes(judged(sum_rows(), device))
    [refused] = judged(sum_rows(n=2001), device).results
    assert (refused.status, refused.reason) == ("unsupported", "needs n % 4 == 0")


def test_the_stand_ins_for_maths_are_as_exact_as_a_check_demands(device):
    calls = "tanhf(v) erff(v) expf(v) powf(v,3) logf(fabsf(v)) rsqrtf(fabsf(v)) sinf(v) max(v,1.f)"

    @operation(
        sizes={"n": 1001},
        inputs={"x": "n"},
        outputs={"y": "8, n"},
        data=lambda n: {"x": np.geomspace(1e-3, 4, n) * np.resize([1, -1], n)},
        tolerance=1e-6,
    )
    def functions(x):
        erf, size = np.vectorize(math.erf)(x), np.abs(x)
        return np.stack(
            [np.tanh(x), erf, np.exp(x), x**3, np.log(size), size**-0.5, np.sin(x), x.clip(1)]
        )

    stores = "".join(f"y[{row} * n + i] = {call};" for row, call in enumerate(calls.split()))
    source = f"""__global__ void each(const float* x, float* y, int n) {{
      const int i = min(int(blockIdx.x * 64 + threadIdx.x), n - 1);
      const float v = x[i]; {stores} }}"""
    hip_kernel(functions, source, **SHAPE)
    assert_passes(judged(functions(), device))


def test_a_kernel_joins_a_shipped_operation(device):
    source = """__global__ void naive(const float* a, const float* b, float* c, int n, int k,
                                      int a_m, int a_k, int b_k, int b_n) {
      const int row = blockIdx.y, column = blockIdx.x * 64 + threadIdx.x;
      if (column >= n) return;
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += a[row * a_m + i * a_k] * b[i * b_k + column * b_n];
      c[row * n + column] = sum;
    }"""
    arguments = "a, b, c, n, k, *a.strides[-2:], *b.strides[-2:]"
    [instance] = hip_kernel(
        "gemm", source, dtypes="fp32", arguments=arguments, grid="cdiv(n, 64), m", block=64
    )
    [problem] = ckprof.parse("gemm --dtype fp32 --m 5 --n 70 --k 33")
    assert instance in ckprof.instances("gemm", "gfx942")
    assert_passes(judged(problem, device, instance=instance.uid[:10]))


@pytest.mark.parametrize(
    "arch", ["gfx90a", "gfx950", "gfx1100", "gfx1201", "sm_80", "sm_90a", "hiprtc"]
)
def test_every_compiler_builds_them_with_the_same_parameters(scale, sum_rows, arch):
    compiler = (
        best_amd_compiler(TARGETS["gfx942"], "")
        if arch == "hiprtc"
        else cross_compiler(TARGETS[arch])
    )
    if arch == "hiprtc" and not isinstance(compiler, HiprtcOrClang):
        pytest.skip("needs ROCm")
    for problem, sizes in (
        (scale(dtype="fp16"), [1, 2, 8, 8]), (scale(dtype="bf16"), [1, 2, 8, 8]), (sum_rows(), [4]),
    ):  # fmt: skip
        launch, binary = built(problem, compiler)
        assert [len(it.content) for it in launch.parameters if hasattr(it, "content")] == sizes
        assert problem.op in launch.symbol
        assert binary.resources.registers
        assert (binary.compiler == "hiprtc") == (arch == "hiprtc")


def test_a_file_as_visual_studio_saves_it(copy, tmp_path):
    source = "// é\nstatic void __global__\n  k(const float *X_ptr, /* out, */ float y[]) { }\n"
    (tmp_path / "my k.cu").write_text(source, "utf-8-sig", newline="\r\n")
    hip_kernel(copy, tmp_path / "my k.cu", **SHAPE)
    launch, _ = built(copy(), Nvrtc(TARGETS["sm_80"]))
    assert [buffer.name for buffer in launch.parameters] == ["x", "y"]


def test_nvrtc_keeps_a_templates_bounds_and_restrict(scale):
    ptx = built(scale(), Nvrtc(TARGETS["sm_80"]))[1].assembly_path.read_text()
    assert ".maxntid 128" in ptx
    assert "ld.global.nc" in ptx


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_120"])
def test_a_cubin_gives_the_resources_that_ptxas_reports(arch):
    source = """extern "C" __global__ void k(float* x, int i) {
      __shared__ float s[100]; float own[64];
      for (int j = 0; j < 64; ++j) own[j] = x[j];
      for (int j = 0; j < i; ++j) own[j * i] += 1;
      s[threadIdx.x] = own[i]; __syncthreads(); x[0] = s[i]; }"""
    compiled = Nvrtc(TARGETS[arch]).compile(source)
    assert compiled.resources.scratch_bytes == 256
    assert cubin_usage(compiled.code, "k") == (compiled.resources, 400)


def test_the_cuda_driver_gets_a_pointer_to_each_parameter(scale, monkeypatch):
    """NVIDIA's bindings say how the driver reads the configuration."""
    bindings, seen = pytest.importorskip("cuda.bindings.driver"), []

    def launch(config, function, pointers, extra):
        for letter, pointer in zip("Q?QhdQ", pointers, strict=True):
            seen.extend(struct.unpack(letter, ctypes.string_at(pointer, struct.calcsize(letter))))
        it = bindings.CUlaunchConfig(_ptr=ctypes.cast(config, ctypes.c_void_p).value)
        seen.append(
            [getattr(it, f"{part}Dim{axis}") for part in ("grid", "block") for axis in "XYZ"]
        )
        seen.append([it.sharedMemBytes, int(it.hStream), it.numAttrs])

    library = MagicMock(cuLaunchKernelEx=launch, cuCtxPushCurrent_v2=lambda context: 0)
    monkeypatch.setattr(cuda, "_call", lambda *_: 1)
    monkeypatch.setattr(cuda, "_driver", MagicMock)
    monkeypatch.setattr(cuda, "_library", lambda: library)
    target = TARGETS["sm_80"]
    program = ckprof.instances("scale", dtype="fp32")[0].program(scale(), target)
    device = cuda.CudaDevice(DeviceInfo("cuda:0", "a stand-in", target, 0))
    loaded = Loaded(device, Executable.build(Nvrtc(target), program))
    loaded.enqueue({"x": 2**40, "y": 2**41}, stream=2**42)
    assert seen == [2**40, True, 2**41, -2, 0.75, 300, [3, 1, 1, 128, 1, 1], [0, 2**42, 0]]


def test_an_error_in_an_inline_source_names_the_python_file(copy):
    source = """
    __global__ void broken(const float* x, float* y) {
      y[0] = x[nowhere_declared];
    }"""
    hip_kernel(copy, source, **SHAPE)
    [result] = judged(copy(), EMULATOR).results
    assert f"{__file__}:{line_of(__file__, 'nowhere_declared')}:" in result.reason


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("x, y", "k takes 3 arguments, but is given 2"),
        ("x, n, n", "parameter 2 of k is a pointer, but is given 200"),
        ("x, y, y", "parameter 3 of k is a number"),
        ("x, y, n / 3", "parameter 3 of k is an integer, but is given 66.6"),
    ],
)
def test_arguments_that_do_not_fit_are_never_launched(copy, arguments, reason):
    hip_kernel(
        copy, "__global__ void k(float* x, float* y, int n) {}", arguments=arguments, **SHAPE
    )
    compiler = cross_compiler(TARGETS["gfx942"])
    with pytest.raises(ckprof.CompileError, match=reason):
        built(copy(), compiler)


def test_selection_passes_over_a_kernel_that_refuses_once_it_is_compiled(copy):
    source = """#include <cstdint>
    __global__ void k(const float* x, float* y, INDEX n) {
      const int i = blockIdx.x * 64 + threadIdx.x;
      if (i < n) y[i] = x[i]; }"""
    hip_kernel(copy, source, tune={"INDEX": ["int8_t", "char", "int"]}, **SHAPE)
    assert ckprof.select(copy(), EMULATOR, algo="actor_critic").instance.INDEX == "int"
    found = verdicts(judged(copy(), EMULATOR), "INDEX")
    assert found == {"int8_t": "unsupported", "char": "unsupported", "int": "ok"}


def test_a_pass_at_one_size_does_not_vouch_for_another(copy):
    source = """__global__ void k(const float* x, float* y, int n) {
      const int i = blockIdx.x * 64 + threadIdx.x;
      if (i < n) y[i] = x[i % 200]; }"""
    hip_kernel(copy, source, **SHAPE)
    assert ckprof.select(copy(), EMULATOR).checked
    with pytest.raises(ckprof.CkprofError, match="no instance passed"):
        ckprof.select(copy(n=201), EMULATOR)


def test_a_source_that_overrides_a_tunable_parameter_is_refused(copy):
    hip_kernel(copy, "#define A 1\n__global__ void k(float* y) { *y = A; }", tune={"A": 2}, **SHAPE)
    with pytest.raises(ckprof.CompileError, match="the source defines A"):
        built(copy(), cross_compiler(TARGETS["gfx942"]))


def test_every_tunable_parameter_is_part_of_the_uid_and_restrictions_bind(copy):
    source = "__global__ void k(float* y) { y[A] = B; }"
    tune = {"A": range(3), "B": np.array([1, 2])}
    instances = hip_kernel(
        copy, source, tune=tune, restrict=["A != B", "target.vendor == 'amd'"], **SHAPE
    )
    assert len({it.uid for it in instances}) == 4
    assert instances[0].type_string == "copy.k<dtype=fp32,A=0,B=1>"
    assert ckprof.lookup("copy.k<dtype=fp32,B=9,A=5>").A == 5
    assert (len(ckprof.instances("copy", "gfx942")), ckprof.instances("copy", "sm_80")) == (4, [])
    with pytest.raises(ckprof.InputError, match="needs A != B"):
        ckprof.lookup("copy.k<dtype=fp32,A=1,B=1>")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tune": {"TILE": [1]}}, "TILE is tuned, but neither the kernel nor its launch uses it"),
        ({"tune": {"A": [0.5]}}, "use integers, bools or plain words"),
        ({"tune": {"A": ["1\n#include <x>"]}}, "use integers, bools or plain words"),
        ({"tune": {"A": []}}, "one of its lists is empty"),
        ({"tune": {"n": [1]}}, "the name n is taken"),
        ({"tune": dict.fromkeys("ABC", range(1000))}, "the limit is"),
        ({"tune": {"A": [1]}, "restrict": "A > 1"}, "rules out every setting"),
        ({"grid": "cdiv(m, 64)"}, "grid: unknown name 'm'"),
        ({"grid": "cdiv(n, 64"}, "is no expression"),
        ({"grid": "n / 64"}, "gives 3.125, but needs whole numbers"),
        ({"grid": "n // 0"}, "ZeroDivisionError"),
        ({"block": "1, 1, 1, 1"}, "takes at most 3"),
        ({"clear": "x"}, "unknown output 'x'"),
        ({"name": "a b"}, "cannot name a kernel"),
        ({"source": "nowhere.hip"}, "cannot read"),
        ({"source": "__global__ void k(int count) {}"}, "the kernel's parameter count"),
        ({"source": "__global__ void k() {} __global__ void j() {}"}, "has k, j; name the kernel"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_line(copy, given, message):
    given = {"source": "__global__ void k(float* y) { y[0] = A; }", **SHAPE, **given}
    with pytest.raises(ckprof.InputError, match=re.escape(message)) as caught:
        hip_kernel(copy, **given)[0].plan(copy(), TARGETS["gfx942"])
    line = line_of(__file__, "hip_kernel(copy, **" + "given)")
    assert str(caught.value).startswith(f"{__file__}, line {line}: ")


def test_two_kernels_cannot_share_a_name(copy):
    hip_kernel(copy, "__global__ void k() {}", **SHAPE)
    with pytest.raises(ckprof.InputError, match="copy has a kernel k already"):
        hip_kernel(copy, "__global__ void k() { }", **SHAPE)
