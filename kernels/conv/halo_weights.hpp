// A slab's weights are one run of `w`. A thread's own lie scattered over it, so the block loads the
// run with wide accesses, and threads then pick from shared memory.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

// Calls visit(index, values) for this thread's share of the run. Rows past the last are zeros.
template <class Config, class Visit>
DEVICE void load_slab_weights(const Config& config, int slab, Visit visit) {
  constexpr int vector = Config::run_vector, count = Config::slab_rows * Config::row_weights;
  constexpr int step = Config::threads * vector, passes = ceil_div(count, step);
  constexpr int in_flight = ceil_div(passes, ceil_div(passes, 18));
  const int end = smaller(count, Config::weight_rows * Config::row_weights - slab * count);
  NO_UNROLL for (int first = thread_index() * vector; first < count; first += in_flight * step) {
    Vector<typename Config::Element, vector> held[in_flight];
    UNROLL for (int i = 0; i < in_flight; ++i) {
      const int index = first + i * step;
      held[i] = load_global<vector>(config.w, slab * count + index, index < end);
    }
    UNROLL for (int i = 0; i < in_flight; ++i) {
      if (first + i * step < count) visit(first + i * step, held[i]);
    }
  }
}

}  // namespace ckprof
