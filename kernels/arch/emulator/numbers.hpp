// The 16-bit formats, in integer arithmetic, so that no host needs instructions for them.
#pragma once

#include "arch/emulator/interface.hpp"

namespace ckprof::emulator {

float fp16_values[1 << 16];

[[gnu::constructor]] static void tabulate_fp16() {
  for (uint32 bits = 0; bits < 1 << 16; ++bits) {
    const uint32 exponent = bits >> 10 & 31, mantissa = bits & 1023;
    const uint32 wide_exponent = exponent == 31 ? 255 : exponent + (127 - 15);
    const uint32 magnitude =
        exponent ? wide_exponent << 23 | mantissa << 13 : bit_cast<uint32>(mantissa * 0x1p-24f);
    fp16_values[bits] = bit_cast<float>(bits >> 15 << 31 | magnitude);
  }
}

inline uint32 shift_to_nearest_even(uint32 value, int places) {
  return (value + (1u << (places - 1)) - 1 + (value >> places & 1)) >> places;
}

uint16 round_to_fp16(float value) {
  constexpr uint32 infinity = 0x7c00, not_a_number = 0x7e00;
  const uint32 bits = bit_cast<uint32>(value);
  const uint32 sign = bits >> 31 << 15, magnitude = bits & 0x7fffffff;
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  if (value != value) return sign | not_a_number;
  if (exponent < -25) return sign;
  if (exponent < -14) {
    return sign | shift_to_nearest_even((magnitude & 0x7fffff) | 0x800000, -1 - exponent);
  }
  // A mantissa that rounds up to 2 carries into the exponent, as it should.
  return sign | smaller(infinity, shift_to_nearest_even(magnitude - ((127 - 15) << 23), 13));
}

uint16 round_to_bf16(float value) {
  constexpr uint32 quiet = 0x40;
  const uint32 bits = bit_cast<uint32>(value);
  return value != value ? bits >> 16 | quiet : shift_to_nearest_even(bits, 16);
}

inline float bf16_value(uint16 bits) { return bit_cast<float>(uint32{bits} << 16); }

inline float truncate_to_tf32(float value) {
  return bit_cast<float>(bit_cast<uint32>(value) & 0xffffe000);
}

}  // namespace ckprof::emulator
