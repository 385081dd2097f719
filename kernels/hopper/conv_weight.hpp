// Backward weight on the Hopper main loop. M runs over a group's channels of dy, N over the taps
// and the group's channels of x, and K over the output positions of all images.
//
// In tf32, wgmma cannot read a B whose k is not contiguous. There x is A, B is a copy of dy with
// channels first, and the results are stored transposed.
//
// With `stacked_rows`, the filter's rows move from N to M. K then runs over the rows of x, and each
// row of the filter shifts dy instead of x. For a 3x3 filter, three boxes of each tensor thus give
// all nine taps.
#pragma once

#include "conv/definition.hpp"
#include "hopper/window.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <class Config>
class ConvWeightWorkTile : public WorkTileWithoutHalo {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  static constexpr bool stacked_rows = present<decltype(Config::stack)>;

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
    } else if constexpr (stacked_rows) {
      load_shifted_gradient(box, first_row_ + row, k);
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
    const Weight at = weight_of(row, column);
    tma_store_box(config_.result, address, at.channel, at.filter, at.tap, group_, slice_);
  }

  // Where a shift goes past an edge of dy, x is multiplied by zeros that the definition lacks.
  DEVICE void repair(int row, int column) const
    requires stacked_rows
  {
    using Layer = typename Config::Definition;
    constexpr int taps = Layer::Depth::filter * Layer::Height::filter * Layer::Width::filter;
    const Weight at = weight_of(row, column);
    const int filter = group_ * Layer::k + at.filter;
    const int position = Definition<Config>::position_of(at.tap, at.channel);
    const int64 offset =
        (int64{slice_} * Layer::groups * Layer::k + filter) * (taps * Layer::c) + position;
    const bool exists = (at.filter < Layer::k) & (at.tap < taps) & (at.channel < Layer::c);
    const auto& results = config_.stack.results;
    if (!is_nan(load_float(results, offset, exists))) return;

    const int shift = Layer::Height::left_pad -
                      (first_row_ + row) / Config::Stack::padded_filters * Layer::Height::dilation;
    const int end = position_ + steps * Config::block_k;
    Vector<float, 1> sum{};
    NO_UNROLL for (int first = position_; first < end && !is_nan(sum.get(0));) {
      Point point = position_of_row<Config>(first);
      const int count = smaller(Width::extent - point.x, end - first);
      point.y += shift;
      if (point.y >= 0)
        sum.words[0] += Definition<Config>(config_).gradient_of_run(point, count, filter, position);
      first += count;
    }
    store_global(results, offset, round_to<typename Config::CTile::Staged>(sum), true);
  }

 private:
  // An element of a group's dw. `filter` is its channel of dy, and `channel` is that of x.
  struct Weight {
    int filter, tap, channel;
  };

  // A result that does not exist gets a coordinate past the end of its axis.
  DEVICE Weight weight_of(int row, int column) const {
    int tap = transposes ? first_row_ + row : first_column_ + column;
    const int channel = divmod(tap, Config::padded_channels);
    int filter = transposes ? first_column_ + column : first_row_ + row;
    if constexpr (stacked_rows) {
      using Stack = typename Config::Stack;
      int down = filter;
      filter = divmod(down, Stack::padded_filters);
      if (down >= Stack::rows) filter = Stack::padded_filters;
      const int right = divmod(tap, Width::filter);
      tap = (tap * Stack::rows + down) * Width::filter + right;
    }
    return {filter, tap, channel};
  }

  template <class Box>
  DEVICE void load_shifted_gradient(const Box& box, int row, int k) const {
    using Stack = typename Config::Stack;
    const int channel = group_ * Config::Definition::k + divmod(row, Stack::padded_filters);
    const int down = (Stack::rows - 1 - divmod(row, Stack::rows)) * Stack::dilation;
    load_windows(config_.gradient, config_.stack, box, position_of_row<Config>(position_ + k),
                 channel, 0, down, 0);
  }

  // Each tap's channels are padded to whole TMA boxes. The padding, and taps past the last one,
  // load values that reach only results that are never stored.
  template <class Box>
  DEVICE void load_source(const Box& box, int tap, int k) const {
    const int channel = group_ * Config::channels + divmod(tap, Config::padded_channels);
    const int right = divmod(tap, Width::filter) * Width::dilation;
    const int down = divmod(tap, Height::filter) * Height::dilation;
    const int back = divmod(tap, Depth::filter) * Depth::dilation;
    load_windows(config_.source, config_, box, position_of_row<Config>(position_ + k), channel,
                 back, down, right);
  }

  const Config& config_;
  int first_row_, first_column_, group_, slice_, position_;
};

template <class Config>
DEVICE void hopper_conv_weight(const Config& config) {
  using WorkTile = ConvWeightWorkTile<Config>;
  static_assert(StoresTransposed<WorkTile> == Config::BTile::k_contiguous);
  static_assert(RepairsNans<WorkTile> == present<decltype(Config::stack)>);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
