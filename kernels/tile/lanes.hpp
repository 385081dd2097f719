// Reductions over the lanes of a wave, all of which must take part.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// Reduces over groups of `count` lanes that lie `stride` apart. Every lane gets its group's result.
template <int count, int stride, class Combine>
DEVICE float across_lanes(float value, Combine combine) {
  if constexpr (count == 1) {
    return value;
  } else {
    const float other = bit_cast<float>(from_lane_xor<stride>(bit_cast<uint32>(value)));
    return across_lanes<count / 2, 2 * stride>(combine(value, other), combine);
  }
}

template <int count, int stride = 1>
DEVICE float sum_across_lanes(float value) {
  return across_lanes<count, stride>(value, [](float a, float b) INLINE_LAMBDA { return a + b; });
}

}  // namespace ckprof
