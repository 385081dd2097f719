"""Runs a few lines of assembly, or of HIP, on the machine-code engine."""

import struct

import numpy as np

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.devices.interpreter.launch import Kernel
from ckprof.registry.hardware.targets import TARGETS

LANES = np.arange(64, dtype=np.uint32)

# The lines find `data` in s[4:5], its buffer descriptor in s[4:7], the thread's number in v0, and
# four times that in v1. What they leave in v2 is their result.
_FRAME = """
test:
  s_load_dwordx4 s[4:7], s[0:1], 0x0
  s_load_dwordx2 s[8:9], s[0:1], 0x10
  s_waitcnt lgkmcnt(0)
  v_lshlrev_b32_e32 v1, 2, v0
  {lines}
  s_mov_b64 exec, -1
  global_store_dword v1, v2, s[8:9]
  s_endpgm
.amdhsa_kernel test
  .amdhsa_user_sgpr_count 2
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_float_denorm_mode_32 {denormals}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - {{.symbol: test.kd, .group_segment_fixed_size: 8192, .private_segment_fixed_size: 16,
     .kernarg_segment_size: 24, .max_flat_workgroup_size: 256}}
.end_amdgpu_metadata
"""


def spans(*arrays):
    return [range(it.ctypes.data, it.ctypes.data + it.nbytes) for it in arrays]


def run_counted(lines, data=None, *, threads=64, records=None, seed=0, denormals=3):
    """`lines` are separated by semicolons or line breaks. `records` is the buffer's range."""
    data = np.arange(1000, 1256, dtype=np.uint32) if data is None else data
    out = np.zeros(threads, np.uint32)
    records = data.nbytes if records is None else records
    argument = struct.pack("QIIQ", data.ctypes.data, records, 4 << 15, out.ctypes.data)
    kernel = Kernel(_FRAME.format(lines=lines.replace(";", "\n"), denormals=denormals), "test")
    shape = {"grid": (1, 1, 1), "block": (threads, 1, 1)}
    return out, kernel.run(argument, **shape, allocations=spans(data, out), seed=seed)


def run(lines, data=None, **options):
    return run_counted(lines, data, **options)[0]


def compiled(source, *flags):
    """The kernel `test` of a source that needs no headers."""
    prelude = '#define KERNEL extern "C" __attribute__((global)) void test\n'
    return Kernel(AmdClang(TARGETS["gfx942"]).compile(prelude + source, flags).assembly, "test")


def call(kernel, *arrays, grid=(1, 1, 1), block=(64, 1, 1), **options):
    argument = b"".join(struct.pack("Q", array.ctypes.data) for array in arrays)
    return kernel.run(argument, grid=grid, block=block, allocations=spans(*arrays), **options)
