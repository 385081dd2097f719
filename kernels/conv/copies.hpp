// The second stage of a weight gradient: adds fp32 copies of dw in a fixed order, and rounds once.
#pragma once

#include "tile/index.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// Each team of a block takes every `teams`-th copy of the block's vectors, and the first team adds
// up what all have found.
template <class Config>
DEVICE void sum_copies(const Config& config) {
  constexpr int vector = Config::vector;
  using Sums = Vector<float, vector>;
  const int lanes = Config::threads / config.teams;
  int team = thread_index();
  const int lane = divmod(team, lanes);
  const int64 size = config.output.size;
  const int64 first = (int64{block_index()} * lanes + lane) * vector;

  Sums total{};
  const auto add = [&](const Sums& part) INLINE_LAMBDA {
    UNROLL for (int i = 0; i < vector; ++i) total.words[i] += part.words[i];
  };
  for (int copy = team; copy < config.copies;) {
    Sums parts[Config::loads_in_flight];
    UNROLL for (Sums& part : parts) {
      part = load_global<vector>(config.partials, copy * size + first,
                                 first < size && copy < config.copies);
      copy += config.teams;
    }
    UNROLL for (const Sums& part : parts) add(part);
  }

  store_shared(thread_index() * sizeof(Sums), total);
  block_sync();
  if (team > 0) return;
  for (int other = 1; other < config.teams; ++other) {
    add(load_shared<float, vector>((other * lanes + lane) * sizeof(Sums)));
  }
  store_global(config.output, first, round_to<typename Config::Element>(total), first < size);
}

}  // namespace ckprof
