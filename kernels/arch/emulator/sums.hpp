// How matrix instructions add up their products: c += left * right, of m by depth by n. The
// matrices are row-major and aligned to 32 bytes.
#pragma once

#include "arch/emulator/interface.hpp"

namespace ckprof::emulator {

// Adds in fp32, in the order of k, on 4 by 8 results at a time to keep the host's vectors busy.
inline void accumulate(float* c, const float* left, const float* right, int m, int n, int depth) {
  using Run = float __attribute__((vector_size(32)));
  for (int row = 0; row < m; row += 4) {
    for (int column = 0; column < n; column += 8) {
      Run sums[4];
      for (int i = 0; i < 4; ++i) sums[i] = *reinterpret_cast<Run*>(&c[(row + i) * n + column]);
      for (int k = 0; k < depth; ++k) {
        const Run factors = *reinterpret_cast<const Run*>(&right[k * n + column]);
        for (int i = 0; i < 4; ++i) sums[i] += left[(row + i) * depth + k] * factors;
      }
      for (int i = 0; i < 4; ++i) *reinterpret_cast<Run*>(&c[(row + i) * n + column]) = sums[i];
    }
  }
}

// Magnitudes under `smallest_normal` become zero.
inline void flush(float* values, int count, float smallest_normal) {
  for (int i = 0; i < count; ++i) values[i] *= __builtin_fabsf(values[i]) < smallest_normal ? 0 : 1;
}

// gfx11's WMMA, as AMD describes it in rocjitsu (ROCm/rocm-systems, issue 12056). It adds two exact
// products at a time. They and the accumulator are cut to whole multiples of one unit, which is
// 2^-24 of the larger product's exponents or 2^-26 of the accumulator's, whichever is more. A
// product whose sign opposes the accumulator's is negated by inverting its bits, so it comes out
// one unit too large in magnitude, even if it is zero. The total is then rounded to fp32.
namespace dot2 {

using Floats = float __attribute__((ext_vector_type(4)));
using Ints = int32 __attribute__((ext_vector_type(4)));

inline Ints bits(Floats values) { return bit_cast<Ints>(values); }
inline Floats floats(Ints words) { return bit_cast<Floats>(words); }
inline Floats greater(Floats x, Floats y) { return x > y ? x : y; }

// Returns each value without its sign and mantissa. A subnormal operand gives the smallest normal
// number of its type.
inline Floats power_in(Floats values, float smallest_normal = 0) {
  const Floats power = floats(bits(values) & 0x7f800000);
  return power == 0 ? power : greater(power, smallest_normal);
}

// `power` is the larger of the two products of their operands' powers of two.
inline Floats step(Floats sum, Floats first, Floats second, Floats power) {
  const Floats unit = greater(power * 0x1p-24f, power_in(sum) * 0x1p-26f);
  const Floats plain = sum + first + second;
  // Infinity, NaN and sums under 2^-100, whose unit is no normal number, are left to the host.
  const Ints is_usual = unit >= 0x1p-126f && power_in(plain) < infinity;
  const Ints sign = bits(sum) & -0x7fffffff - 1;
  const Floats per_unit = floats((0x7f000000 - bits(unit)) | sign);
  const auto units = [&](Floats term) {
    const Floats scaled = floats(bits(term * per_unit) & is_usual);
    return __builtin_convertvector(scaled, Ints) + (bits(scaled) >> 31);
  };
  const Ints total = units(sum) + units(first) + units(second);
  // Adding zero makes a total of zero positive.
  return is_usual ? __builtin_convertvector(total, Floats) * floats(bits(unit) | sign) + 0 : plain;
}

inline void accumulate(float* c, const float* left, const float* right, float smallest_normal) {
  constexpr int size = 16, runs = size * size / 4, runs_per_row = size / 4;
  const auto run_of = [](const float* matrix, int run) {
    return reinterpret_cast<const Floats*>(matrix)[run];
  };
  Floats left_powers[runs], right_powers[runs];
  for (int run = 0; run < runs; ++run) {
    left_powers[run] = power_in(run_of(left, run), smallest_normal);
    right_powers[run] = power_in(run_of(right, run), smallest_normal);
  }
  for (int k = 0; k < size; k += 2) {
    for (int run = 0; run < runs; ++run) {
      const int a = run / runs_per_row * size + k, b = k * runs_per_row + run % runs_per_row;
      const float* powers = reinterpret_cast<const float*>(left_powers) + a;
      reinterpret_cast<Floats*>(c)[run] = step(
          run_of(c, run), left[a] * run_of(right, b), left[a + 1] * run_of(right, b + runs_per_row),
          greater(powers[0] * right_powers[b], powers[1] * right_powers[b + runs_per_row]));
    }
  }
}

}  // namespace dot2

}  // namespace ckprof::emulator
