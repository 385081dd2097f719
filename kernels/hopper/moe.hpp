// A mixture of experts on the Hopper schedule. TMA cannot gather, so the sorting launch copies the
// rows of A in sorted order. A tile that runs past its expert's rows multiplies the next expert's
// rows by the wrong weights, and does not store those results. Nor does it store those of gate
// columns that run on into the up projection.
#pragma once

#include "hopper/schedule.hpp"
#include "moe/expert_tile.hpp"

namespace ckprof {

template <class Config>
class MoeWorkTile : public WorkTileWithoutHalo {
  using Tile = ExpertTile<Config>;
  using Columns = typename Tile::Columns;

 public:
  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(config.sorted_a);
    prefetch_tensor_map(config.b);
  }

  static DEVICE int count(const Config& config) {
    return start_of(config, config.experts + 1).tile * config.column_tiles * config.slices;
  }

  DEVICE MoeWorkTile(const Config& config, int index, int, int column_rank)
      : tile_(tile_at(config, index, column_rank)) {
    const StepRange range = tile_.steps();
    steps = range.count;
    k_ = range.first * Config::block_k;
  }

  DEVICE int rows() const { return tile_.rows.rows; }
  DEVICE void advance() { k_ += Config::block_k; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    box.tile(tile_.config.sorted_a, k_ + k, tile_.rows.first_row + row, 0);
  }

  // Along k, a gated tile needs one box for each run of columns. Across k, a box is one panel,
  // which lies within a run.
  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    if constexpr (Config::BTile::k_contiguous) {
      constexpr int lines = Config::halves > 1 ? Columns::run : Config::BTile::extent;
      constexpr int line_bytes = OperandTile<Config, typename Config::BTile>::line_bytes;
      UNROLL for (int line = 0; line < Config::BTile::extent; line += lines) {
        const Box part{box.address + line * line_bytes, box.barrier};
        part.tile(tile_.config.b, k_ + k, tile_.column_in_b(column + line), tile_.rows.bucket);
      }
    } else {
      box.tile(tile_.config.b, tile_.column_in_b(column), k_ + k, tile_.rows.bucket);
    }
  }

  DEVICE float row_scale(int row, int step) const {
    return ScaleView<Config, Side::a, Tile>{tile_}.at(row, k_ + step * Config::block_k);
  }
  DEVICE float column_scale(int column, int step) const {
    return ScaleView<Config, Side::b, Tile>{tile_}.at(column, k_ + step * Config::block_k);
  }

  DEVICE auto finish(const TileSums<Config>& sums) const { return tile_.finish(sums); }

  template <class Use>
  DEVICE void with_writer(Use use) const {
    use(tile_.writer());
  }

 private:
  static DEVICE Start start_of(const Config& config, int bucket) {
    return load_record<Start>(config.starts, bucket);
  }

  // Work tiles go expert by expert, and within an expert in raster order. Blocks that run at the
  // same time then share their rows and their weights in the cache, so both are read only once.
  static DEVICE Tile tile_at(const Config& config, int index, int column_rank) {
    const int per_row_tile = config.column_tiles * config.slices;
    const int bucket = load_record<RowTile>(config.row_tiles, index / per_row_tile).bucket;
    const Start start = start_of(config, bucket), end = start_of(config, bucket + 1);
    const TilePosition position = rasterise<Config::ATile::extent>(
        index - start.tile * per_row_tile, end.tile - start.tile, config.column_tiles);
    const int first_row = start.row + position.row * Config::ATile::extent;
    const RowTile rows{bucket, first_row, smaller(end.row - first_row, int{Config::ATile::extent})};
    const int column = position.column * Config::cluster_n + column_rank;
    return {config, rows, column * Columns::per_tile, position.matrix};
  }

  const Tile tile_;
  int k_;
};

template <class Config>
DEVICE void hopper_moe(const Config& config) {
  using WorkTile = MoeWorkTile<Config>;
  static_assert(CountsOnDevice<WorkTile, Config> && FinishesSums<WorkTile, Config>);
  static_assert(HasShortTiles<WorkTile>);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
