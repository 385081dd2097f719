// The mixture of experts in fp64, with a thread for each element and no sorting.
#pragma once

#include "scaled_gemm/reference.hpp"

namespace ckprof {

// These sum their series, so that they share no approximation with the kernels that they check.
DEVICE double reference_exp(double x) {
  constexpr int halvings = 8;
  double sum = 1, term = 1;
  for (int i = 1; i < 16; ++i) sum += term *= x / (1 << halvings) / i;
  for (int i = 0; i < halvings; ++i) sum *= sum;
  return sum;
}

DEVICE double reference_silu(double x) {
  return x * (x < -64 ? 0 : x > 64 ? 1 : 1 / (1 + reference_exp(-x)));
}

DEVICE double reference_gelu(double x) {
  if (x < -7 || x > 7) return x * (x > 0);
  double sum = x, term = x;
  for (int odd = 3; odd < 200; odd += 2) sum += term *= x * x / odd;
  return x * (0.5 + 0.3989422804014327 * reference_exp(-x * x / 2) * sum);
}

// A thread rounds one block of a row to `Config::Narrow`, and keeps the values that it stands for.
template <class Config>
DEVICE void reference_quantise(const Config& config) {
  const int64 index = int64{block_index()} * Config::threads + thread_index();
  if (index >= config.count) return;
  const int first = index % config.steps * config.depth;
  const int64 start = index / config.steps * config.k + first;
  const int length = smaller(config.k - first, config.depth);
  const auto at = [&](int k) INLINE_LAMBDA {
    return double{to_float(load_global<1>(config.a, start + k, true).get(0))};
  };
  double scale = 0x1p-126, spoilt = 0;
  for (int k = 0; k < length; ++k) {
    spoilt += 0 * at(k);
    while (spoilt == 0 && larger(at(k), -at(k)) > scale * Config::largest) scale *= 2;
  }
  for (int k = 0; k < length; ++k) {
    const float rounded = to_float(from_float<typename Config::Narrow>(at(k) / scale));
    const float value = rounded * scale + spoilt;
    store_global(config.values, start + k, Vector<float, 1>{{value}}, true);
  }
}

template <class Scales>
DEVICE double reference_scale(const Scales& scales, int batch, int line, int k) {
  if constexpr (present<Scales>) {
    return load_global<1>(scales.tensor, scale_offset(scales, batch, line, k), true).get(0);
  }
  return 1;
}

template <class Config>
DEVICE double reference_route(const Config& config, int64 route, int64 column) {
  const int expert = load_global<1>(config.expert_ids, route, true).get(0);
  if (expert < 0 || expert >= config.experts) return 0;
  const int64 row = Config::combine ? route : route / config.top_k;
  const int64 line = int64{expert} * config.k * config.n + column * config.n_stride;
  double sum = 0;
  for (int k = 0; k < config.k; k += Config::vector) {
    const auto a = load_global<Config::vector>(config.a, row * config.k + k, true);
    const auto b = load_global<Config::vector>(config.b, line + k * config.k_stride, true);
    // These types are so narrow that their products are exact in fp32. No vector spans two blocks
    // of scales.
    double part = 0;
    UNROLL for (int i = 0; i < Config::vector; ++i) part += to_float(a.get(i)) * to_float(b.get(i));
    sum += part * reference_scale(config.a_scale, 0, row, k) *
           reference_scale(config.b_scale, expert, column, k);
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
  const int width = Config::gated ? config.n / 2 : config.n;
  for (int64 piece = block_index(); piece < config.pieces; piece += block_count()) {
    const int64 row = piece % config.rows;
    const int64 column = piece / config.rows * Config::threads + thread_index();
    if (column >= width) continue;
    double sum = 0;
    for (int i = 0; i < terms; ++i) sum += reference_route(config, row * terms + i, column);
    if constexpr (Config::silu) sum = reference_silu(sum);
    if constexpr (Config::gelu) sum = reference_gelu(sum);
    if constexpr (Config::gated) sum *= reference_route(config, row, width + column);
    store_global(config.c, row * width + column, Vector<float, 1>{{static_cast<float>(sum)}}, true);
  }
}

}  // namespace ckprof
