// Types that every back end shares. Kernels include no standard header, so the few traits that
// they need are here too.
#pragma once

namespace ckprof {

using uint8 = unsigned char;
using uint16 = unsigned short;
using int32 = int;
using uint32 = unsigned;
using int64 = long long;
using uint64 = unsigned long long;

struct fp16 {
  uint16 bits;
};
struct bf16 {
  uint16 bits;
};
struct int8 {
  uint8 bits;
};
struct fp8 {
  uint8 bits;
};
struct fp8_fnuz {
  uint8 bits;
};
struct bf8 {
  uint8 bits;
};
struct bf8_fnuz {
  uint8 bits;
};
struct e8m0 {
  uint8 bits;
};
// A value of one of these narrower types occupies the low bits of a byte. Tensors hold them
// `Packed`.
struct fp6 {
  uint8 bits;
};
struct bf6 {
  uint8 bits;
};
struct fp4 {
  uint8 bits;
};
struct int4 {
  uint8 bits;
};
using fp32 = float;
using tf32 = float;  // Only the matrix instruction tells the two apart.
using fp64 = double;

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  using Part = T;
  T real, imaginary;
};
using cfp32 = Complex<float>;
using cfp64 = Complex<double>;

template <class T>
inline constexpr bool is_complex = false;
template <class T>
inline constexpr bool is_complex<Complex<T>> = true;

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

// A member that only some problems have, such as a bias, is declared `Absent` for the others. So
// every member that a kernel names must exist, and a misspelt one does not compile.
struct Absent {};

// As in `if constexpr (present<decltype(config.bias)>)`.
template <class Member>
inline constexpr bool present = !is_same<const Member, const Absent>;

template <bool condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool condition, class Then, class Else>
using Conditional = typename Choice<condition, Then, Else>::Type;

template <class T>
struct Unqualified {
  using Type = T;
};
template <class T>
struct Unqualified<const T> : Unqualified<T> {};
template <class T>
struct Unqualified<T&> : Unqualified<T> {};
template <class T>
using Plain = typename Unqualified<T>::Type;

// The accumulator type for products of T.
template <class T>
using SumOf = Conditional<is_same<T, int8> || is_same<T, int32>, int32,
                          Conditional<(sizeof(T) > 4), T, float>>;

template <class T>
DEVICE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}
template <class T>
DEVICE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}
template <class T>
DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class To, class From>
DEVICE constexpr To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, from);
}

inline constexpr float infinity = __builtin_bit_cast(float, 0x7f800000);
inline constexpr float lowest_float = -0x1.fffffep127f;

// Unlike `larger`, this is one instruction. If one value is NaN, it returns the other.
DEVICE float maximum(float a, float b) {
#if defined(__clang__)
  return __builtin_fmaxf(a, b);
#else
  return fmaxf(a, b);
#endif
}

// Correctly rounded, for a float or a double.
template <class T>
DEVICE T square_root(T value) {
#if defined(__clang__)
  return is_same<T, float> ? __builtin_sqrtf(value) : __builtin_sqrt(value);
#else
  return sqrt(value);
#endif
}

// 1 / sqrt(value), right to about two ulps. The value must not be subnormal.
DEVICE float reciprocal_root(float value) {
#if defined(__CUDA_ARCH__)
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#elif defined(__AMDGCN__)
  return __builtin_amdgcn_rsqf(value);
#else
  return 1 / square_root(value);
#endif
}

// N elements in registers. Narrow elements share a word, as they do in the hardware, so that
// compilers never unpack what is only moved.
template <class T, int N>
struct alignas(smaller<int>(16, (sizeof(T) * N) & -(sizeof(T) * N))) Vector {
  using Element = T;
  static constexpr int size = N;
  static constexpr int per_word = sizeof(T) < 4 && sizeof(T) * N % 4 == 0 ? 4 / sizeof(T) : 1;
  static constexpr int word_count = N / per_word;
  Conditional<(per_word > 1), uint32, T> words[word_count];

  DEVICE T get(int i) const {
    if constexpr (per_word == 4) {
      return T{static_cast<uint8>(words[i / 4] >> (i % 4 * 8))};
    } else if constexpr (per_word == 2) {
      return T{static_cast<uint16>(words[i / 2] >> (i % 2 * 16))};
    } else {
      return words[i];
    }
  }

  DEVICE void set(int i, T value) {
    if constexpr (per_word == 4) {
      words[i / 4] = (words[i / 4] & ~(0xffu << (i % 4 * 8))) | uint32{value.bits} << (i % 4 * 8);
    } else if constexpr (per_word == 2) {
#if defined(__clang__)
      // From this clang makes one byte permute for a pair of calls; from masks and shifts, three.
      auto pair = bit_cast<uint16 __attribute__((ext_vector_type(2)))>(words[i / 2]);
      pair[i % 2] = value.bits;
      words[i / 2] = bit_cast<uint32>(pair);
#else
      const uint32 kept = words[i / 2] & (i % 2 ? 0x0000ffffu : 0xffff0000u);
      words[i / 2] = kept | static_cast<uint32>(value.bits) << (i % 2 * 16);
#endif
    } else {
      words[i] = value;
    }
  }
};

// Forces the vector to be computed here. Otherwise clang may put that off until its first use, and
// keep all of its inputs in registers until then.
template <class T, int N>
DEVICE void settle(Vector<T, N>& vector) {
#if defined(__AMDGCN__)
  UNROLL for (auto& word : vector.words) asm volatile("" : "+v"(word));
#endif
}

// Refers to the kernel's argument in the kernarg segment. Otherwise, if the argument has arrays
// that are indexed at run time, clang may copy it to scratch memory.
template <class Config>
DEVICE const Config& in_place(const Config& argument) {
#if defined(__AMDGCN__)
  return *(const Config*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return argument;
#endif
}

// Computes sum += a * b, element by element. CDNA does two elements in one instruction.
template <int N>
DEVICE void multiply_add_each(Vector<float, N>& sum, const Vector<float, N>& a,
                              const Vector<float, N>& b) {
#if defined(__GFX9__)
  using Floats = float __attribute__((ext_vector_type(N)));
  sum =
      bit_cast<Vector<float, N>>(bit_cast<Floats>(a) * bit_cast<Floats>(b) + bit_cast<Floats>(sum));
#else
  UNROLL for (int i = 0; i < N; ++i) sum.words[i] += a.words[i] * b.words[i];
#endif
}

// If one value is NaN, the result is NaN with `propagates_nan`, and the other value without it.
template <bool propagates_nan>
DEVICE float maximum(float a, float b) {
#if defined(__CUDA_ARCH__)
  if constexpr (!propagates_nan) return fmaxf(a, b);
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a > b || (propagates_nan ? a != a : b != b) ? a : b;
#endif
}

// A tensor in global memory. Offsets and `size` count elements.
template <class T>
struct Global {
  using Element = T;
  T* data;
  int64 size;
};

// An operand that wgmma reads from a swizzled SharedTile. `address` is where its first element
// would be without the swizzle.
struct SharedMatrix {
  int address, line_bytes, panel_bytes;
};

// A lane's 32 numbers for a scaled instruction, packed, and an E8M0 scale in the low byte.
struct ScaledOperand {
  uint32 words[8];
  uint32 scale;
};

// The code that tells a scaled instruction the type of an operand.
template <class T>
inline constexpr int scaled_format = is_same<T, fp8>   ? 0
                                     : is_same<T, bf8> ? 1
                                     : is_same<T, fp6> ? 2
                                     : is_same<T, bf6> ? 3
                                                       : 4;

// One tag per matrix instruction of registry/hardware/atoms.py. Each back end overloads
// `multiply_add(tag, a, b, accumulator)` for those that its targets have.
namespace instruction {
struct mma_16x8x16 {};
struct mma_16x8x8 {};
struct mma_16x8x8_tf32 {};
struct mfma_16x16x16 {};
struct mfma_32x32x8 {};
struct mfma_16x16x32 {};
struct mfma_32x32x16 {};
struct mfma_16x16x4 {};
struct mfma_32x32x2 {};
struct mfma_16x16x8_xf32 {};
struct mfma_32x32x4_xf32 {};
struct mfma_16x16x32_bf16x3 {};
struct mfma_32x32x16_bf16x3 {};
struct wmma_16x16x16_gfx11 {};
struct wmma_16x16x16_gfx12 {};
struct mma_16x8x32_i8 {};
struct mma_16x8x32_f8 {};
struct mfma_16x16x16_i8 {};
struct mfma_32x32x8_i8 {};
struct mfma_16x16x32_i8 {};
struct mfma_32x32x16_i8 {};
struct mfma_16x16x32_f8 {};
struct mfma_32x32x16_f8 {};
struct mfma_16x16x128_scaled {};
struct mfma_32x32x64_scaled {};
struct wmma_16x16x16_i8_gfx11 {};
struct wmma_16x16x16_i8_gfx12 {};
struct wmma_16x16x16_f8_gfx12 {};
struct mma_16x8x8_f64 {};
struct mfma_16x16x4_f64 {};
struct fma_8x4x4 {};
struct wgmma_64xNx16 {};
struct wgmma_64xNx32 {};
struct wgmma_64xNx8_tf32 {};
}  // namespace instruction

// How an instruction spreads its operands over lanes; see `Atom.lanes`.
namespace lanes {
struct rows {};
struct quads {};
struct grid {};
}  // namespace lanes

// The fallback for targets without a matrix instruction for T. No lane needs another lane's data.
template <class T>
DEVICE void multiply_add(instruction::fma_8x4x4, const Vector<T, 4>& a, const Vector<T, 4>& b,
                         Vector<T, 1>& c) {
  UNROLL for (int k = 0; k < 4; ++k) c.words[0] += a.words[k] * b.words[k];
}

}  // namespace ckprof

#include "arch/bytes.hpp"
