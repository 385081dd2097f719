// The primitives of arch.hpp for sm_80 and later.
#pragma once

#define DEVICE __device__ __forceinline__
#define INLINE_LAMBDA __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#define CKPROF_KERNEL(symbol, function, Config)                                          \
  extern "C" __global__ void __launch_bounds__(Config::threads, Config::blocks_per_unit) \
      symbol(const __grid_constant__ Config config) {                                    \
    function(config);                                                                    \
  }

#include "arch/basics.hpp"

extern __shared__ __align__(1024) char ckprof_shared_memory[];

namespace ckprof {

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int block_index() { return blockIdx.x; }
DEVICE int block_count() { return gridDim.x; }
DEVICE int uniform(int value) { return __shfl_sync(~0u, value, 0); }
DEVICE void block_sync() { __syncthreads(); }
DEVICE void block_sync_global() { __syncthreads(); }
DEVICE uint32 multiply_high(uint32 a, uint32 b) { return __umulhi(a, b); }

#define CKPROF_HAS_BLOCK_VOTE
DEVICE bool in_any_thread(bool condition) { return __syncthreads_or(condition); }

DEVICE uint32 from_lane(uint32 word, int lane) { return __shfl_sync(~0u, word, lane); }
template <int mask>
DEVICE uint32 from_lane_xor(uint32 word) {
  return __shfl_xor_sync(~0u, word, mask);
}

DEVICE float binary_log(float value) { return __log2f(value); }
DEVICE float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}
DEVICE float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// ptxas schedules on its own and takes no hints.
DEVICE void schedule_barrier() {}
template <int level>
DEVICE void set_priority() {}
template <int matrix, int shared_reads, int global_loads>
DEVICE void interleave() {}

DEVICE float to_float(float value) { return value; }
DEVICE float to_float(bf16 value) { return __uint_as_float(static_cast<uint32>(value.bits) << 16); }
DEVICE float to_float(fp16 value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

template <class T, bool short_nans = false>
DEVICE Vector<T, 2> pack_floats(float low, float high) {
  Vector<T, 2> pair;
  if constexpr (is_same<T, fp16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair.words[0]) : "f"(high), "f"(low));
  } else if constexpr (is_same<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair.words[0]) : "f"(high), "f"(low));
  } else if constexpr (sizeof(T) == 1) {
    pair = {{float_to_byte<T>(low), float_to_byte<T>(high)}};
  } else {
    pair = {{low, high}};
  }
  return pair;
}

template <class T>
DEVICE T from_float(float value) {
  return pack_floats<T>(value, 0.0f).get(0);
}

template <class T>
DEVICE uint32 multiply_add_pairs(uint32 a, uint32 b, uint32 c) {
  uint32 result;
  if constexpr (is_same<T, fp16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

DEVICE uint32 permute_bytes(uint32 low, uint32 high, uint32 selector) {
  uint32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// An instruction holds only one constant, so with two constants the compiler would emit two
// instructions.
DEVICE uint32 mask_and_flip(uint32 bits, uint32 mask, uint32 flip) {
  uint32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(bits), "r"(mask), "r"(flip));
  return result;
}

// The built-in type that moves `bytes` in one instruction.
template <int bytes>
using Access = Conditional<
    bytes == 16, uint4,
    Conditional<bytes == 8, uint2,
                Conditional<bytes == 4, uint32, Conditional<bytes == 2, uint16, uint8>>>>;

template <int N, class T, class Offset>
DEVICE Vector<T, N> load_global(const Global<T>& tensor, Offset offset, bool valid) {
  Access<sizeof(T) * N> bits{};
  if (valid) bits = *reinterpret_cast<const decltype(bits)*>(tensor.data + offset);
  return bit_cast<Vector<T, N>>(bits);
}

#define CKPROF_HAS_LOAD_ONCE
template <int N, class T, class Offset>
DEVICE Vector<T, N> load_global_once(const Global<T>& tensor, Offset offset, bool valid) {
  uint4 bits{};
  if (valid) {
    asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
                 : "l"(__cvta_generic_to_global(tensor.data + offset)));
  }
  return bit_cast<Vector<T, N>>(bits);
}

#define CKPROF_HAS_PREFETCH
template <class T, class Offset>
DEVICE void prefetch_global(const Global<T>& tensor, Offset offset, bool valid) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0];}" ::"l"(
                   __cvta_generic_to_global(tensor.data + offset)),
               "r"(int{valid}));
}

template <int N, class T, class Offset>
DEVICE void store_global(const Global<T>& tensor, Offset offset, const Vector<T, N>& vector,
                         bool valid) {
  using Bits = Access<sizeof(T) * N>;
  if (!valid) return;
  Bits* const address = reinterpret_cast<Bits*>(tensor.data + offset);
  const Bits bits = bit_cast<Bits>(vector);
  // When the address is a sum of 64-bit terms, NVRTC splits an assignment into one store for each
  // word.
  if constexpr (sizeof(Offset) == 8 && sizeof(Bits) == 16) {
    asm volatile(
        "st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
        "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
        : "memory");
  } else if constexpr (sizeof(Offset) == 8 && sizeof(Bits) == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
                 "r"(bits.x), "r"(bits.y)
                 : "memory");
  } else {
    *address = bits;
  }
}

// The value may be a float, an int32 or a uint32. The tensor's type only sets the unit of `offset`.
template <class T, class Offset, class Value>
DEVICE void atomic_add(const Global<T>& tensor, Offset offset, Value value) {
  atomicAdd(reinterpret_cast<Value*>(tensor.data + offset), value);
}

template <int N, class Offset>
DEVICE void atomic_add_each(const Global<float>& tensor, Offset offset,
                            const Vector<float, N>& values, bool valid) {
  // The compiler would branch around each atomic, where a predicate is enough.
  const auto address = __cvta_generic_to_global(tensor.data + offset);
  constexpr int width = __CUDA_ARCH__ >= 900 && N % 2 == 0 ? 2 : 1;
  UNROLL for (int i = 0; i < N; i += width) {
    if constexpr (width == 2) {
      asm volatile(
          "{.reg .pred p; setp.ne.b32 p, %1, 0; @p red.global.add.v2.f32 [%0], {%2, %3};}" ::"l"(
              address + 4 * i),
          "r"(int{valid}), "f"(values.get(i)), "f"(values.get(i + 1)));
    } else {
      asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p red.global.add.f32 [%0], %2;}" ::"l"(
                       address + 4 * i),
                   "r"(int{valid}), "f"(values.get(i)));
    }
  }
}

template <class T, class Offset>
DEVICE void atomic_max(const Global<T>& tensor, Offset offset, uint32 value) {
  atomicMax(reinterpret_cast<uint32*>(tensor.data + offset), value);
}

DEVICE uint32 shared_window(int address) {
  return static_cast<uint32>(__cvta_generic_to_shared(ckprof_shared_memory)) + address;
}

template <class T, int N>
DEVICE Vector<T, N> load_shared(int address) {
  using Bits = Access<sizeof(T) * N>;
  const Bits bits = *reinterpret_cast<const Bits*>(ckprof_shared_memory + address);
  return bit_cast<Vector<T, N>>(bits);
}

template <class T, int N>
DEVICE void store_shared(int address, const Vector<T, N>& vector) {
  using Bits = Access<sizeof(T) * N>;
  *reinterpret_cast<Bits*>(ckprof_shared_memory + address) = bit_cast<Bits>(vector);
}

DEVICE void increment_shared(int address) {
  atomicAdd(reinterpret_cast<int*>(ckprof_shared_memory + address), 1);
}

template <int N, class T, class Offset>
DEVICE void copy_async(int address, const Global<T>& tensor, Offset offset, bool valid) {
  constexpr int bytes = sizeof(T) * N;
  // With a source size of 0 nothing is read, so the pointer need not be a valid one.
  const T* source = tensor.data + offset;
  if constexpr (bytes == 16) {
    asm volatile(
        "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_window(address)),
        "l"(source), "r"(valid ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_window(address)),
                 "l"(source), "n"(bytes), "r"(valid ? bytes : 0));
  }
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int groups, int copies_per_group>
DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory");
}

// Lanes 8i to 8i+7 give the addresses of the 16-byte rows of matrix i, which lands in word i.
template <class T, int count, bool transposed>
DEVICE Vector<T, count * 4 / sizeof(T)> load_matrices(int address) {
  Vector<uint32, count> result;
  auto& words = result.words;
  const uint32 at = shared_window(address);
#define CKPROF_LDMATRIX(form, operands, ...)                                          \
  if constexpr (transposed) {                                                         \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".trans.shared.b16 " operands ";" \
                 : __VA_ARGS__                                                        \
                 : "r"(at));                                                          \
  } else {                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " operands ";"       \
                 : __VA_ARGS__                                                        \
                 : "r"(at));                                                          \
  }
  if constexpr (count == 4) {
    CKPROF_LDMATRIX("x4", "{%0, %1, %2, %3}, [%4]", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),
                    "=r"(words[3]))
  } else if constexpr (count == 2) {
    CKPROF_LDMATRIX("x2", "{%0, %1}, [%2]", "=r"(words[0]), "=r"(words[1]))
  } else {
    CKPROF_LDMATRIX("x1", "{%0}, [%1]", "=r"(words[0]))
  }
#undef CKPROF_LDMATRIX
  return bit_cast<Vector<T, count * 4 / sizeof(T)>>(result);
}

#define CKPROF_ACCUMULATOR "+f"(c.words[0]), "+f"(c.words[1]), "+f"(c.words[2]), "+f"(c.words[3])
#define CKPROF_MMA_4_BY_2(shape, type, a, b)                                                 \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : CKPROF_ACCUMULATOR                                                                   \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]), \
        "r"(b.words[1]))
#define CKPROF_MMA_2_BY_1(shape, type, a, b)                     \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type    \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : CKPROF_ACCUMULATOR                                       \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(b.words[0]))

template <class T>
DEVICE void multiply_add(instruction::mma_16x8x16, const Vector<T, 8>& a, const Vector<T, 4>& b,
                         Vector<float, 4>& c) {
  if constexpr (is_same<T, fp16>) {
    CKPROF_MMA_4_BY_2("m16n8k16", "f16", a, b);
  } else {
    CKPROF_MMA_4_BY_2("m16n8k16", "bf16", a, b);
  }
}

template <class T>
DEVICE void multiply_add(instruction::mma_16x8x8, const Vector<T, 4>& a, const Vector<T, 2>& b,
                         Vector<float, 4>& c) {
  if constexpr (is_same<T, fp16>) {
    CKPROF_MMA_2_BY_1("m16n8k8", "f16", a, b);
  } else {
    CKPROF_MMA_2_BY_1("m16n8k8", "bf16", a, b);
  }
}

// The instruction ignores the low 13 bits of each fp32 operand.
DEVICE void multiply_add(instruction::mma_16x8x8_tf32, const Vector<float, 4>& a,
                         const Vector<float, 2>& b, Vector<float, 4>& c) {
  const auto a_bits = bit_cast<Vector<uint32, 4>>(a);
  const auto b_bits = bit_cast<Vector<uint32, 2>>(b);
  CKPROF_MMA_4_BY_2("m16n8k8", "tf32", a_bits, b_bits);
}

DEVICE void multiply_add(instruction::mma_16x8x32_i8, const Vector<int8, 16>& a,
                         const Vector<int8, 8>& b, Vector<int32, 4>& c) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c.words[0]), "+r"(c.words[1]), "+r"(c.words[2]), "+r"(c.words[3])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]),
        "r"(b.words[1]));
}

DEVICE void multiply_add(instruction::mma_16x8x32_f8, const Vector<fp8, 16>& a,
                         const Vector<fp8, 8>& b, Vector<float, 4>& c) {
  CKPROF_MMA_4_BY_2("m16n8k32", "e4m3", a, b);
}

DEVICE void multiply_add(instruction::mma_16x8x32_f8, const Vector<bf8, 16>& a,
                         const Vector<bf8, 8>& b, Vector<float, 4>& c) {
  CKPROF_MMA_4_BY_2("m16n8k32", "e5m2", a, b);
}

DEVICE void multiply_add(instruction::mma_16x8x8_f64, const Vector<double, 4>& a,
                         const Vector<double, 2>& b, Vector<double, 4>& c) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+d"(c.words[0]), "+d"(c.words[1]), "+d"(c.words[2]), "+d"(c.words[3])
      : "d"(a.words[0]), "d"(a.words[1]), "d"(a.words[2]), "d"(a.words[3]), "d"(b.words[0]),
        "d"(b.words[1]));
#else
  UNROLL for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(c.words[i % 2 * 2]), "+d"(c.words[i % 2 * 2 + 1])
        : "d"(a.words[i]), "d"(b.words[i / 2]));
  }
#endif
}

#undef CKPROF_MMA_2_BY_1
#undef CKPROF_MMA_4_BY_2
#undef CKPROF_ACCUMULATOR

}  // namespace ckprof

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "arch/hopper.hpp"
#endif
