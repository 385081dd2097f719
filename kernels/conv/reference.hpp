// Backward data straight from its definition, to judge the tuned kernels on large problems. It
// uses nothing of the tile library, so that it cannot share their faults.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// The output that reads `position` through `tap`, or -1 if there is none.
template <class Axis>
DEVICE int output_reading(const Axis& axis, int position, int tap) {
  const int scaled = position + axis.left_pad - tap * axis.dilation;
  if (scaled < 0 || scaled % axis.stride != 0) return -1;
  return scaled / axis.stride < axis.output ? scaled / axis.stride : -1;
}

template <class Config>
DEVICE void reference_backward_data(const Config& config) {
  const auto& depth = config.depth;
  const auto& height = config.height;
  const auto& width = config.width;
  const int64 taps = int64{depth.filter} * height.filter * width.filter;
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 element = first; element < config.dx.size; element += step) {
    int64 rest = element;
    const auto take = [&](int extent) {
      const int index = rest % extent;
      rest /= extent;
      return index;
    };
    const int channel = take(config.c), group = take(config.groups);
    const int x = take(width.input), y = take(height.input), z = take(depth.input);
    const int64 image = rest;

    double sum = 0;
    for (int tap_z = 0; tap_z < depth.filter; ++tap_z) {
      const int out_z = output_reading(depth, z, tap_z);
      for (int tap_y = 0; out_z >= 0 && tap_y < height.filter; ++tap_y) {
        const int out_y = output_reading(height, y, tap_y);
        for (int tap_x = 0; out_y >= 0 && tap_x < width.filter; ++tap_x) {
          const int out_x = output_reading(width, x, tap_x);
          const int64 pixel =
              ((image * depth.output + out_z) * height.output + out_y) * width.output + out_x;
          const int64 tap = (int64{tap_z} * height.filter + tap_y) * width.filter + tap_x;
          for (int k = 0; out_x >= 0 && k < config.k; ++k) {
            const int64 dy_offset = (pixel * config.groups + group) * config.k + k;
            const int64 w_offset =
                ((int64{group} * config.k + k) * taps + tap) * config.c + channel;
            const double gradient = to_float(load_global<1>(config.dy, dy_offset, true).get(0));
            sum += gradient * to_float(load_global<1>(config.w, w_offset, true).get(0));
          }
        }
      }
    }
    store_global(config.dx, element, Vector<float, 1>{{static_cast<float>(sum)}}, true);
  }
}

}  // namespace ckprof
