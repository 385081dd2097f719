// Backward weight on the Hopper main loop. M runs over a group's channels of dy, N over the taps
// and the group's channels of x, and K over the output positions of all images.
//
// In tf32, wgmma cannot read a B whose k is not contiguous. There x is A, B is a copy of dy with
// channels first, and the results are stored transposed.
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
  static constexpr bool transposes = Config::BTile::k_contiguous;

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
    if constexpr (transposes) {
      load_source(box, first_row_ + row, k);
    } else {
      box.tile(config_.gradient, first_row_ + row, position_ + k, group_);
    }
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    if constexpr (transposes) {
      box.tile(config_.gradient, position_ + k, first_column_ + column, group_);
    } else {
      load_source(box, first_column_ + column, k);
    }
  }

  DEVICE void store(int address, int row, int column) const {
    int tap = transposes ? first_row_ + row : first_column_ + column;
    const int channel = divmod(tap, Config::padded_channels);
    const int filter = transposes ? first_column_ + column : first_row_ + row;
    tma_store_box(config_.result, address, channel, filter, tap, group_, slice_);
  }

 private:
  // Each tap's channels are padded to whole TMA boxes. The padding, and taps past the last one,
  // load values that reach only results that are never stored.
  template <class Box>
  DEVICE void load_source(const Box& box, int tap, int k) const {
    const int channel = group_ * Config::channels + divmod(tap, Config::padded_channels);
    const int right = divmod(tap, Width::filter) * Width::dilation;
    const int down = divmod(tap, Height::filter) * Height::dilation;
    const int back = divmod(tap, Depth::filter) * Depth::dilation;
    load_windows(config_, box, position_of_row<Config>(position_ + k), channel, back, down, right);
  }

  const Config& config_;
  int first_row_, first_column_, group_, slice_, position_;
};

template <class Config>
DEVICE void hopper_conv_weight(const Config& config) {
  using WorkTile = ConvWeightWorkTile<Config>;
  static_assert(StoresTransposed<WorkTile> == Config::BTile::k_contiguous);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
