// A mixture of experts on the Hopper schedule. TMA cannot gather, so the sorting launch copies the
// rows of A in sorted order. A tile that runs past its expert's rows multiplies the next expert's
// rows by the wrong weights, and does not store those results.
#pragma once

#include "hopper/schedule.hpp"
#include "moe/tiled.hpp"

namespace ckprof {

template <class Config>
class MoeWorkTile : public WorkTileWithoutHalo {
 public:
  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(config.sorted_a);
    prefetch_tensor_map(config.b);
  }

  static DEVICE int count(const Config& config) {
    return start_of(config, config.experts + 1).tile * config.column_tiles * config.slices;
  }

  // Work tiles go expert by expert, and within an expert in raster order. Blocks that run at the
  // same time then share their rows and their weights in the cache, so both are read only once.
  DEVICE MoeWorkTile(const Config& config, int index, int, int column_rank) : config_(config) {
    const int per_row_tile = config.column_tiles * config.slices;
    const int bucket = load_record<RowTile>(config.row_tiles, index / per_row_tile).bucket;
    const Start start = start_of(config, bucket), end = start_of(config, bucket + 1);
    const TilePosition position = rasterise<Config::ATile::extent>(
        index - start.tile * per_row_tile, end.tile - start.tile, config.column_tiles);
    slice_ = position.matrix;
    const int first_row = start.row + position.row * Config::ATile::extent;
    tile_ = {bucket, first_row, smaller(end.row - first_row, int{Config::ATile::extent})};
    first_column_ = (position.column * Config::cluster_n + column_rank) * Config::BTile::extent;
    // Routes without an expert take no step, and so give zeros.
    const int all = tile_.bucket < config.experts ? ceil_div(config.k, Config::block_k) : 0;
    const StepRange range = slice_of(all, slice_, config.slices);
    steps = range.count;
    k_ = range.first * Config::block_k;
  }

  DEVICE void advance() { k_ += Config::block_k; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    box.tile(config_.sorted_a, k_ + k, tile_.first_row + row, 0);
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    constexpr bool along_k = Config::BTile::k_contiguous;
    column += first_column_;
    box.tile(config_.b, along_k ? k_ + k : column, along_k ? column : k_ + k, tile_.bucket);
  }

  DEVICE void scale(Accumulator<Config>& sums) const {
    if constexpr (present<decltype(config_.sorted_weights)>) {
      scale_rows(sums, entries_of(config_.sorted_weights, tile_));
    }
  }

  template <class Use>
  DEVICE void with_writer(Use use) const {
    use(ScatteredStore<typename Config::CTile::Staged>{
        rest_of(config_.results, int64{slice_} * config_.n + first_column_),
        int64{config_.slices} * config_.n, config_.n - first_column_,
        entries_of(config_.sorted_routes, tile_)});
  }

 private:
  static DEVICE Start start_of(const Config& config, int bucket) {
    return load_record<Start>(config.starts, bucket);
  }

  const Config& config_;
  int slice_, first_column_, k_;
  RowTile tile_;
};

template <class Config>
DEVICE void hopper_moe(const Config& config) {
  using WorkTile = MoeWorkTile<Config>;
  static_assert(CountsOnDevice<WorkTile, Config> && ScalesAccumulator<WorkTile, Config>);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
