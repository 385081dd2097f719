// Convolution computed directly from its definition, to check the tuned kernels on large problems.
// It uses nothing from the tile library, so it cannot share their faults.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {
namespace plain {

// `outer` is the image of an activation, and the output channel of a weight.
struct Index {
  int64 group, outer, channel, z, y, x;
};

template <class Tensor>
DEVICE int64 offset_of(const Tensor& tensor, const Index& at) {
  return at.group * tensor.group + at.outer * tensor.outer + at.channel * tensor.channel +
         at.z * tensor.depth + at.y * tensor.height + at.x * tensor.width;
}

template <class Tensor>
DEVICE double read(const Tensor& tensor, int64 offset) {
  return to_float(load_global<1>(tensor.data, offset, true).get(0));
}

template <class T>
DEVICE void write_sum(const Global<T>& tensor, int64 offset, double sum) {
  store_global(tensor, offset, Vector<T, 1>{{static_cast<T>(sum)}}, true);
}

template <class Tensor>
DEVICE void write(const Tensor& tensor, const Index& at, double sum) {
  write_sum(tensor.data, offset_of(tensor, at), sum);
}

// The sum of `count` products, from these offsets on and with these strides.
template <class A, class B>
DEVICE double dot(const A& a, int64 a_first, int64 a_stride, const B& b, int64 b_first,
                  int64 b_stride, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) {
    sum += read(a, a_first + i * a_stride) * read(b, b_first + i * b_stride);
  }
  return sum;
}

DEVICE int split_off(int64& rest, int extent) {
  const int index = rest % extent;
  rest /= extent;
  return index;
}

// Neighbouring threads take neighbouring channels.
DEVICE Index index_of(int64 rest, int groups, int channels, int depth, int height, int width) {
  const int channel = split_off(rest, channels), group = split_off(rest, groups);
  const int x = split_off(rest, width), y = split_off(rest, height), z = split_off(rest, depth);
  return {group, rest, channel, z, y, x};
}

template <class Config>
DEVICE Index weight_of(const Config& config, int64 element) {
  return index_of(element, config.groups, config.c, config.depth.filter, config.height.filter,
                  config.width.filter);
}

template <class Config, class Visit>
DEVICE void for_each_sum(int64 count, Visit visit) {
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 sum = first; sum < count; sum += step) visit(sum);
}

// The input that `output` reads through `tap`, or -1 in the padding.
template <class Axis>
DEVICE int input_read(const Axis& axis, int output, int tap) {
  const int position = output * axis.stride + tap * axis.dilation - axis.left_pad;
  return position >= 0 && position < axis.input ? position : -1;
}

// The output that reads `position` through `tap`, or -1 if there is none.
template <class Axis>
DEVICE int output_reading(const Axis& axis, int position, int tap) {
  const int scaled = position + axis.left_pad - tap * axis.dilation;
  if (scaled < 0 || scaled % axis.stride != 0) return -1;
  return scaled / axis.stride < axis.output ? scaled / axis.stride : -1;
}

// Sums term(pixel, tap) over the taps through which `link` connects `at` to a pixel. Both indices
// point at channel 0 of the group of `at`.
template <class Config, class Link, class Term>
DEVICE double sum_over_taps(const Config& config, const Index& at, Link link, Term term) {
  double sum = 0;
  for (int tap_z = 0; tap_z < config.depth.filter; ++tap_z) {
    const int z = link(config.depth, at.z, tap_z);
    for (int tap_y = 0; z >= 0 && tap_y < config.height.filter; ++tap_y) {
      const int y = link(config.height, at.y, tap_y);
      for (int tap_x = 0; y >= 0 && tap_x < config.width.filter; ++tap_x) {
        const int x = link(config.width, at.x, tap_x);
        if (x < 0) continue;
        sum +=
            term(Index{at.group, at.outer, 0, z, y, x}, Index{at.group, 0, 0, tap_z, tap_y, tap_x});
      }
    }
  }
  return sum;
}

}  // namespace plain

template <class Config>
DEVICE void reference_forward(const Config& config) {
  using namespace plain;
  const auto& x = config.x;
  const auto& w = config.w;
  for_each_sum<Config>(config.y.data.size, [&](int64 element) {
    const Index at = index_of(element, config.groups, config.k, config.depth.output,
                              config.height.output, config.width.output);
    const auto link = [](const auto& axis, int output, int tap) {
      return input_read(axis, output, tap);
    };
    const double sum = sum_over_taps(config, at, link, [&](const Index& pixel, const Index& tap) {
      const int64 weight = offset_of(w, tap) + at.channel * w.outer;
      return dot(x, offset_of(x, pixel), x.channel, w, weight, w.channel, config.c);
    });
    const double bias =
        config.bias.data.size ? read(config.bias, at.group * config.k + at.channel) : 0;
    // With the arguments in this order, a NaN passes through both comparisons.
    write(config.y, at, smaller<double>(config.ceiling, larger<double>(sum + bias, config.floor)));
  });
}

template <class Config>
DEVICE void reference_backward_data(const Config& config) {
  using namespace plain;
  const auto& dy = config.y;
  const auto& w = config.w;
  for_each_sum<Config>(config.x.data.size, [&](int64 element) {
    const Index at = index_of(element, config.groups, config.c, config.depth.input,
                              config.height.input, config.width.input);
    const auto link = [](const auto& axis, int input, int tap) {
      return output_reading(axis, input, tap);
    };
    const double sum = sum_over_taps(config, at, link, [&](const Index& pixel, const Index& tap) {
      const int64 weight = offset_of(w, tap) + at.channel * w.channel;
      return dot(dy, offset_of(dy, pixel), dy.channel, w, weight, w.outer, config.k);
    });
    write(config.x, at, sum);
  });
}

// Each thread sums one weight over one chunk of dy's pixels. It stores the fp64 sum as two floats,
// a high part and a low part.
template <class Config>
DEVICE void reference_weight_chunks(const Config& config) {
  using namespace plain;
  const int64 weights = config.w.data.size;
  const int64 length = ceil_div<int64>(config.pixels, config.chunks);
  for_each_sum<Config>(weights * config.chunks, [&](int64 task) {
    const Index tap = weight_of(config, task % weights);
    int64 pixel = task / weights * length;
    const int64 end = smaller(pixel + length, config.pixels);
    double sum = 0;
    while (pixel < end) {
      Index output =
          index_of(pixel, 1, 1, config.depth.output, config.height.output, config.width.output);
      output.group = tap.group;
      output.channel = tap.outer;
      const int run = smaller(config.width.output - output.x, end - pixel);
      pixel += run;
      const int z = input_read(config.depth, output.z, tap.z);
      const int y = input_read(config.height, output.y, tap.y);
      if (z < 0 || y < 0) continue;
      const int64 x_row = offset_of(config.x, {tap.group, output.outer, tap.channel, z, y, 0});
      const int64 dy_first = offset_of(config.y, output);
      for (int i = 0; i < run; ++i) {
        const int x = input_read(config.width, output.x + i, tap.x);
        if (x < 0) continue;
        sum += read(config.x, x_row + x * config.x.width) *
               read(config.y, dy_first + i * config.y.width);
      }
    }
    const float high = sum, low = sum - high;
    store_global(config.partials, 2 * task, Vector<float, 2>{{high, low}}, true);
  });
}

template <class Config>
DEVICE void reference_backward_weight(const Config& config) {
  using namespace plain;
  const int64 weights = config.w.data.size;
  for_each_sum<Config>(weights, [&](int64 element) {
    double sum = 0;
    for (int chunk = 0; chunk < config.chunks; ++chunk) {
      const auto parts = load_global<2>(config.partials, 2 * (chunk * weights + element), true);
      sum += double{parts.get(0)} + parts.get(1);
    }
    write(config.w, weight_of(config, element), sum);
  });
}

}  // namespace ckprof
