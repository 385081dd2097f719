// Generates test data and checks results on the device, for tensors too large to copy to the host.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config, class Visit>
DEVICE void for_each_element(int64 size, Visit visit) {
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 element = first; element < size; element += step) visit(element);
}

template <class T>
DEVICE T element_at(const Global<T>& tensor, int64 offset) {
  return load_global<1>(tensor, offset, true).get(0);
}

// Whether `offset` lies between the elements of a strided tensor. `runs` has the stride and length
// of each axis, outermost first. It is absent for a tensor without gaps.
template <class Config>
DEVICE bool is_gap(const Config& config, int64 offset) {
  if constexpr (present<decltype(config.runs)>) {
    for (const auto& run : config.runs) {
      if (offset / run.stride >= run.length) return true;
      offset %= run.stride;
    }
    return offset != 0;
  }
  return false;
}

template <class T>
using BitsOf =
    Conditional<sizeof(T) == 8, uint64,
                Conditional<sizeof(T) == 4, uint32, Conditional<sizeof(T) == 2, uint16, uint8>>>;

template <class T>
DEVICE bool have_same_bits(T a, T b) {
  return bit_cast<BitsOf<T>>(a) == bit_cast<BitsOf<T>>(b);
}

template <class T>
DEVICE bool is_finite(T value) {
  if constexpr (is_same<T, fp64> || is_same<T, float>) {
    return value - value == 0;
  } else if constexpr (bits_of<T> < 8 || is_same<T, int32>) {
    return true;
  } else {
    return is_finite(to_float(value));
  }
}

template <class Config, class T = typename Config::Element>
DEVICE T poison() {
  return bit_cast<T>(static_cast<BitsOf<T>>(Config::poison * 0x0101010101010101ull));
}

// SplitMix64's output at `position`. Any element can be generated again without the others.
DEVICE uint32 random_bits(uint64 seed, int64 position) {
  uint64 bits = seed + static_cast<uint64>(position) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return bits >> 32;
}

// One byte of packed numbers. They are 1 or 2 with a random sign in an exact pass, and otherwise
// random bits.
template <class T, class Config>
DEVICE T generated_byte(const Config& config, int64 element) {
  constexpr int bits = bits_of<T>;
  const auto code = [&](int64 number) -> uint32 {
    const uint32 random = random_bits(config.seed, number);
    if (!config.exact) return random >> (32 - bits);
    return from_float<NumberOf<T>>((random & 1 ? -1.0f : 1.0f) * (1 + (random >> 31))).bits;
  };
  const int64 first = element * 8 / bits;
  return {static_cast<uint8>((code(first) | code(first + 1) << bits) >> element * 8 % bits)};
}

// An element has a random sign. Its magnitude is 1 or 2 in an exact pass. Otherwise it lies in
// [1/16, 1), or for int8 is an integer up to 127.
template <class Config>
DEVICE auto generated(const Config& config, int64 element) {
  if (is_gap(config, element)) return poison<Config>();
  const uint32 bits = random_bits(config.seed, element);
  // Integer arithmetic and exact scalings leave the compiler no multiply-add to fuse, so every
  // kernel generates the same bits.
  const int fraction = (1 << 20) + multiply_high(bits, 15 << 20);
  const float varied = is_same<typename Config::Element, int8> ? 1.0f + multiply_high(bits, 127)
                                                               : fraction * (1.0f / (1 << 24));
  const float magnitude = (config.exact ? 1.0f + (bits >> 31) : varied) * config.scale;
  const float value = bits & 1 ? -magnitude : magnitude;
  if constexpr (bits_of<typename Config::Element> < 8) {
    return generated_byte<typename Config::Element>(config, element);
  } else if constexpr (is_same<typename Config::Element, fp64>) {
    // The factor fills the bits that a kernel would lose by rounding to fp32.
    return value * (config.exact ? 1 : 1 + 0x1p-24 / 3);
  } else {
    return from_float<typename Config::Element>(value);
  }
}

// The verdict stays 0 if every element is right. Otherwise it is the bitwise complement of the
// number of the first chunk with a wrong element. That number fits 32 bits; an offset may not.
template <class Config, class IsRight>
DEVICE void judge(const Config& config, IsRight is_right) {
  uint32 verdict = 0;
  for_each_element<Config>(config.tensor.size, [&](int64 element) {
    if (!is_right(element))
      verdict = larger(verdict, ~static_cast<uint32>(element / Config::chunk));
  });
  if (verdict) atomic_max(config.verdict, 0, verdict);
}

template <class Config>
DEVICE void generate(const Config& config) {
  for_each_element<Config>(config.tensor.size, [&](int64 element) {
    const Vector<typename Config::Element, 1> value{{generated(config, element)}};
    store_global(config.tensor, element, value, true);
  });
}

// `planted` lists the offsets at which the host has since written Inf or NaN.
template <class Config>
DEVICE bool is_planted(const Config& config, int64 element) {
  for (int64 i = 0; i < config.planted.size; ++i) {
    if (element_at(config.planted, i) == element) return true;
  }
  return false;
}

template <class Config>
DEVICE void judge_input(const Config& config) {
  judge(config, [&](int64 element) {
    const auto found = element_at(config.tensor, element);
    return have_same_bits(found, generated(config, element)) ||
           (!is_finite(found) && is_planted(config, element));
  });
}

template <class Config>
DEVICE void judge_copy(const Config& config) {
  judge(config, [&](int64 element) {
    return have_same_bits(element_at(config.tensor, element), element_at(config.original, element));
  });
}

template <class Config>
DEVICE void judge_output(const Config& config) {
  judge(config, [&](int64 element) {
    using T = typename Config::Element;
    const T got = element_at(config.tensor, element);
    if (is_gap(config, element)) return have_same_bits(got, poison<Config>());
    const auto expected = element_at(config.expected, element);
    if (config.any_non_finite && !is_finite(expected) && !is_finite(got)) return true;
    if constexpr (is_same<SumOf<T>, int32>) {
      if constexpr (is_same<T, int8>) {
        // A quantised number that lies near a tie may round either way.
        const float error = to_float(got) - expected;
        if (larger(error, -error) <= config.absolute) return true;
      }
      return have_same_bits(got, from_integer<T>(expected));
    } else if constexpr (is_same<T, fp64>) {
      const double allowed = config.absolute + config.relative * larger(expected, -expected);
      return got - expected <= allowed && expected - got <= allowed;
    } else {
      const float error = to_float(got) - expected;
      float allowed = config.absolute + config.relative * larger(expected, -expected);
      if constexpr (present<decltype(config.own)>) {
        const float own = element_at(config.own, element);
        if (own != own) return have_same_bits(got, poison<Config>());
        allowed += config.own_share * own;
      }
      const auto stored = [&](float shift) { return to_float(from_float<T>(expected + shift)); };
      // All four comparisons are false for NaN. An infinite error also gives NaN here.
      return (stored(-config.drift) <= to_float(got) && to_float(got) <= stored(config.drift)) ||
             (error - allowed <= 0 && -error - allowed <= 0);
    }
  });
}

// Timing this kernel measures the cost of a launch alone.
template <class Config>
DEVICE void do_nothing(const Config&) {}

}  // namespace ckprof
