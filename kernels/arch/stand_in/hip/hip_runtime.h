// Takes the place of ROCm's header where the bundled clang compiles HIP source. It has HIP's
// attributes and its common built-ins for device code. It includes nothing, and declares no call of
// the host's runtime.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define CKPROF_THIRD(first, second, third, ...) third
#define CKPROF_BOUND_THREADS(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define CKPROF_BOUND_WAVES(threads, waves) \
  CKPROF_BOUND_THREADS(threads) __attribute__((amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) \
  CKPROF_THIRD(__VA_ARGS__, CKPROF_BOUND_WAVES, CKPROF_BOUND_THREADS, )(__VA_ARGS__)
#define CKPROF_BUILT_IN __device__ __forceinline__

struct dim3 {
  unsigned x, y, z;
  __host__ __device__ constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)
      : x(x), y(y), z(z) {}
};

// Reading a member calls a built-in. Such properties need -fdeclspec.
#define CKPROF_AXIS(axis, value)                                   \
  static CKPROF_BUILT_IN unsigned get_##axis() { return (value); } \
  __declspec(property(get = get_##axis)) unsigned axis;
#define CKPROF_COORDINATES(name, value_of)                          \
  struct name##_type {                                              \
    CKPROF_AXIS(x, value_of(x))                                     \
    CKPROF_AXIS(y, value_of(y))                                     \
    CKPROF_AXIS(z, value_of(z))                                     \
    CKPROF_BUILT_IN operator dim3() const { return dim3(x, y, z); } \
  };                                                                \
  extern const __device__ __attribute__((weak)) name##_type name;
#define CKPROF_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define CKPROF_BLOCK(axis) __builtin_amdgcn_workgroup_id_##axis()
// The hidden arguments of code object version 5 start with the grid's blocks, and the block's size.
#define CKPROF_HIDDEN(Type, offset, axis) \
  ((const Type*)((const char*)__builtin_amdgcn_implicitarg_ptr() + offset))[#axis[0] - 'x']
#define CKPROF_BLOCKS(axis) CKPROF_HIDDEN(unsigned, 0, axis)
#define CKPROF_THREADS(axis) CKPROF_HIDDEN(unsigned short, 12, axis)
CKPROF_COORDINATES(threadIdx, CKPROF_THREAD)
CKPROF_COORDINATES(blockIdx, CKPROF_BLOCK)
CKPROF_COORDINATES(blockDim, CKPROF_THREADS)
CKPROF_COORDINATES(gridDim, CKPROF_BLOCKS)

#if defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)
static constexpr int warpSize = 64;
#else
static constexpr int warpSize = 32;
#endif

CKPROF_BUILT_IN void __threadfence_block() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
CKPROF_BUILT_IN void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
CKPROF_BUILT_IN void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
CKPROF_BUILT_IN unsigned __lane_id() {
  return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

#define CKPROF_ATOMIC(name, operation)                                               \
  template <class T, class Value>                                                    \
  CKPROF_BUILT_IN T name(T* address, Value value) {                                  \
    return operation(address, T(value), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \
  }
CKPROF_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
CKPROF_ATOMIC(atomicSub, __hip_atomic_fetch_sub)
CKPROF_ATOMIC(atomicMin, __hip_atomic_fetch_min)
CKPROF_ATOMIC(atomicMax, __hip_atomic_fetch_max)
CKPROF_ATOMIC(atomicAnd, __hip_atomic_fetch_and)
CKPROF_ATOMIC(atomicOr, __hip_atomic_fetch_or)
CKPROF_ATOMIC(atomicXor, __hip_atomic_fetch_xor)
CKPROF_ATOMIC(atomicExch, __hip_atomic_exchange)

template <class T, class Expected, class Value>
CKPROF_BUILT_IN T atomicCAS(T* address, Expected expected, Value value) {
  T found = expected;
  __hip_atomic_compare_exchange_strong(address, &found, T(value), __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return found;
}
