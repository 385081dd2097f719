// Kernels that convert `source` to `result`, for test_conversions.py.
#pragma once

#include "tile/unpack.hpp"

namespace ckprof {

template <class Config>
using Result = typename decltype(Config::result)::Element;

template <class Config>
DEVICE void one_by_one(const Config& config) {
  for (int i = thread_index(); i < config.result.size; i += Config::threads) {
    const float value = to_float(load_global<1>(config.source, i, true).get(0));
    store_global(config.result, i, Vector<Result<Config>, 1>{{from_float<Result<Config>>(value)}},
                 true);
  }
}

template <class Config>
DEVICE void in_runs(const Config& config) {
  constexpr int bytes = 2 * bits_of<typename decltype(Config::source)::Element>;
  for (int i = thread_index(); i < config.result.size / 16; i += Config::threads) {
    const auto numbers = unpack<Result<Config>>(load_run<bytes>(config.source, i * bytes, true));
    store_global(config.result, 16 * i, slice<8>(numbers, 0), true);
    store_global(config.result, 16 * i + 8, slice<8>(numbers, 8), true);
  }
}

template <class Config>
DEVICE void in_shuffled_words(const Config& config) {
  for (int i = thread_index(); i < config.result.size / 8; i += Config::threads) {
    const uint32 word = load_global<4>(config.source, 4 * i, true).words[0];
    store_global(config.result, 8 * i, unpack_shuffled<Result<Config>>(word), true);
  }
}

}  // namespace ckprof
