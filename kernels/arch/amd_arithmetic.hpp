// What makes up for the arithmetic of some of AMD's matrix instructions. The emulator runs this
// code too, so its tests cover it. A back end declares `in_any_lane` before including it.
#pragma once

namespace ckprof {

// gfx950 multiplies tf32 as a high and a low bf16 part, and drops low times low. This is the number
// that is rounded to give the high part, which must be finite for the rest to be a number. An
// infinity goes into the low part, so that it never meets the other operand's low part, which may
// be zero or have the wrong sign.
DEVICE float high_part_before_rounding(float value) {
  constexpr float largest_bf16 = 0x1.fep127f;
  const float limit = __builtin_fabsf(value) == infinity ? 1 : largest_bf16;
  return __builtin_copysignf(__builtin_fminf(__builtin_fabsf(value), limit), value);
}

DEVICE bool has_subnormal(const Vector<fp16, 4>& a, const Vector<fp16, 4>& b) {
  using Pair = uint16 __attribute__((ext_vector_type(2)));
  // Doubling drops the sign, and the subtraction wraps zero round to the top.
  const auto rank = [](uint32 word) INLINE_LAMBDA { return bit_cast<Pair>(word) * 2 - 2; };
  const auto least_in = [&](const Vector<fp16, 4>& values) INLINE_LAMBDA {
    return __builtin_elementwise_min(rank(values.words[0]), rank(values.words[1]));
  };
  const Pair least = __builtin_elementwise_min(least_in(a), least_in(b));
  const Pair normal = rank(0x04000400);
  return bit_cast<uint32>(__builtin_elementwise_min(least, normal)) != bit_cast<uint32>(normal);
}

// gfx90a's fp16 MFMA reads subnormal numbers as zero, and its fp32 MFMA does not. If any lane holds
// one, four of the fp32 instruction `Wide` take the place of the `Flushing` one. They have the same
// layout, and each takes one of a lane's four values of k. The emulator passes on its `caller`.
template <class Flushing, class Wide, class T, int results, class... Caller>
DEVICE void multiply_add_with_subnormals(Vector<T, 4> a, Vector<T, 4> b, Vector<float, results>& c,
                                         Caller... caller) {
  if (__builtin_expect(in_any_lane(has_subnormal(a, b), caller...), false)) {
    // Otherwise clang converts weights that stay in registers ahead of the loop, and keeps both.
    settle(a);
    settle(b);
    UNROLL for (int k = 0; k < 4; ++k) {
      const Vector<float, 1> left{{to_float(a.get(k))}}, right{{to_float(b.get(k))}};
      multiply_add(Wide{}, left, right, c, caller...);
    }
    // With an `else` in place of these zeros, clang copies the accumulator after every instruction.
    a = b = {};
  }
  multiply_add(Flushing{}, a, b, c, caller...);
}

// The bare instructions, which kernels do not use.
namespace instruction {
struct flushing_mfma_16x16x16 {};
struct flushing_mfma_32x32x8 {};
}  // namespace instruction

}  // namespace ckprof
