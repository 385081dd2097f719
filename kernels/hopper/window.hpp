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
// corner of its window.
template <class Config, class Box>
DEVICE void load_windows(const Config& config, const Box& box, const Point& first, int channel,
                         int back, int down, int right) {
  const auto corner = [](const auto& axis, int position)
                          INLINE_LAMBDA { return axis.lower + position * axis.step; };
  const int y = corner(config.height, first.y), x = corner(config.width, first.x);
  if constexpr (Config::volumetric) {
    box.im2col(config.source, channel, x, y, corner(config.depth, first.z), first.image, right,
               down, back);
  } else {
    box.im2col(config.source, channel, x, y, first.image, right, down);
  }
}

}  // namespace ckprof
