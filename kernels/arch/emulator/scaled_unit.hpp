// gfx950's scaled matrix instructions, with the lane maps that CK's test of them tabulates.
#pragma once

#include "arch/emulator/matrix_unit.hpp"

namespace ckprof::emulator {

// Lane l holds 32 numbers of line l % size. They form one run for a narrow type, and for an 8-bit
// type two runs of 16 that lie half the depth apart. The lane's scale belongs to block l / size of
// that line, whichever lanes hold the numbers of that block.
inline int scaled_k(int size, int bits, int lane, int item) {
  const int group = lane / size, depth = 64 / size * 32;
  return bits < 8 ? group * 32 + item : item / 16 * (depth / 2) + group * 16 + item % 16;
}

inline float scaled_number(int format, uint8 code) {
  if (format == scaled_format<fp8>) return to_float(fp8{code});
  if (format == scaled_format<bf8>) return to_float(bf8{code});
  if (format == scaled_format<fp6>) return to_float(fp6{code});
  if (format == scaled_format<bf6>) return to_float(bf6{code});
  return to_float(fp4{code});
}

inline void perform_scaled(Thread* wave) {
  const auto& opcode = *static_cast<const ScaledOpcode*>(wave->variant);
  require_offered(opcode.name, wave->site);
  const int size = opcode.size, blocks = 64 / size, depth = 32 * blocks;
  static float numbers[2][2048], scales[2][64];
  for (int side = 0; side < 2; ++side) {
    const int format = opcode.formats[side], bits = format < 2 ? 8 : format < 4 ? 6 : 4;
    for (int lane = 0; lane < 64; ++lane) {
      const ScaledOperand& operand = operands_of<ScaledFragments>(wave[lane]).operands[side];
      scales[side][lane % size * blocks + lane / size] =
          to_float(e8m0{static_cast<uint8>(operand.scale)});
      for (int item = 0; item < 32; ++item) {
        const int word = item * bits / 32;
        const uint64 two = operand.words[word] | uint64{operand.words[(word + 1) % 8]} << 32;
        numbers[side][lane % size * depth + scaled_k(size, bits, lane, item)] =
            scaled_number(format, two >> item * bits % 32 & ((1 << bits) - 1));
      }
    }
  }
  for (int lane = 0; lane < 64; ++lane) {
    for (int item = 0; item < size * size / 64; ++item) {
      const auto [row, column] = (size == 16 ? mfma::c_16x16 : mfma::c_32x32)(lane, item);
      double total = 0;
      for (int block = 0; block < blocks; ++block) {
        const float *a = &numbers[0][row * depth], *b = &numbers[1][column * depth];
        float sum = 0;
        for (int k = 32 * block; k < 32 * block + 32; ++k) sum += a[k] * b[k];
        total += double{sum} * scales[0][row * blocks + block] * scales[1][column * blocks + block];
      }
      operands_of<ScaledFragments>(wave[lane]).sums[item] += total;
    }
  }
  outcome.matrix_flop += 2 * size * size * depth;
}

void multiply_add_scaled(const ScaledOpcode& opcode, const ScaledFragments& fragments, Site site) {
  static constexpr Stop stop = {"multiply_add_scaled", perform_scaled};
  stop_at(stop, site, &fragments, &opcode);
}

}  // namespace ckprof::emulator
