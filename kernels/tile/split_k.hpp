// Split-K cuts the steps of a reduction into slices. `tile/reduce.hpp` adds the slices' sums.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

struct StepRange {
  int first, count;
};

// Slices differ by at most one step. With more slices than steps, some are empty.
DEVICE StepRange slice_of(int steps, int slice, int slices) {
  const int share = steps / slices, longer = steps % slices;
  return {slice * share + smaller(slice, longer), share + (slice < longer)};
}

}  // namespace ckprof
