// An axis of a matrix that is really several modes of a tensor.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// An axis has `count` modes, fastest first, each an `extent` and a `stride`. A small count is baked
// in, so that a plain matrix costs one multiplication.
template <class Offset, class Axis>
DEVICE Offset offset_along(const Axis& axis, int index) {
  Offset offset = 0;
  const auto add = [&](const auto& mode) INLINE_LAMBDA {
    offset += divmod(index, mode.extent) * static_cast<Offset>(mode.stride);
  };
  if constexpr (Axis::baked) {
    UNROLL for (int i = 0; i < Axis::count - 1; ++i) add(axis.modes[i]);
  } else {
    NO_UNROLL for (int i = 0; i < axis.count - 1; ++i) add(axis.modes[i]);
  }
  return offset + index * static_cast<Offset>(axis.modes[axis.count - 1].stride);
}

}  // namespace ckprof
