// Widens numbers of a byte or less to what a matrix instruction reads, several at a time. Every
// result is exact.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

// int4 in the order of preshuffled weights: a word holds the numbers 0, 2, 4, 6, 1, 3, 5 and 7.
struct shuffled_int4 {
  uint8 bits;
};
template <>
struct Contents<shuffled_int4> : Contents<int4> {};

namespace unpacking {

inline constexpr uint32 both = 0x00010001;

template <class T>
inline constexpr int mantissa_bits = is_same<T, fp16> ? 10 : 7;
template <class T>
inline constexpr int bias = is_same<T, fp16> ? 15 : 127;

// 2^exponent, in both halves.
template <class T>
DEVICE constexpr uint32 power(int exponent) {
  return ((bias<T> + exponent) << mantissa_bits<T>)*both;
}

// Converts the two numbers in the low bits of a word's halves. The bits above them are ignored.
template <class To, class From>
DEVICE uint32 pair(uint32 codes) {
  constexpr uint32 signs = 0x8000 * both, one = power<To>(0);
  // From this number on, the mantissa's last bit is worth 1.
  constexpr uint32 base = power<To>(mantissa_bits<To>);
  if constexpr (is_same<From, int4>) {
    constexpr uint32 zero = base | 8 * both;
    return multiply_add_pairs<To>(mask_and_flip(codes, 15 * both, zero), one, signs | zero);
  } else if constexpr (is_same<From, int8>) {
    return multiply_add_pairs<To>(mask_and_flip(codes, 127 * both, base), one,
                                  mask_and_flip(codes, 128 * both, signs | base));
  } else if constexpr (is_same<From, bf8_fnuz> && is_same<To, fp16>) {
    // The general method below would mistake this type's largest exponent for an infinity.
    const auto number = [](uint32 code) { return to_float(From{static_cast<uint8>(code)}); };
    return pack_floats<To>(number(codes), number(codes >> 16)).words[0];
  } else {
    // With the mantissas aligned, only the bias is wrong, for subnormal numbers too.
    using Format = FormatOf<From>;
    constexpr uint32 sign_bits = Format::sign_bit * both;
    const uint32 magnitudes = codes & (sign_bits - both);
    uint32 moved = magnitudes << (mantissa_bits<To> - Format::mantissa_bits) |
                   (codes & sign_bits) << (15 - Format::sign_place);
    constexpr uint32 infinity = (2 * bias<To> + 1) << mantissa_bits<To>;
    if constexpr (Format::fnuz) {
      moved |= ((codes & ~(magnitudes + sign_bits - both) & sign_bits) >> 7) * 0x7fff;
    } else if constexpr (Format::specials != Specials::none) {
      const uint32 to_carry = (Format::sign_bit - 1 - Format::last_finite) * both;
      moved |= (((magnitudes + to_carry) & sign_bits) >> 7) * infinity;
    }
    return multiply_add_pairs<To>(moved, power<To>(bias<To> - Format::bias), signs);
  }
}

template <class To>
DEVICE constexpr uint32 four_codes(int first) {
  uint32 codes = 0;
  for (int i = 0; i < 4; ++i) codes |= uint32{FormatOf<To>::encode(first + i)} << 8 * i;
  return codes;
}

// Converts the four int4 in a word's lower half to 8-bit floats, by table look-up.
template <class To>
DEVICE uint32 quad(uint32 nibbles) {
  constexpr uint32 from_0 = four_codes<To>(0), from_4 = four_codes<To>(4);
  constexpr uint32 from_minus_8 = four_codes<To>(-8), from_minus_4 = four_codes<To>(-4);
  const uint32 negative = permute_bytes(0xff00, 0, nibbles >> 3 & 0x1111);
  return (permute_bytes(from_0, from_4, nibbles & 0x7777) & ~negative) |
         (permute_bytes(from_minus_8, from_minus_4, nibbles & 0x7777) & negative);
}

// Returns a word whose low bits are number `index`. The bits above them are arbitrary.
template <class Stored, int N>
DEVICE uint32 code(const Vector<Stored, N>& bytes, int index) {
  const int first = index * bits_of<Stored> / 8, shift = index * bits_of<Stored> % 8;
  return (bytes.get(first).bits | uint32{bytes.get(smaller(first + 1, N - 1)).bits} << 8) >> shift;
}

}  // namespace unpacking

// Converts eight preshuffled weights, and returns them in the order of k.
template <class To>
DEVICE Vector<To, 8> unpack_shuffled(uint32 word) {
  Vector<To, 8> numbers;
  if constexpr (sizeof(To) == 2) {
    UNROLL for (int i = 0; i < 4; ++i) numbers.words[i] = unpacking::pair<To, int4>(word >> 4 * i);
  } else {
    const uint32 even = unpacking::quad<To>(word), odd = unpacking::quad<To>(word >> 16);
    numbers = {{permute_bytes(even, odd, 0x5140), permute_bytes(even, odd, 0x7362)}};
  }
  return numbers;
}

// Converts the numbers that `stored` holds to `To`. Numbers of a wider type are rounded.
template <class To, class Stored, int N>
DEVICE auto unpack(const Vector<Stored, N>& stored) {
  using From = NumberOf<Stored>;
  constexpr int bits = bits_of<Stored>, count = N * 8 * sizeof(Stored) / bits;
  if constexpr (bits >= bits_of<To> || is_same<To, Stored> || (bits >= 8 && N % 4) || bits > 8) {
    return convert_each<To>(stored);
  } else {
    Vector<To, count> numbers{};
    if constexpr (is_same<Stored, shuffled_int4>) {
      UNROLL for (int i = 0; i < N / 4; ++i) {
        insert(numbers, 8 * i, unpack_shuffled<To>(stored.words[i]));
      }
    } else if constexpr (sizeof(To) == 1) {
      static_assert(is_same<From, int4> && N % 4 == 0);
      UNROLL for (int i = 0; i < count / 4; ++i) {
        numbers.words[i] = unpacking::quad<To>(stored.words[i / 2] >> i % 2 * 16);
      }
    } else {
      UNROLL for (int i = 0; i < count / 2; ++i) {
        uint32 codes;
        if constexpr (bits == 8) {
          codes = permute_bytes(stored.words[i / 2], 0, i % 2 ? 0x3322 : 0x1100);
        } else if constexpr (bits == 4 && N % 4 == 0) {
          const uint32 word = stored.words[i / 4];
          codes = permute_bytes(word, word >> 4, 0x4400 + i % 4 * 0x1111);
        } else {
          codes = unpacking::code(stored, 2 * i) | unpacking::code(stored, 2 * i + 1) << 16;
        }
        numbers.words[i] = unpacking::pair<To, From>(codes);
      }
    }
    return numbers;
  }
}

// Loads `N` elements, where `N` need not be a power of two.
template <int N, class T, class Offset>
DEVICE Vector<T, N> load_run(const Global<T>& tensor, Offset offset, bool valid) {
  constexpr int piece = N & -N;
  if constexpr (piece == N) {
    return load_global<N>(tensor, offset, valid);
  } else {
    Vector<T, N> run{};
    UNROLL for (int i = 0; i < N; i += piece) {
      insert(run, i, load_global<piece>(tensor, offset + i, valid));
    }
    return run;
  }
}

}  // namespace ckprof
