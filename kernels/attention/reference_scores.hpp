// The attention reference's scores: the scale, soft cap, bias, mask and dropout of one element of
// S.
#pragma once

#include "attention/reference_rows.hpp"

namespace ckprof::reference {

inline constexpr double log2_of_e = 1.4426950408889634;

DEVICE float minus_infinity() { return bit_cast<float>(0xff800000u); }

// Its arguments are differences from a row's largest score, so fp32 loses only a few ulps.
template <class Real>
DEVICE Real exponential(Real x) {
  return power_of_two(static_cast<float>(x * static_cast<Real>(log2_of_e)));
}

// Newton's method, from the guess that a float's bits give.
DEVICE double logarithm(double x) {
  double y = (bit_cast<uint32>(static_cast<float>(x)) * 0x1p-23 - 127) / log2_of_e;
  NO_UNROLL for (int step = 0; step < 4; ++step) y += x * exponential(-y) - 1;
  return y;
}

// One step of Heron's method, from a guess that halves the exponent. The result is within 0.2% and
// never too small.
DEVICE float square_root(float x) {
  const float guess = bit_cast<float>((bit_cast<uint32>(x) + 0x3f800000u) / 2);
  return (guess + x * reciprocal(guess)) / 2;
}

// Philox4x32-10. One counter serves 4 queries by 4 keys.
DEVICE uint32 dropout_byte(uint64 seed, uint64 stream, int query, int key) {
  uint32 a = key / 4, b = query / 4, c = stream, d = stream >> 32, low = seed, high = seed >> 32;
  for (int round = 0; round < 10; ++round, low += 0x9e3779b9u, high += 0xbb67ae85u) {
    const uint64 first = 0xd2511f53ull * a, second = 0xcd9e8d57ull * c;
    a = static_cast<uint32>(second >> 32) ^ b ^ low;
    b = second;
    c = static_cast<uint32>(first >> 32) ^ d ^ high;
    d = first;
  }
  const int word = query % 4;
  return (word == 0 ? a : word == 1 ? b : word == 2 ? c : d) >> key % 4 * 8 & 255;
}

// One head of one sequence.
template <class Config, class Real = typename Config::Real>
struct Scores {
  const Config& config;
  const Rows<Config>& rows;
  int head, diagonal;
  Real scale;

  DEVICE Scores(const Rows<Config>& rows, int head)
      : config(rows.config),
        rows(rows),
        head(head),
        diagonal(config.from_bottom ? rows.keys - rows.queries : 0),
        scale(config.scale) {
    if constexpr (present<decltype(config.q_descale)>)
      scale = scale * read(config.q_descale, 0) * read(config.k_descale, 0);
  }

  // True if the mask leaves any element of the `size` by `size` square that starts here.
  DEVICE bool any_seen(int query, int key, int size) const {
    const int distance = key - query - diagonal;
    return query < rows.queries && key < rows.keys && distance - size < config.right &&
           (distance + size > -config.left || key < config.sinks);
  }

  DEVICE Real score(Real product, int query, int key) const {
    if (!any_seen(query, key, 1)) return minus_infinity();
    Real x = scale * product;
    if constexpr (present<decltype(config.cap)>)
      x = config.cap * (1 - 2 / (1 + exponential<Real>(2 * x / config.cap)));
    if constexpr (present<decltype(config.bias)>) {
      const auto& bias = config.bias;
      const auto value =
          read(bias.tensor, rows.number * bias.batch + head * bias.head + query * bias.row + key);
      if constexpr (is_same<decltype(value), const bool>) {
        if (!value) return minus_infinity();
      } else {
        x += to_float(value);
      }
    } else if constexpr (present<decltype(config.slopes)>) {
      const Real slope = read(config.slopes, rows.number * config.slopes_apart + head);
      x -= slope * magnitude(key - query - diagonal);
    }
    return x;
  }

  // The factor that dropout applies to an element of P.
  DEVICE Real dropout(int query, int key) const {
    if constexpr (present<decltype(config.dropout)>) {
      const auto& dropout = config.dropout;
      const uint64 stream = dropout.offset + static_cast<uint64>(rows.number) * config.heads + head;
      return dropout_byte(dropout.seed, stream, query, key) > dropout.threshold ? 0
                                                                                : dropout.factor;
    }
    return 1;
  }
};

}  // namespace ckprof::reference
