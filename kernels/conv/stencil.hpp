// Backward data for one patch of cells, fully unrolled. Each element of dy under the patch is read
// from shared memory once, and scattered through every tap that lands inside the patch.
//
// A core does the arithmetic: it splits the reduction over channels into `parts`, and offers
// `read(address, part)` and `accumulate(sum, value, tap, part)`.
#pragma once

#include "tile/unroll.hpp"

namespace ckprof {

// The position in the patch that `tap` sends the patch's `source`-th element of dy to.
template <class Axis>
DEVICE constexpr int destination(int source, int tap) {
  return (source + Axis::nearest) * Axis::stride + tap * Axis::dilation - Axis::left_pad;
}

// Whether that position is in the patch and, unless `phase` is negative, in that phase.
template <class Axis>
DEVICE constexpr bool lands(int source, int tap, int phase) {
  const int position = destination<Axis>(source, tap);
  return position >= 0 && position < Axis::patch * Axis::stride &&
         (phase < 0 || position % Axis::stride == phase);
}

template <class Axis>
DEVICE constexpr bool is_read(int source, int phase) {
  bool read = false;
  UNROLL for (int tap = 0; tap < Axis::filter; ++tap) read |= lands<Axis>(source, tap, phase);
  return read;
}

// One row of dy, for all phases along the width.
template <class Config, int phase_y, int row, class Core, class Sums, class Part>
DEVICE void scatter_row(const Core& core, Sums& sums, int address, int tap_z, Part part) {
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  UNROLL for (int column = 0; column < Width::patch + Width::halo; ++column) {
    if (!is_read<Width>(column, -1)) continue;
    const auto value = core.read(address + column * Config::Source::pixel_bytes, part);
    UNROLL for (int tap_y = 0; tap_y < Height::filter; ++tap_y) {
      if (!lands<Height>(row, tap_y, phase_y)) continue;
      const int y = destination<Height>(row, tap_y) / Height::stride;
      UNROLL for (int tap_x = 0; tap_x < Width::filter; ++tap_x) {
        if (!lands<Width>(column, tap_x, -1)) continue;
        const int tap = (tap_z * Height::filter + tap_y) * Width::filter + tap_x;
        core.accumulate(sums[y][destination<Width>(column, tap_x)], value, tap, part);
      }
    }
  }
}

// Calls emit(z, y, x, sum) for each position of the patch whose dy starts at `address`. Phases
// along depth and height take turns, so that fewer sums are alive at once.
template <class Config, class Core, class Emit>
DEVICE void apply_stencil(const Core& core, int address, Emit emit) {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  using Source = typename Config::Source;
  static_assert(Depth::patch == 1);

  for_each_constant<Depth::stride * Height::stride>([&](auto phase) INLINE_LAMBDA {
    constexpr int phase_z = decltype(phase)::value / Height::stride;
    constexpr int phase_y = decltype(phase)::value % Height::stride;
    typename Core::Sum sums[Height::patch][Width::patch * Width::stride] = {};
    UNROLL for (int tap_z = 0; tap_z < Depth::filter; ++tap_z) {
      const int shift = phase_z + Depth::left_pad - tap_z * Depth::dilation;
      if (shift % Depth::stride) continue;
      const int plane = address + (shift / Depth::stride - Depth::nearest) * Source::plane_bytes;
      for_each_constant<Core::parts>([&](auto part) INLINE_LAMBDA {
        for_each_constant<Height::patch + Height::halo>([&](auto source_row) INLINE_LAMBDA {
          constexpr int row = decltype(source_row)::value;
          if constexpr (is_read<Height>(row, phase_y)) {
            scatter_row<Config, phase_y, row>(core, sums, plane + row * Source::row_bytes, tap_z,
                                              part);
            // Left alone, clang reads the whole patch first, and spills it.
            schedule_barrier();
          }
        });
      });
    }
    UNROLL for (int y = 0; y < Height::patch; ++y) {
      UNROLL for (int x = 0; x < Width::patch * Width::stride; ++x) {
        emit(phase_z, y * Height::stride + phase_y, x, sums[y][x]);
      }
    }
  });
}

}  // namespace ckprof
