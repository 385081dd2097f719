// Backward weight on the Hopper main loop. M runs over a group's channels of dy, N over the taps
// and the group's channels of x, and K over the output positions of all images.
#pragma once

#include "hopper/window.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <class Config>
class ConvWeightWorkTile : public WorkTileWithoutHalo {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

 public:
  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(config.gradient);
    prefetch_tensor_map(config.source);
  }

  // The split-K slice varies slowest, so blocks that read the same pixels run at the same time.
  DEVICE ConvWeightWorkTile(const Config& config, int index, int row_rank, int column_rank)
      : config_(config) {
    first_column_ = (divmod(index, Config::column_tiles) * Config::cluster_n + column_rank) *
                    Config::BTile::extent;
    first_row_ =
        (divmod(index, Config::row_tiles) * Config::cluster_m + row_rank) * Config::ATile::extent;
    group_ = divmod(index, Config::groups);
    slice_ = index;
    const StepRange range = slice_of(config.steps, slice_, config.slices);
    steps = range.count;
    position_ = range.first * Config::block_k;
  }

  DEVICE void advance() { position_ += Config::block_k; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    box.tile(config_.gradient, first_row_ + row, position_ + k, group_);
  }

  // Each tap's channels are padded to whole TMA boxes. The padding, and taps past the last one,
  // load values that reach only results that are never stored.
  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    int tap = first_column_ + column;
    const int channel = group_ * Config::channels + divmod(tap, Config::padded_channels);
    const int right = divmod(tap, Width::filter) * Width::dilation;
    const int down = divmod(tap, Height::filter) * Height::dilation;
    const int back = divmod(tap, Depth::filter) * Depth::dilation;
    load_windows(config_, box, position_of_row<Config>(position_ + k), channel, back, down, right);
  }

  DEVICE void store(int address, int row, int column) const {
    int tap = first_column_ + column;
    const int channel = divmod(tap, Config::padded_channels);
    tma_store_box(config_.result, address, channel, first_row_ + row, tap, group_, slice_);
  }

 private:
  const Config& config_;
  int first_row_, first_column_, group_, slice_, position_;
};

template <class Config>
DEVICE void hopper_conv_weight(const Config& config) {
  run_schedule<ConvWeightWorkTile<Config>>(config);
}

}  // namespace ckprof
