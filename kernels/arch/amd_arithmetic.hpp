// Corrections for the arithmetic of some of AMD's matrix instructions. The emulator runs this code
// too, so its tests cover it. A back end declares `in_any_lane` before it includes this file.
#pragma once

namespace ckprof {

// gfx950 multiplies tf32 as a high and a low bf16 part, and drops low times low. This returns the
// number that is rounded to give the high part. That part must be finite, or the remainder would be
// NaN. An infinity goes into the low part, so that it never meets the other operand's low part,
// which may be zero or have the wrong sign.
DEVICE float high_part_before_rounding(float value) {
  constexpr float largest_bf16 = 0x1.fep127f;
  const float limit = __builtin_fabsf(value) == infinity ? 1 : largest_bf16;
  return __builtin_copysignf(__builtin_fminf(__builtin_fabsf(value), limit), value);
}

// The bare fp16 MFMA instructions, which on gfx90a read subnormal numbers as zero.
namespace instruction {
struct flushing_mfma_16x16x16 {};
struct flushing_mfma_32x32x8 {};
}  // namespace instruction
template <int results>
using FlushingMfma = Conditional<results == 4, instruction::flushing_mfma_16x16x16,
                                 instruction::flushing_mfma_32x32x8>;

// Tells whether any of the fp16 numbers that it was given is subnormal. It ranks their bits as
// 2 x - 2: doubling drops the sign, and the subtraction wraps zero round to the top.
//
// Clang makes two instructions of that unless the factor is hidden from it. But then it no longer
// shares the work between several votes on the same fragment.
template <bool hides_factor>
class SubnormalDetector {
 public:
  DEVICE void add(const Vector<fp16, 4>& values) {
    uint32 twos = 0x00020002;
#if defined(__AMDGCN__)
    if constexpr (hides_factor) asm("" : "+s"(twos));
#endif
    const auto rank = [=](uint32 word)
                          INLINE_LAMBDA { return bit_cast<Pair>(word) * bit_cast<Pair>(twos) - 2; };
    const Pair own = __builtin_elementwise_min(rank(values.words[0]), rank(values.words[1]));
    least_ = __builtin_elementwise_min(least_, own);
  }

  DEVICE bool found() const {
    constexpr uint32 normal = 0x07fe07fe;  // The rank of the smallest normal number, 0x0400.
    return bit_cast<uint32>(__builtin_elementwise_min(least_, bit_cast<Pair>(normal))) != normal;
  }

 private:
  using Pair = uint16 __attribute__((ext_vector_type(2)));
  Pair least_ = {0xffff, 0xffff};
};

// gfx90a's fp32 MFMA keeps subnormal numbers. Four of them do the work of one fp16 MFMA: they have
// the same layout, and each takes one of a lane's four values of k. The emulator passes on its
// `caller`.
template <class T, int results, class... Caller>
DEVICE void multiply_add_in_fp32(Vector<T, 4>& a, Vector<T, 4>& b, Vector<float, results>& c,
                                 Caller... caller) {
  using Wide = Conditional<results == 4, instruction::mfma_16x16x4, instruction::mfma_32x32x2>;
  // Otherwise clang converts each fragment once, early, and holds the fp32 copy too.
  settle(a);
  settle(b);
  UNROLL for (int k = 0; k < 4; ++k) {
    const Vector<float, 1> left{{to_float(a.get(k))}}, right{{to_float(b.get(k))}};
    multiply_add(Wide{}, left, right, c, caller...);
  }
}

// One fp16 MFMA. With `Target::guards_subnormals` the wave votes first, and multiplies in fp32 if
// any lane holds a subnormal number.
template <class T, int results, class... Caller>
DEVICE void multiply_add_fp16(Vector<T, 4> a, Vector<T, 4> b, Vector<float, results>& c,
                              Caller... caller) {
  if constexpr (Target::guards_subnormals) {
    SubnormalDetector<false> detector;
    detector.add(a);
    detector.add(b);
    if (__builtin_expect(in_any_lane(detector.found(), caller...), false)) {
      multiply_add_in_fp32(a, b, c, caller...);
      // With an `else` in place of these zeros, clang copies the accumulator after every MFMA.
      a = b = {};
    }
  }
  multiply_add(FlushingMfma<results>{}, a, b, c, caller...);
}

// Calls visit(a[j][step], b[i][step], c[i][j]) for each product of some fragments.
template <class A, class B, class C, int a_count, int b_count, int steps, class Visit>
DEVICE void for_each_pair(A (&a)[a_count][steps], B (&b)[b_count][steps], C (&c)[b_count][a_count],
                          Visit visit) {
  UNROLL for (int step = 0; step < steps; ++step) {
    UNROLL for (int i = 0; i < b_count; ++i) {
      UNROLL for (int j = 0; j < a_count; ++j) visit(a[j][step], b[i][step], c[i][j]);
    }
  }
}

// One vote for all of those products. If a fragment holds a subnormal number, this adds them in
// fp32 and clears the fragments. Either way, `multiply_add_flushing` may then do each product.
template <class Fragment, int a_count, int b_count, int steps, class Sums>
DEVICE void take_out_subnormals(Fragment (&a)[a_count][steps], Fragment (&b)[b_count][steps],
                                Sums& c) {
  const auto for_each_fragment = [&](auto visit) INLINE_LAMBDA {
    UNROLL for (int step = 0; step < steps; ++step) {
      UNROLL for (auto& fragments : a) visit(fragments[step]);
      UNROLL for (auto& fragments : b) visit(fragments[step]);
    }
  };
  SubnormalDetector<true> detector;
  for_each_fragment([&](auto& fragment) INLINE_LAMBDA { detector.add(fragment); });
  if (__builtin_expect(in_any_lane(detector.found()), false)) {
    for_each_pair(a, b, c,
                  [](auto&... operands) INLINE_LAMBDA { multiply_add_in_fp32(operands...); });
    for_each_fragment([](auto& fragment) INLINE_LAMBDA { fragment = {}; });
  }
}

template <class Fragment, int results>
DEVICE void multiply_add_flushing(const Fragment& a, const Fragment& b, Vector<float, results>& c) {
  multiply_add(FlushingMfma<results>{}, a, b, c);
}

// The vote and all of the products.
template <class A, class B, class Sums>
DEVICE void multiply_add_guarded(A& a, B& b, Sums& c) {
  take_out_subnormals(a, b, c);
  for_each_pair(a, b, c,
                [](auto&... operands) INLINE_LAMBDA { multiply_add_flushing(operands...); });
}

}  // namespace ckprof
