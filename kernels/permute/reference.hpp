// A permutation in fp64, with a thread for each element, to check the tuned kernels.
#pragma once

#include "tile/line_reference.hpp"
#include "tile/unary.hpp"

namespace ckprof {

template <class Config>
DEVICE void reference_permute(const Config& config) {
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 element = first; element < config.lines; element += step) {
    const Offsets at = offsets_along(config.kept, element, {});
    const double scaled = config.alpha * Config::Before::of(read_exact(config.x, at.data));
    write_exact(config.y, at.result, Config::After::of(scaled));
  }
}

}  // namespace ckprof
