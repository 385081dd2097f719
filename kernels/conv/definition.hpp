// Computes single results from the definition of convolution, with the padding left out of the
// sums. This is the slow path of tile/nan_repair.hpp for kernels that are compiled for one layer.
//
// It reads the config's `definition` (see registry/ops/conv/definition.py), `images`,
// `source_tensor` and `result_tensor`. Channel numbers count across all groups.
#pragma once

#include "conv/point.hpp"
#include "tile/fusion.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

template <class Config>
class Definition {
  using T = typename Config::Element;
  using Layer = typename Config::Definition;
  using Depth = typename Layer::Depth;
  using Height = typename Layer::Height;
  using Width = typename Layer::Width;
  static constexpr int taps = Depth::filter * Height::filter * Width::filter;
  static constexpr int group_sources = Layer::transposed ? Layer::k : Layer::c;
  static constexpr int group_results = Layer::transposed ? Layer::c : Layer::k;

 public:
  DEVICE explicit Definition(const Config& config) : config_(config) {}

  // A weight's index within the filter of its output channel.
  static DEVICE int position_of(int tap, int c) {
    return Layer::taps_last ? c * taps + tap : tap * Layer::c + c;
  }

  // Forward and backward data: computes and stores the result again, if it exists and is NaN.
  DEVICE void repair(const Point& point, int channel) const {
    const PredicatedOffset<int> place = result(point, channel);
    if (!is_nan(load_float(config_.result_tensor, place.offset, place.valid))) return;
    const Vector<float, 1> sum{{sum_of_window(point, channel)}};
    Addends<T, 1> bias{};
    if constexpr (Config::Fusion::tensors > 0)
      bias.d0 = load_global<1>(config_.bias, channel, true);
    store_global(config_.result_tensor, place.offset, fuse<T>(config_.fusion, sum, bias), true);
  }

  // Backward weight: returns what `count` neighbouring pixels of dy add to one weight. `channel` is
  // the weight's output channel, and `position` is its index within that channel's filter.
  DEVICE float gradient_of_run(Point point, int count, int channel, int position) const {
    const int fast = divmod(position, Layer::taps_last ? taps : Layer::c);
    const int tap = Layer::taps_last ? fast : position;
    const int source_channel = channel / Layer::k * Layer::c + (Layer::taps_last ? position : fast);
    float sum = 0;
    _Pragma("unroll 2") for (; count > 0; --count, ++point.x) {
      sum += product_if_valid(config_.source_tensor, source(point, tap, source_channel),
                              config_.result_tensor, result(point, channel));
    }
    return sum;
  }

 private:
  // The taps are the inner loop, so that a pixel whose channels are all NaN is found early.
  DEVICE float sum_of_window(const Point& point, int channel) const {
    int group = channel;
    const int own = divmod(group, group_results);
    float sum = 0;
    NO_UNROLL for (int other = 0; other < group_sources && !is_nan(sum); ++other) {
      const int k = Layer::transposed ? other : own, c = Layer::transposed ? own : other;
      NO_UNROLL for (int tap = 0; tap < taps && !is_nan(sum); ++tap) {
        const int row = group * Layer::k + k;
        const PredicatedOffset<int> weight{row * taps * Layer::c + position_of(tap, c), true};
        sum +=
            product_if_valid(config_.source_tensor,
                             source(point, tap, group * group_sources + other), config_.w, weight);
      }
    }
    return sum;
  }

  DEVICE PredicatedOffset<int> result(const Point& at, int channel) const {
    constexpr int channels = Layer::groups * group_results;
    const bool valid = (at.image < config_.images) & (at.z < Depth::results) &
                       (at.y < Height::results) & (at.x < Width::results) & (channel < channels);
    return {
        offset_of<Layer::planar_results, channels, Depth::results, Height::results, Width::results>(
            at, channel),
        valid};
  }

  // The source element that the result at `at` reads through `tap`.
  DEVICE PredicatedOffset<int> source(const Point& at, int tap, int channel) const {
    const PredicatedOffset<int> x = linked<Width>(at.x, divmod(tap, Width::filter));
    const PredicatedOffset<int> y = linked<Height>(at.y, divmod(tap, Height::filter));
    const PredicatedOffset<int> z = linked<Depth>(at.z, tap);
    constexpr int channels = Layer::groups * group_sources;
    return {
        offset_of<Layer::channels_first, channels, Depth::sources, Height::sources, Width::sources>(
            {at.image, z.offset, y.offset, x.offset}, channel),
        static_cast<bool>(z.valid & y.valid & x.valid)};
  }

  template <bool channels_first, int channels, int depth, int height, int width>
  static DEVICE int offset_of(const Point& at, int channel) {
    const uint32 outer = channels_first ? uint32(at.image) * channels + channel : at.image;
    const uint32 pixel = flatten<uint32>(outer, at.z, depth, at.y, height, at.x, width);
    return channels_first ? pixel : pixel * channels + channel;
  }

  template <class Axis>
  static DEVICE PredicatedOffset<int> linked(int result, int tap) {
    const int shift = tap * Axis::dilation - Axis::left_pad;
    const int source =
        Layer::transposed ? (result - shift) / Axis::stride : result * Axis::stride + shift;
    const bool on_stride = !Layer::transposed || source * Axis::stride + shift == result;
    return {source, on_stride && inside(source, Axis::sources)};
  }

  const Config& config_;
};

}  // namespace ckprof
