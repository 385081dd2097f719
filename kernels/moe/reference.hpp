// The mixture of experts in fp64, with a thread for each element and no sorting.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config>
DEVICE double reference_route(const Config& config, int64 route, int64 column) {
  const int expert = load_global<1>(config.expert_ids, route, true).get(0);
  if (expert < 0 || expert >= config.experts) return 0;
  const int64 row = (Config::combine ? route : route / config.top_k) * config.k;
  const int64 line = int64{expert} * config.k * config.n + column * config.n_stride;
  double sum = 0;
  for (int k = 0; k < config.k; k += Config::vector) {
    const auto a = load_global<Config::vector>(config.a, row + k, true);
    const auto b = load_global<Config::vector>(config.b, line + k * config.k_stride, true);
    // These types are so narrow that their products are exact in fp32.
    UNROLL for (int i = 0; i < Config::vector; ++i) sum += to_float(a.get(i)) * to_float(b.get(i));
  }
  if constexpr (present<decltype(config.routing_weights)>) {
    sum *= load_global<1>(config.routing_weights, route, true).get(0);
  }
  return sum;
}

// Blocks that run at the same time share their columns of B in the cache.
template <class Config>
DEVICE void reference_moe(const Config& config) {
  const int terms = Config::combine ? config.top_k : 1;
  for (int64 piece = block_index(); piece < config.pieces; piece += block_count()) {
    const int64 row = piece % config.rows;
    const int64 column = piece / config.rows * Config::threads + thread_index();
    if (column >= config.n) continue;
    double sum = 0;
    for (int i = 0; i < terms; ++i) sum += reference_route(config, row * terms + i, column);
    store_global(config.c, row * config.n + column, Vector<float, 1>{{static_cast<float>(sum)}},
                 true);
  }
}

}  // namespace ckprof
