// An axis of a matrix that is made of several modes of a tensor.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// The offset of place `index` on an axis from `registry/parts/modes.py`. The axis has `count`
// modes, fastest first, each with an `extent` and a `stride`. A small count is compiled in, so that
// a plain matrix costs one multiplication. A 32-bit index needs no division instruction.
template <class Offset, class Axis, class Index>
DEVICE Offset offset_along(const Axis& axis, Index index) {
  Offset offset = 0;
  const auto add = [&](const auto& mode) INLINE_LAMBDA {
    if constexpr (sizeof(Index) == 8) {
      offset += static_cast<uint64>(index) % mode.extent * mode.stride;
      index = static_cast<uint64>(index) / mode.extent;
    } else {
      offset += divmod(index, mode.extent) * static_cast<Offset>(mode.stride);
    }
  };
  if constexpr (Axis::baked) {
    UNROLL for (int i = 0; i < Axis::count - 1; ++i) add(axis.modes[i]);
  } else {
    NO_UNROLL for (int i = 0; i < axis.count - 1; ++i) add(axis.modes[i]);
  }
  return offset + index * static_cast<Offset>(axis.modes[axis.count - 1].stride);
}

}  // namespace ckprof
