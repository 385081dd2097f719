// A 1x1 convolution on channels-first tensors, on the Hopper main loop. A tile never spans two
// images, since TMA's boxes cannot.
#pragma once

#include "conv/channel_bias.hpp"
#include "hopper/schedule.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// Forward convolution and backward data. K runs over the source's channels. M runs over the
// result's channels and N over the pixels, except in tf32. There wgmma cannot read a B whose k is
// not contiguous, so the pixels are A, and the results are stored transposed.
template <class Config>
class PointwiseWorkTile : public WorkTileWithoutHalo {
 public:
  static constexpr bool transposes = Config::pixels_are_rows;

  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(config.weights);
    prefetch_tensor_map(config.source);
  }

  // Work tiles that read the same pixels are neighbours, so that the cache serves all but one.
  DEVICE PointwiseWorkTile(const Config& config, int index, int, int)
      : steps(ceil_div(config.sources, Config::block_k)), config_(config) {
    first_channel_ = divmod(index, config.channel_tiles) * Weights::extent;
    first_pixel_ = divmod(index, config.pixel_tiles) * Pixels::extent;
    group_ = divmod(index, config.groups);
    image_ = index;
  }

  DEVICE void advance() { k_ += Config::block_k; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    transposes ? load_pixels(box, row, k) : load_weights(box, row, k);
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    transposes ? load_weights(box, column, k) : load_pixels(box, column, k);
  }

  // The epilogue is applied in registers, so that TMA can store the results.
  DEVICE const Accumulator<Config>& finish(Accumulator<Config>& accumulator) const
    requires(!is_plain<typename Config::Fusion>)
  {
    using Sums = Accumulator<Config>;
    using Layout = typename Sums::Layout;
    UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
      UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
        auto& sums = accumulator.sums[down][across];
        UNROLL for (int i = 0; i < sums.size; ++i) {
          const int row = accumulator.first_row(down) +
                          Layout::sum_row(lane_index(), i / Layout::columns_per_lane);
          const int column = accumulator.first_column() + across * Layout::columns +
                             Layout::sum_column(lane_index(), i % Layout::columns_per_lane);
          const int channel = first_channel_ + (transposes ? column : row);
          insert(sums, i,
                 fuse_channel<float>(config_, slice<1>(sums, i), group_ * config_.results + channel,
                                     channel < config_.results));
        }
      }
    }
    return accumulator;
  }

  DEVICE void store(int address, int row, int column) const {
    tma_store_box(config_.result, address, first_pixel_ + (transposes ? row : column),
                  first_channel_ + (transposes ? column : row), group_, image_, 0);
  }

 private:
  using Weights = Conditional<transposes, typename Config::BTile, typename Config::ATile>;
  using Pixels = Conditional<transposes, typename Config::ATile, typename Config::BTile>;

  template <class Box>
  DEVICE void load_weights(const Box& box, int channel, int k) const {
    const int result = first_channel_ + channel, source = k_ + k;
    box.tile(config_.weights, Weights::k_contiguous ? source : result,
             Weights::k_contiguous ? result : source, 0, group_);
  }

  template <class Box>
  DEVICE void load_pixels(const Box& box, int pixel, int k) const {
    box.tile(config_.source, first_pixel_ + pixel, k_ + k, group_, image_);
  }

  const Config& config_;
  int first_channel_, first_pixel_, group_, image_, k_ = 0;
};

// Backward weight. M and N run over the channels of dy and of x, and K over the pixels of one image
// after another.
template <class Config>
class PointwiseGradientWorkTile : public WorkTileWithoutHalo {
 public:
  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(config.dy);
    prefetch_tensor_map(config.x);
  }

  // The split-K slice varies slowest, so blocks that read the same pixels run at the same time.
  DEVICE PointwiseGradientWorkTile(const Config& config, int index, int, int) : config_(config) {
    first_column_ = divmod(index, config.column_tiles) * Config::BTile::extent;
    first_row_ = divmod(index, config.row_tiles) * Config::ATile::extent;
    group_ = divmod(index, config.groups);
    slice_ = index;
    const StepRange range = slice_of(config.steps, slice_, config.slices);
    steps = range.count;
    image_ = range.first;
    step_in_image_ = divmod(image_, config.image_steps);
  }

  DEVICE void advance() {
    if (++step_in_image_ < config_.image_steps.value) return;
    step_in_image_ = 0;
    ++image_;
  }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    box.tile(config_.dy, step_in_image_ * Config::block_k + k, first_row_ + row, group_, image_);
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    box.tile(config_.x, step_in_image_ * Config::block_k + k, first_column_ + column, group_,
             image_);
  }

  DEVICE void store(int address, int row, int column) const {
    tma_store_box(config_.dw, address, first_column_ + column, first_row_ + row, 0, group_, slice_);
  }

 private:
  const Config& config_;
  int first_row_, first_column_, group_, slice_, image_, step_in_image_;
};

template <class Config>
DEVICE void hopper_pointwise(const Config& config) {
  using WorkTile = PointwiseWorkTile<Config>;
  static_assert(FinishesSums<WorkTile, Config> == !is_plain<typename Config::Fusion>);
  static_assert(StoresTransposed<WorkTile> == Config::pixels_are_rows);
  run_schedule<WorkTile>(config);
}

template <class Config>
DEVICE void hopper_pointwise_gradient(const Config& config) {
  run_schedule<PointwiseGradientWorkTile<Config>>(config);
}

}  // namespace ckprof
