// C = A B for a few rows. The lanes of a wave share out the reduction of one column.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <int distance = Target::wave_size / 2>
DEVICE float sum_over_wave(float value) {
  if constexpr (distance == 0) {
    return value;
  } else {
    const float other = bit_cast<float>(from_lane_xor<distance>(bit_cast<uint32>(value)));
    return sum_over_wave<distance / 2>(value + other);
  }
}

template <class Config>
DEVICE void few_rows(const Config& config) {
  constexpr int vector = Config::vector, waves = Config::threads / Target::wave_size;
  const int lane = thread_index() % Target::wave_size;
  const int column = block_index() * waves + thread_index() / Target::wave_size;
  const bool exists = column < config.n;

  float sums[Config::rows] = {};
  for (int k = lane * vector; k < config.k; k += Target::wave_size * vector) {
    const auto b = load_global<vector>(config.b, int64{column} * config.k + k, exists);
    UNROLL for (int row = 0; row < Config::rows; ++row) {
      const auto a = load_global<vector>(config.a, int64{row} * config.k + k, row < config.m);
      UNROLL for (int i = 0; i < vector; ++i) sums[row] += to_float(a.get(i)) * to_float(b.get(i));
    }
  }

  using Result = typename decltype(config.c)::Element;
  UNROLL for (int row = 0; row < Config::rows; ++row) {
    Vector<Result, 1> result{{from_float<Result>(sum_over_wave(sums[row]))}};
    store_global(config.c, int64{row} * config.n + column, result,
                 exists && row < config.m && lane == 0);
  }
}

}  // namespace ckprof
