// A 1x1 convolution on channels-first tensors, which is a matrix product for each group. The pixels
// of all images form one axis, so that small images fill the tiles too.
//
// In forward convolution and backward data, M runs over the result's channels, N over the pixels,
// and K over the source's channels. In backward weight, M and N run over the channels of dy and of
// x, and K over the pixels.
#pragma once

#include "conv/channel_bias.hpp"
#include "tile/gemm_block.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"
#include "tile/strided_view.hpp"

namespace ckprof {

// Some channels of an activation, as a matrix of channels by pixels.
template <class Config>
struct Planes {
  const Config& config;
  int first;         // The offset of the first channel in the first image.
  int image_stride;  // The elements of all groups in one image.

  DEVICE Planes(const Config& config, int group, int group_channels, int channel)
      : config(config),
        first((group * group_channels + channel) * config.pixels.value),
        image_stride(config.groups.value * group_channels * config.pixels.value) {}

  DEVICE int channel_offset(int channel) const { return first + channel * config.pixels.value; }

  DEVICE int pixel_offset(int image) const {
    const int pixel = divmod(image, config.pixels);
    return image * image_stride + pixel;
  }
};

// An operand whose k runs over the channels. `first_pixel` is the tile's first column.
template <class Config, class T>
struct ByChannels {
  static constexpr bool k_contiguous = false;

  const Global<T>& tensor;
  Planes<Config> planes;
  int first_pixel;

  struct Cursor {
    int offset, k;
  };

  // Past the last pixel, the cursor gets a k so large that it is invalid in every step.
  DEVICE Cursor cursor(int column, int k) const {
    const bool exists = first_pixel + column < planes.config.all_pixels;
    return {planes.channel_offset(k) + planes.pixel_offset(exists ? first_pixel + column : 0),
            exists ? k : 0x7fffffff};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<int> at(const Cursor& cursor, const KIterator& iterator) const {
    return {cursor.offset + iterator.k * planes.config.pixels.value,
            cursor.k < iterator.length - iterator.k};
  }
};

// An operand whose k runs over the pixels. `channels` of its lines exist.
template <class Config, class T>
struct ByPixels {
  static constexpr bool k_contiguous = true;

  const Global<T>& tensor;
  Planes<Config> planes;
  int channels;

  struct Cursor {
    int offset, k;
  };

  // Channels past the end repeat the last one. Their results are never stored.
  DEVICE Cursor cursor(int channel, int k) const {
    return {planes.channel_offset(smaller(channel, channels - 1)), k};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<int> at(const Cursor& cursor, const KIterator& iterator) const {
    const int pixel = iterator.k + cursor.k;
    return {cursor.offset + planes.pixel_offset(pixel), pixel < iterator.length};
  }
};

// Blocks that read the same pixels are neighbours, so that the cache serves all but the first.
template <class Config>
DEVICE void pointwise(const Config& config) {
  using T = typename Config::Element;
  constexpr bool along_k = Config::ATile::source_k_contiguous;
  int tile = ordered_block_index();
  const int first_row = divmod(tile, config.row_tiles) * Config::ATile::extent;
  const int group = divmod(tile, config.groups);
  const int first_pixel = tile * Config::BTile::extent, rows = config.results - first_row;

  const int first_weight =
      group * config.results * config.sources + first_row * (along_k ? config.sources : 1);
  const OperandView<T, int, along_k> weights{rest_of(config.w, first_weight),
                                             along_k ? config.sources : config.results, rows};
  const ByChannels<Config, T> source{
      config.source, {config, group, config.sources, 0}, first_pixel};
  const Planes<Config> result(config, group, config.results, first_row);
  const auto write = [&](int row, int column, const auto& values) INLINE_LAMBDA {
    const int pixel = first_pixel + column;
    const bool exists = (row < rows) & (pixel < config.all_pixels);
    const int channel = group * config.results + first_row + row;
    store_global(config.result, result.channel_offset(row) + result.pixel_offset(pixel),
                 fuse_channel<typename Config::CTile::Element>(config, values, channel, exists),
                 exists);
  };
  gemm_block<Config>(weights, source, LinearKIterator<Config::block_k>{0, config.sources},
                     ceil_div(config.sources, Config::block_k), write);
}

// The split-K slice varies slowest, so blocks that read the same pixels run at the same time.
template <class Config>
DEVICE void pointwise_gradient(const Config& config) {
  using T = typename Config::Element;
  int slice = ordered_block_index();
  const int first_column = divmod(slice, config.column_tiles) * Config::BTile::extent;
  const int first_row = divmod(slice, config.row_tiles) * Config::ATile::extent;
  const int group = divmod(slice, config.groups);
  const int rows = config.k - first_row, columns = config.c - first_column;

  const ByPixels<Config, T> dy{config.dy, {config, group, config.k, first_row}, rows};
  const ByPixels<Config, T> x{config.x, {config, group, config.c, first_column}, columns};
  const int64 line = (int64{slice} * config.groups.value + group) * config.k + first_row;
  const auto dw =
      result_view(rest_of(config.dw, line * config.c + first_column), config.c, rows, columns);
  const StepRange range =
      slice_of(ceil_div(config.all_pixels, Config::block_k), slice, config.slices);
  const LinearKIterator<Config::block_k> iterator{range.first * Config::block_k, config.all_pixels};
  gemm_block<Config>(dy, x, iterator, range.count, Store<decltype(dw)>{dw});
}

}  // namespace ckprof
