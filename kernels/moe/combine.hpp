// Adds each `terms` consecutive rows of unrounded sums in order, and rounds once. They are the
// slices of a route's reduction, or those of all a token's routes.
#pragma once

#include "tile/index.hpp"
#include "tile/vector.hpp"

namespace ckprof {

template <class Config>
DEVICE void combine_rows(const Config& config) {
  constexpr int vector = Config::vector;
  int row = block_index();
  const int column = (divmod(row, config.chunks) * Config::threads + thread_index()) * vector;
  if (column >= config.n) return;
  const int64 first = int64{row} * config.terms * config.n + column;
  Vector<float, vector> total{};
  _Pragma("unroll 4") for (int term = 0; term < config.terms; ++term) {
    const auto part = load_global<vector>(config.partials, first + int64{term} * config.n, true);
    UNROLL for (int i = 0; i < vector; ++i) total.words[i] += part.words[i];
  }
  store_global(config.c, int64{row} * config.n + column, round_to<typename Config::Output>(total),
               true);
}

}  // namespace ckprof
