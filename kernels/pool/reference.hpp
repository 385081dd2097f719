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

// What the window in which `element` of x is tap number `tap` adds to its gradient.
template <class Config>
DEVICE double reference_share(const Config& config, int64 element, int tap) {
  int64 offset = element / config.x_image * config.y_image + element % config.inner;
  double count = 1;
  UNROLL for (int i = Config::ndim - 1; i >= 0; --i) {
    const auto& axis = config.axes[i];
    const int start = element / axis.x_stride % axis.input - tap % axis.filter * axis.dilation;
    tap /= axis.filter;
    const int output = (start + axis.left_pad) / axis.stride;
    if (output < 0 || output >= axis.output || output * axis.stride - axis.left_pad != start) {
      return 0;
    }
    offset += output * axis.y_stride;
    int counted = 0;
    for (int other = 0; other < axis.filter; ++other) {
      const int input = start + other * axis.dilation;
      counted += Config::count_pads ? input < axis.input + axis.right_pad
                                    : input >= 0 && input < axis.input;
    }
    count *= counted;
  }
  const double dy = to_float(load_global<1>(config.dy, offset, true).get(0));
  if constexpr (present<decltype(config.indices)>) {
    return load_global<1>(config.indices, offset, true).get(0) == element ? dy : 0;
  }
  return dy / count;
}

template <class Config>
DEVICE void reference_pool_gradient(const Config& config) {
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 element = first; element < config.dx.size; element += step) {
    double sum = 0;
    for (int tap = 0; tap < config.taps; ++tap) sum += reference_share(config, element, tap);
    store_global(config.dx, element, Vector<float, 1>{{static_cast<float>(sum)}}, true);
  }
}

}  // namespace ckprof
