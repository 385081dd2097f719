// The activation of an expert's sums, and the last launch of split-K, which applies it.
#pragma once

#include "tile/fusion.hpp"
#include "tile/reduce.hpp"

namespace ckprof {

// `up` counts only with a gate, where `Config::halves` is 2.
template <class Config, int N>
DEVICE Vector<float, N> activate(const Config& config, const Vector<float, N>& gate,
                                 const Vector<float, N>& up) {
  Vector<float, N> results = fuse<float>(config.activation, gate, Addends<float, N>{});
  if constexpr (Config::halves == 2) {
    UNROLL for (int i = 0; i < N; ++i) results.words[i] *= up.get(i);
  }
  return results;
}

// A segment is one route's row of C. Its `config.slices` are those of the gate, and then those of
// the up projection.
template <class Config>
DEVICE void activate_slices(const Config& config) {
  using Output = typename decltype(config.output)::Element;
  const SliceReducer<Config> reducer(config);
  const int64 segment = reducer.segment, position = reducer.position;
  const int slices = config.slices / Config::halves;
  typename SliceReducer<Config>::Sums totals[Config::halves] = {};
  bool writes = false;
  UNROLL for (int half = 0; half < Config::halves; ++half) {
    if (half > 0) block_sync();
    reducer.reduce(segment * config.slices + half * slices, slices, position < config.length,
                   [&](const auto& total) INLINE_LAMBDA {
                     totals[half] = total;
                     writes = true;
                   });
  }
  store_global(config.output, segment * config.length + position,
               round_to<Output>(activate(config, totals[0], totals[Config::halves - 1])), writes);
}

}  // namespace ckprof
