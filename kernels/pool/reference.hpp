// Pooling in fp64, with a thread for each element, to check the tuned kernel on large problems.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config>
DEVICE void reference_window(const Config& config, int64 element) {
  const int64 corner = element / config.y_image * config.x_image + element % config.inner;
  double result = 0;
  int64 winner = -1;
  int count = 0;
  for (int tap = 0; tap < config.taps; ++tap) {
    int64 offset = corner;
    bool in_image = true, in_pads = true;
    int rest = tap;
    UNROLL for (int i = Config::ndim - 1; i >= 0; --i) {
      const auto& axis = config.axes[i];
      const int output = element / axis.y_stride % axis.output;
      const int input = output * axis.stride + rest % axis.filter * axis.dilation - axis.left_pad;
      rest /= axis.filter;
      in_image &= input >= 0 && input < axis.input;
      in_pads &= input < axis.input + axis.right_pad;
      offset += input * axis.x_stride;
    }
    count += Config::count_pads ? in_pads : in_image;
    if (!in_image) continue;
    const double value = to_float(load_global<1>(config.x, offset, true).get(0));
    if constexpr (Config::is_max) {
      const bool is_nan = value != value, was_nan = result != result;
      if (winner < 0 || (is_nan != was_nan ? is_nan == Config::propagate_nan : value > result)) {
        result = value;
        winner = offset;
      }
    } else {
      result += value;
    }
  }
  using Result = typename decltype(config.y)::Element;
  if constexpr (!Config::is_max) result /= count;
  store_global(config.y, element, Vector<Result, 1>{{static_cast<Result>(result)}}, true);
  if constexpr (present<decltype(config.indices)>) {
    store_global(config.indices, element, Vector<int32, 1>{{static_cast<int32>(winner)}}, true);
  }
}

template <class Config>
DEVICE void reference_pool(const Config& config) {
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 element = first; element < config.y.size; element += step) {
    reference_window(config, element);
  }
}

}  // namespace ckprof
