// The 8-bit types, converted by plain arithmetic so that every back end gives the same bits. Matrix
// instructions read them as they are, so no main loop comes here. A part of basics.hpp.
#pragma once

namespace ckprof {

// E4M3. The FNUZ flavour has no negative zero, and spends that code on its only NaN.
template <class T>
struct Fp8Format {
  static constexpr bool fnuz = is_same<T, fp8_fnuz>;
  static constexpr uint32 bias = fnuz ? 8 : 7;
  static constexpr uint8 not_a_number = fnuz ? 0x80 : 0x7f;
  static constexpr float largest = fnuz ? 240 : 448;
  static constexpr float subnormal_step = fnuz ? 0x1p-10f : 0x1p-9f;

  static DEVICE float decode(uint32 bits) {
    const uint32 code = bits & 0x7f;
    if ((fnuz ? bits : code) == not_a_number) return bit_cast<float>(0x7fc00000);
    const float magnitude =
        code < 8 ? code * subnormal_step : bit_cast<float>((code << 20) + ((127 - bias) << 23));
    return bits & 0x80 ? -magnitude : magnitude;
  }

  // To nearest even, and saturating.
  static DEVICE uint8 encode(float value) {
    if (value != value) return not_a_number;
    const uint32 sign = bit_cast<uint32>(value) >> 31 << 7;
    const float magnitude = smaller(sign ? -value : value, largest);
    const uint32 wide = bit_cast<uint32>(magnitude);
    // Adding 2^23 rounds to an integer, and leaves that in the low bits.
    const uint32 code = magnitude < 8 * subnormal_step
                            ? bit_cast<uint32>(magnitude * (1 / subnormal_step) + 0x1p23f) & 15
                            : ((wide + 0x7ffff + (wide >> 20 & 1)) >> 20) - ((127 - bias) << 3);
    return fnuz && code == 0 ? 0 : sign | code;
  }
};

// Keeps the low bits.
template <class T>
DEVICE T from_integer(int32 value) {
  if constexpr (is_same<T, int8>) {
    return {static_cast<uint8>(value)};
  } else {
    return value;
  }
}

DEVICE float to_float(int8 value) { return static_cast<signed char>(value.bits); }
DEVICE float to_float(fp8 value) { return Fp8Format<fp8>::decode(value.bits); }
DEVICE float to_float(fp8_fnuz value) { return Fp8Format<fp8_fnuz>::decode(value.bits); }

template <class T>
DEVICE T float_to_byte(float value) {
  if constexpr (is_same<T, int8>) {
    return from_integer<T>(static_cast<int32>(value));
  } else {
    return {Fp8Format<T>::encode(value)};
  }
}

}  // namespace ckprof
