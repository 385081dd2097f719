// Adds what CK Tile needs to the stand-in for ROCm's header. A function that is only declared here
// is one that CK's headers mention, and that the kernels which ckprof builds never call.
#pragma once

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <numeric>
#include <sstream>

#include "arch/stand_in/hip/hip_runtime.h"

struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};

CKPROF_BUILT_IN unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
CKPROF_BUILT_IN int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
CKPROF_BUILT_IN float __logf(float x) { return __builtin_logf(x); }
CKPROF_BUILT_IN float exp2f(float x) { return __builtin_exp2f(x); }
CKPROF_BUILT_IN float __ocml_exp_f32(float x) { return __builtin_expf(x); }

#define CKPROF_MATH(name) name##f(float), name(float)
__device__ float CKPROF_MATH(acos), CKPROF_MATH(acosh), CKPROF_MATH(asin), CKPROF_MATH(asinh),
    CKPROF_MATH(atan), CKPROF_MATH(atanh), CKPROF_MATH(ceil), CKPROF_MATH(cosh), CKPROF_MATH(expm1),
    CKPROF_MATH(floor), CKPROF_MATH(sin), CKPROF_MATH(sinh), CKPROF_MATH(tan), CKPROF_MATH(tanh);
__device__ double acos(double), acosh(double), asin(double), asinh(double), atan(double),
    atanh(double), ceil(double), cosh(double), expm1(double), floor(double), sin(double),
    sinh(double), tan(double), tanh(double), exp(double), log(double), pow(double, double),
    abs(double);
__device__ float powf(float, float), __frcp_rn(float), abs(float);
__device__ bool isnan(float), isnan(double);
__device__ _Float16 __ocml_sin_f16(_Float16), __ocml_ceil_f16(_Float16), __ocml_floor_f16(_Float16),
    __ocml_exp_f16(_Float16), __ocml_log_f16(_Float16);
__device__ unsigned __byte_perm(unsigned, unsigned, unsigned);
__device__ uint2 make_uint2(unsigned, unsigned);
__device__ int printf(const char*, ...);

enum hipError_t { hipSuccess };
using hipDevice_t = int;
using hipStream_t = struct Stream*;
using hipEvent_t = struct Event*;
struct hipDeviceProp_t {
  char gcnArchName[256];
  int major, multiProcessorCount;
};

extern "C" {
hipError_t hipGetDevice(int*), hipGetDeviceProperties(hipDeviceProp_t*, int);
hipError_t hipConfigureCall(dim3, dim3, size_t = 0, hipStream_t = nullptr);
hipError_t __hipPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = nullptr);
hipError_t hipGetLastError(), hipPeekAtLastError(), hipStreamSynchronize(hipStream_t);
hipError_t hipEventCreate(hipEvent_t*), hipEventDestroy(hipEvent_t),
    hipEventSynchronize(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, hipStream_t),
    hipEventElapsedTime(float*, hipEvent_t, hipEvent_t);
hipError_t hipMemsetAsync(void*, int, size_t, hipStream_t);
hipError_t hipExtStreamGetCUMask(hipStream_t, uint32_t, uint32_t*);
const char* hipGetErrorString(hipError_t);
}
template <class Kernel>
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int*, Kernel, int, size_t);
