// MFMA and WMMA; a part of amd.hpp.
#pragma once

#include "arch/amd_arithmetic.hpp"

namespace ckprof {

// Defines `multiply_add` for one tag and type. `Operand` is the builtin's type for a lane's
// fragment.
#define CKPROF_MATRIX(tag, T, Operand, results, builtin, ...)                                 \
  DEVICE void multiply_add(instruction::tag, const Vector<T, sizeof(Operand) / sizeof(T)>& a, \
                           const Vector<T, sizeof(Operand) / sizeof(T)>& b,                   \
                           Vector<SumOf<T>, results>& c) {                                    \
    c = bit_cast<Vector<SumOf<T>, results>>(__builtin_amdgcn_##builtin(                       \
        bit_cast<Operand>(a), bit_cast<Operand>(b),                                           \
        bit_cast<Native<SumOf<T>, results>>(c) __VA_OPT__(, ) __VA_ARGS__));                  \
  }

// Integer WMMA is told that both operands are signed, and not to saturate.
#define CKPROF_INTEGER_WMMA(tag, words, builtin)                                               \
  DEVICE void multiply_add(instruction::tag, const Vector<int8, 4 * words>& a,                 \
                           const Vector<int8, 4 * words>& b, Vector<int32, 8>& c) {            \
    c = bit_cast<Vector<int32, 8>>(__builtin_amdgcn_##builtin(true, bit_cast<Words<words>>(a), \
                                                              true, bit_cast<Words<words>>(b), \
                                                              bit_cast<Words<8>>(c), false));  \
  }

template <int N>
using Halves = Native<_Float16, N>;
template <int N>
using Shorts = Native<short, N>;
template <int N>
using Floats = Native<float, N>;
template <int N>
using Words = Native<int32, N>;

#if defined(__GFX9__)

// The zeros turn off MFMA's broadcasts between lanes.
#define CKPROF_MFMA(...) CKPROF_MATRIX(__VA_ARGS__, 0, 0, 0)
CKPROF_MFMA(mfma_16x16x16, bf16, Shorts<4>, 4, mfma_f32_16x16x16bf16_1k)
CKPROF_MFMA(mfma_32x32x8, bf16, Shorts<4>, 16, mfma_f32_32x32x8bf16_1k)
CKPROF_MFMA(mfma_16x16x4, float, float, 4, mfma_f32_16x16x4f32)
CKPROF_MFMA(mfma_32x32x2, float, float, 16, mfma_f32_32x32x2f32)
CKPROF_MFMA(mfma_16x16x4_f64, double, double, 4, mfma_f64_16x16x4f64)

#if defined(__gfx90a__)
CKPROF_MFMA(mfma_16x16x16_i8, int8, int32, 4, mfma_i32_16x16x16i8)
CKPROF_MFMA(mfma_32x32x8_i8, int8, int32, 16, mfma_i32_32x32x8i8)
CKPROF_MFMA(flushing_mfma_16x16x16, fp16, Halves<4>, 4, mfma_f32_16x16x16f16)
CKPROF_MFMA(flushing_mfma_32x32x8, fp16, Halves<4>, 16, mfma_f32_32x32x8f16)

template <int results>
DEVICE void multiply_add(
    Conditional<results == 4, instruction::mfma_16x16x16, instruction::mfma_32x32x8>,
    const Vector<fp16, 4>& a, const Vector<fp16, 4>& b, Vector<float, results>& c) {
  multiply_add_fp16(a, b, c);
}
#else
CKPROF_MFMA(mfma_16x16x16, fp16, Halves<4>, 4, mfma_f32_16x16x16f16)
CKPROF_MFMA(mfma_32x32x8, fp16, Halves<4>, 16, mfma_f32_32x32x8f16)
CKPROF_MFMA(mfma_16x16x32_i8, int8, long, 4, mfma_i32_16x16x32_i8)
CKPROF_MFMA(mfma_32x32x16_i8, int8, long, 16, mfma_i32_32x32x16_i8)
#endif

#if defined(__gfx942__)
CKPROF_MFMA(mfma_16x16x32_f8, fp8_fnuz, long, 4, mfma_f32_16x16x32_fp8_fp8)
CKPROF_MFMA(mfma_32x32x16_f8, fp8_fnuz, long, 16, mfma_f32_32x32x16_fp8_fp8)
CKPROF_MFMA(mfma_16x16x32_f8, bf8_fnuz, long, 4, mfma_f32_16x16x32_bf8_bf8)
CKPROF_MFMA(mfma_32x32x16_f8, bf8_fnuz, long, 16, mfma_f32_32x32x16_bf8_bf8)
CKPROF_MFMA(mfma_16x16x8_xf32, float, Floats<2>, 4, mfma_f32_16x16x8_xf32)
CKPROF_MFMA(mfma_32x32x4_xf32, float, Floats<2>, 16, mfma_f32_32x32x4_xf32)
#endif

#if defined(__gfx950__)
template <int N>
using Bfloats = Native<__bf16, N>;
CKPROF_MFMA(mfma_16x16x32_f8, fp8, long, 4, mfma_f32_16x16x32_fp8_fp8)
CKPROF_MFMA(mfma_32x32x16_f8, fp8, long, 16, mfma_f32_32x32x16_fp8_fp8)
CKPROF_MFMA(mfma_16x16x32_f8, bf8, long, 4, mfma_f32_16x16x32_bf8_bf8)
CKPROF_MFMA(mfma_32x32x16_f8, bf8, long, 16, mfma_f32_32x32x16_bf8_bf8)
CKPROF_MFMA(mfma_16x16x32, fp16, Halves<8>, 4, mfma_f32_16x16x32_f16)
CKPROF_MFMA(mfma_16x16x32, bf16, Bfloats<8>, 4, mfma_f32_16x16x32_bf16)
CKPROF_MFMA(mfma_32x32x16, fp16, Halves<8>, 16, mfma_f32_32x32x16_f16)
CKPROF_MFMA(mfma_32x32x16, bf16, Bfloats<8>, 16, mfma_f32_32x32x16_bf16)

// The zeros choose the low byte of each scale.
#define CKPROF_SCALED_MFMA(shape, results)                                                      \
  template <class A, class B>                                                                   \
  DEVICE void multiply_add_scaled(instruction::mfma_##shape##_scaled, const ScaledOperand& a,   \
                                  const ScaledOperand& b, Vector<float, results>& c) {          \
    c = bit_cast<Vector<float, results>>(__builtin_amdgcn_mfma_scale_f32_##shape##_f8f6f4(      \
        bit_cast<Words<8>>(a.words), bit_cast<Words<8>>(b.words), bit_cast<Floats<results>>(c), \
        scaled_format<A>, scaled_format<B>, 0, a.scale, 0, b.scale));                           \
  }
CKPROF_SCALED_MFMA(16x16x128, 4)
CKPROF_SCALED_MFMA(32x32x64, 16)
#undef CKPROF_SCALED_MFMA

// fp32 values, each split into a sum of two bf16 values, which keeps 16 bits. A fragment that takes
// part in several products is split only once, because the compiler merges equal computations.
struct SplitFloats {
  Vector<bf16, 8> high, low;

  DEVICE explicit SplitFloats(const Vector<float, 8>& values) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const float even = values.get(2 * i), odd = values.get(2 * i + 1);
      const auto pair =
          pack_floats<bf16>(high_part_before_rounding(even), high_part_before_rounding(odd));
      high.words[i] = pair.words[0];
      low.words[i] =
          pack_floats<bf16>(even - to_float(pair.get(0)), odd - to_float(pair.get(1))).words[0];
    }
  }
};

// The small terms come first, so that the large one does not round them away one by one.
template <class Instruction, int results>
DEVICE void multiply_add_split(SplitFloats a, SplitFloats b, Vector<float, results>& c) {
  multiply_add(Instruction{}, a.low, b.high, c);
  multiply_add(Instruction{}, a.high, b.low, c);
  multiply_add(Instruction{}, a.high, b.high, c);
}

DEVICE void multiply_add(instruction::mfma_16x16x32_bf16x3, const Vector<float, 8>& a,
                         const Vector<float, 8>& b, Vector<float, 4>& c) {
  multiply_add_split<instruction::mfma_16x16x32>(SplitFloats(a), SplitFloats(b), c);
}

DEVICE void multiply_add(instruction::mfma_32x32x16_bf16x3, const Vector<float, 8>& a,
                         const Vector<float, 8>& b, Vector<float, 16>& c) {
  multiply_add_split<instruction::mfma_32x32x16>(SplitFloats(a), SplitFloats(b), c);
}
#endif

#undef CKPROF_MFMA

#elif defined(__GFX11__)
CKPROF_MATRIX(wmma_16x16x16_gfx11, fp16, Halves<16>, 8, wmma_f32_16x16x16_f16_w32)
CKPROF_MATRIX(wmma_16x16x16_gfx11, bf16, Shorts<16>, 8, wmma_f32_16x16x16_bf16_w32)
CKPROF_INTEGER_WMMA(wmma_16x16x16_i8_gfx11, 4, wmma_i32_16x16x16_iu8_w32)
#elif defined(__GFX12__)
CKPROF_MATRIX(wmma_16x16x16_gfx12, fp16, Halves<8>, 8, wmma_f32_16x16x16_f16_w32_gfx12)
CKPROF_MATRIX(wmma_16x16x16_gfx12, bf16, Shorts<8>, 8, wmma_f32_16x16x16_bf16_w32_gfx12)
CKPROF_MATRIX(wmma_16x16x16_f8_gfx12, fp8, Words<2>, 8, wmma_f32_16x16x16_fp8_fp8_w32_gfx12)
CKPROF_MATRIX(wmma_16x16x16_f8_gfx12, bf8, Words<2>, 8, wmma_f32_16x16x16_bf8_bf8_w32_gfx12)
CKPROF_INTEGER_WMMA(wmma_16x16x16_i8_gfx12, 2, wmma_i32_16x16x16_iu8_w32_gfx12)
#endif

#undef CKPROF_INTEGER_WMMA
#undef CKPROF_MATRIX

}  // namespace ckprof
