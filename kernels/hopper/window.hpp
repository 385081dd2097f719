// Loads a convolution's source tensor as the rows of a matrix, with TMA's im2col mode.
#pragma once

#include "conv/point.hpp"
#include "hopper/schedule.hpp"

namespace ckprof {

// Rows run over `extent` positions per axis, and then over the images.
template <class Config>
DEVICE Point position_of_row(int row) {
  const int x = divmod(row, Config::Width::extent);
  const int y = divmod(row, Config::Height::extent);
  const int z = divmod(row, Config::Depth::extent);
  return {row, z, y, x};
}

// Loads the rows from `first` on. Each is the pixel at a distance of (back, down, right) from the
// corner of its window. `axes` says where the windows of `map` lie.
template <class Axes, class Box>
DEVICE void load_windows(const TensorMap& map, const Axes& axes, const Box& box, const Point& first,
                         int channel, int back, int down, int right) {
  const auto corner = [](const auto& axis, int position)
                          INLINE_LAMBDA { return axis.lower + position * axis.step; };
  const int y = corner(axes.height, first.y), x = corner(axes.width, first.x);
  if constexpr (Axes::volumetric) {
    box.im2col(map, channel, x, y, corner(axes.depth, first.z), first.image, right, down, back);
  } else {
    box.im2col(map, channel, x, y, first.image, right, down);
  }
}

}  // namespace ckprof
