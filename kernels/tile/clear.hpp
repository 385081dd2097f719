// Fills a tensor with zeros, for a later kernel that adds to it or writes only some of it.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

template <class Config>
DEVICE void clear_tensor(const Config& config) {
  using T = typename decltype(config.tensor)::Element;
  const int64 first = (int64{block_index()} * Config::threads + thread_index()) * widest<T>;
  if (first + widest<T> <= config.tensor.size) {
    store_global(config.tensor, first, Vector<T, widest<T>>{}, true);
  } else {
    for (int64 i = first; i < config.tensor.size; ++i)
      store_global(config.tensor, i, Vector<T, 1>{}, true);
  }
}

}  // namespace ckprof
