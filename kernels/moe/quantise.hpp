// Quantises a matrix of 16-bit floats to fp8, with one scale for each block of a row.
//
// A scale is the smallest power of two that brings its block into the range of fp8. Dividing by it
// is exact, so the one rounding is the same on every device.
#pragma once

#include "tile/index.hpp"
#include "tile/unroll.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// `Config::lanes` neighbouring lanes share a block of `config.depth` elements. They read it twice,
// the second time from the cache. With `sorted_routes`, the results have a row for each of those.
template <class Config>
DEVICE void quantise_rows(const Config& config) {
  using Narrow = typename decltype(config.quantised)::Element;
  constexpr int vector = Config::vector, lanes = Config::lanes;
  int index = thread_index();
  const int own = divmod(index, lanes) * vector;
  index += block_index() * (Config::threads / lanes);
  const bool exists = index < config.scales.size;
  int row = index;
  const int first = divmod(row, config.steps) * config.depth;
  const int64 place = int64{row} * config.k + first;
  if constexpr (present<decltype(config.sorted_routes)>) {
    row = load_global<1>(config.sorted_routes, row, exists).get(0) / config.routes_per_row;
  }
  const int64 start = int64{row} * config.k + first;
  const int length = exists ? smaller(config.k - first, config.depth) : 0;

  // As integers, magnitudes keep their order, and NaN is the largest of them.
  uint32 largest = 0;
  _Pragma("unroll 4") for (int64 k = own; k < length; k += lanes * vector) {
    const auto values = widen(load_global<vector>(config.a, start + k, true));
    UNROLL for (float value : values.words) {
      largest = larger(largest, bit_cast<uint32>(value) & 0x7fffffff);
    }
  }
  for_each_constant<Config::shuffles>([&](auto round) INLINE_LAMBDA {
    largest = larger(largest, from_lane_xor<1 << decltype(round)::value>(largest));
  });

  constexpr int one = 1 << 23;  // One step of the exponent.
  const int limit = bit_cast<int32>(float{Config::largest});
  const int exponent = larger((static_cast<int>(largest) - limit + one - 1) >> 23, -126);
  const float inverse = bit_cast<float>((127 - exponent) * one);
  _Pragma("unroll 4") for (int64 k = own; k < length; k += lanes * vector) {
    auto values = widen(load_global<vector>(config.a, start + k, true));
    UNROLL for (float& value : values.words) value *= inverse;
    store_global(config.quantised, place + k, round_to<Narrow>(values), true);
  }
  // fp8 saturates, so it is the scale that carries an infinity or a NaN on.
  const uint32 scale = largest < 255 * one ? (127 + exponent) * one : largest;
  store_global(config.scales, index, Vector<float, 1>{{bit_cast<float>(scale)}}, exists && !own);
}

}  // namespace ckprof
