// One fault for each tool of compute-sanitizer, to show that the tool was watching.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config>
DEVICE void planted_memcheck(const Config& config) {
  const Global<float> longer = {config.data.data, config.data.size + 1};
  store_global(longer, config.data.size, Vector<float, 1>{}, thread_index() == 0);
}

template <class Config>
DEVICE void planted_racecheck(const Config& config) {
  const int thread = thread_index();
  store_shared(4 * thread, load_global<1>(config.data, thread, true));
  store_global(config.data, thread, load_shared<float, 1>(4 * (thread ^ 32)), true);
}

// One more lane makes the call than its mask names.
template <class Config>
DEVICE void planted_synccheck(const Config& config) {
  const int thread = thread_index();
  const uint32 mask = __ballot_sync(~0u, thread < 16);
  if (thread > 16) return;
  store_shared(4 * thread, load_global<1>(config.data, thread, true));
  __syncwarp(mask);
  store_global(config.data, thread, load_shared<float, 1>(4 * (thread ^ 1)), true);
}

}  // namespace ckprof
