// Split-K in two stages: each slice of the reduction writes its own unrounded copy of the output,
// and a second kernel adds the copies in a fixed order and rounds once.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

struct StepRange {
  int first, count;
};

// Slices differ by at most one step. With more slices than steps, some are empty.
DEVICE StepRange slice_of(int steps, int slice, int slices) {
  const int share = steps / slices, longer = steps % slices;
  return {slice * share + smaller(slice, longer), share + (slice < longer)};
}

template <class Config>
DEVICE void sum_slices(const Config& config) {
  using Offset = typename Config::Offset;
  const Offset size = config.output.size;
  const Offset first = (Offset{block_index()} * Config::threads + thread_index()) * Config::vector;
  if (first >= size) return;
  Vector<SumOf<typename Config::Element>, Config::vector> total{};
  _Pragma("unroll 4") for (int slice = 0; slice < config.slices; ++slice) {
    const auto part = load_global<Config::vector>(config.partials, slice * size + first, true);
    UNROLL for (int i = 0; i < Config::vector; ++i) total.words[i] += part.words[i];
  }
  store_global(config.output, first, round_to<typename Config::Element>(total), true);
}

}  // namespace ckprof
