// Conversions for the types of a byte or less. They use plain arithmetic, so that every back end
// gives the same bits. Main loops use the faster `tile/unpack.hpp`. This is a part of basics.hpp.
#pragma once

namespace ckprof {

// One byte of a run of narrower numbers, which lie low bits first.
template <class T>
struct Packed {
  uint8 bits;
};
using packed_fp6 = Packed<fp6>;
using packed_bf6 = Packed<bf6>;
using packed_fp4 = Packed<fp4>;
using packed_int4 = Packed<int4>;

// The type of the numbers in a tensor of T.
template <class T>
struct Contents {
  using Type = T;
};
template <class T>
struct Contents<Packed<T>> : Contents<T> {};
template <class T>
using NumberOf = typename Contents<T>::Type;

// The width of one number in a tensor of T.
template <class T, class Number = NumberOf<T>>
inline constexpr int bits_of = is_same<Number, fp4> || is_same<Number, int4>  ? 4
                               : is_same<Number, fp6> || is_same<Number, bf6> ? 6
                                                                              : 8 * sizeof(T);

// Which codes of a format are not finite numbers.
enum class Specials {
  none,
  nan,   // The largest magnitude is NaN.
  fnuz,  // Negative zero is the NaN.
  ieee,  // The largest exponent holds the infinities and NaNs.
};

template <int exponent_bits, int mantissa_bits_, Specials specials_>
struct SmallFloat {
  static constexpr int mantissa_bits = mantissa_bits_, dropped_bits = 23 - mantissa_bits;
  static constexpr Specials specials = specials_;
  static constexpr bool fnuz = specials == Specials::fnuz;
  static constexpr int sign_place = exponent_bits + mantissa_bits;
  static constexpr uint32 sign_bit = 1 << sign_place, first_normal = 1 << mantissa_bits;
  static constexpr uint32 bias = (1 << (exponent_bits - 1)) - !fnuz;
  static constexpr uint32 last_finite =
      sign_bit - 1 - (specials == Specials::ieee ? first_normal : specials == Specials::nan);
  // A format that has no NaN gets its largest number instead.
  static constexpr uint8 not_a_number = fnuz ? sign_bit : sign_bit - 1;
  static constexpr float subnormal_step = 1.0f / (1 << (bias + mantissa_bits - 1));
  static constexpr float largest = (first_normal + last_finite % first_normal) * subnormal_step *
                                   (1u << (last_finite / first_normal - 1));

  static DEVICE float decode(uint32 bits) {
    const uint32 code = bits & (sign_bit - 1);
    if constexpr (specials == Specials::ieee) {
      const uint32 sign = bits >> sign_place << 31;
      if (code > last_finite) return bit_cast<float>(sign | 0x7f800000 | code << dropped_bits);
    } else if constexpr (specials != Specials::none) {
      if ((fnuz ? bits : code) == not_a_number) return bit_cast<float>(0x7fc00000);
    }
    const float magnitude = code < first_normal
                                ? code * subnormal_step
                                : bit_cast<float>((code << dropped_bits) + ((127 - bias) << 23));
    return bits & sign_bit ? -magnitude : magnitude;
  }

  // Rounds to nearest even, and saturates.
  static DEVICE constexpr uint8 encode(float value) {
    if (value != value) return not_a_number;
    const uint32 sign = bit_cast<uint32>(value) >> 31 << sign_place;
    const float magnitude = smaller(sign ? -value : value, largest);
    const uint32 wide = bit_cast<uint32>(magnitude);
    constexpr uint32 under_half = (1 << (dropped_bits - 1)) - 1;
    // Adding 2^23 rounds to an integer, and leaves that in the low bits.
    const uint32 code =
        magnitude < first_normal * subnormal_step
            ? bit_cast<uint32>(magnitude * (1 / subnormal_step) + 0x1p23f) & (2 * first_normal - 1)
            : ((wide + under_half + (wide >> dropped_bits & 1)) >> dropped_bits) -
                  ((127 - bias) << mantissa_bits);
    return fnuz && code == 0 ? 0 : sign | code;
  }
};

template <class T>
struct FormatOf {};
// clang-format off
template <> struct FormatOf<fp8> : SmallFloat<4, 3, Specials::nan> {};
template <> struct FormatOf<fp8_fnuz> : SmallFloat<4, 3, Specials::fnuz> {};
template <> struct FormatOf<bf8> : SmallFloat<5, 2, Specials::ieee> {};
template <> struct FormatOf<bf8_fnuz> : SmallFloat<5, 2, Specials::fnuz> {};
template <> struct FormatOf<fp6> : SmallFloat<2, 3, Specials::none> {};
template <> struct FormatOf<bf6> : SmallFloat<3, 2, Specials::none> {};
template <> struct FormatOf<fp4> : SmallFloat<2, 1, Specials::none> {};
// clang-format on

// Keeps the low bits.
template <class T>
DEVICE T from_integer(int32 value) {
  if constexpr (is_same<T, int8>) {
    return {static_cast<uint8>(value)};
  } else if constexpr (is_same<T, int4>) {
    return {static_cast<uint8>(value & 15)};
  } else {
    return value;
  }
}

DEVICE float to_float(int8 value) { return static_cast<signed char>(value.bits); }
DEVICE float to_float(int4 value) { return (value.bits ^ 8) - 8; }

// E8M0 has no zero, so its first code is one of fp32's subnormals. Its last code is NaN.
DEVICE float to_float(e8m0 value) {
  const bool is_extreme = value.bits == 0 || value.bits == 255;
  return bit_cast<float>(uint32{value.bits} << 23 | uint32{is_extreme} << 22);
}

template <class T>
  requires requires { FormatOf<T>::bias; }
DEVICE float to_float(T value) {
  return FormatOf<T>::decode(value.bits);
}

template <class T>
DEVICE T float_to_byte(float value) {
  if constexpr (is_same<T, int8> || is_same<T, int4>) {
    return from_integer<T>(static_cast<int32>(value));
  } else if constexpr (is_same<T, e8m0>) {
    // As the MX formats choose a scale: the magnitude's exponent, rounded down.
    return {static_cast<uint8>(bit_cast<uint32>(value) >> 23)};
  } else {
    return {FormatOf<T>::encode(value)};
  }
}

// Packs four numbers as fp8. They must lie within its range, where the hardware and `encode` agree.
// T must be the flavour of fp8 that the target's matrix instructions read.
template <class T>
DEVICE Vector<T, 4> pack_in_range(const Vector<float, 4>& values) {
  const float a = values.get(0), b = values.get(1), c = values.get(2), d = values.get(3);
  Vector<T, 4> bytes{};
#if __CUDA_ARCH__ >= 890
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high};}"
      : "=r"(bytes.words[0])
      : "f"(a), "f"(b), "f"(c), "f"(d));
#elif defined(__gfx942__) || defined(__gfx950__) || defined(__GFX12__)
  const int low = __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false);
  bytes.words[0] = __builtin_amdgcn_cvt_pk_fp8_f32(c, d, low, true);
#else
  UNROLL for (int i = 0; i < 4; ++i) bytes.set(i, float_to_byte<T>(values.get(i)));
#endif
  return bytes;
}

}  // namespace ckprof
