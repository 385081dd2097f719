// The grouped GEMM of a mixture of experts. Its groups are read from the sorting launch's table,
// and its views gather the rows of A and scatter those of C.
#pragma once

#include "moe/expert_tile.hpp"
#include "scaled_gemm/unpacking.hpp"

namespace ckprof {

template <class Config, bool along_k>
using SourceView =
    OperandView<typename decltype(Config::a)::Element, typename Config::Offset, along_k>;

// The view of A. A row of the tile is the row of A that its route reads.
template <class Config>
struct GatheredView : SourceView<Config, true> {
  const Config& config;
  Global<int32> routes;

  DEVICE auto cursor(int outer, int k) const {
    int row = entry_at(routes, outer);
    divmod(row, config.routes_per_row);
    auto cursor = GatheredView::OperandView::cursor(outer, k);
    cursor.offset = row * this->stride + k;
    return cursor;
  }
};

// The view of B, which takes a tile's columns from each of its halves.
template <class Config>
struct HalvesView : SourceView<Config, Config::BTile::source_k_contiguous> {
  using Columns = typename ExpertTile<Config>::Columns;

  typename Config::Offset half_stride;

  DEVICE auto cursor(int outer, int k) const {
    auto cursor = HalvesView::OperandView::cursor(Columns::within(outer), k);
    cursor.offset += Columns::half(outer) * half_stride;
    return cursor;
  }
};

template <class Config>
DEVICE void moe_tiled(const Config& config) {
  using Tile = ExpertTile<Config>;
  // An expert's row tiles are neighbours, so in raster order they read its weights together.
  const TilePosition position = rasterise<Config::ATile::extent>(
      ordered_block_index_in_runs(), config.most_tiles, config.column_tiles);
  RowTile rows = load_record<RowTile>(config.row_tiles, position.row);
  rows = {uniform(rows.bucket), uniform(rows.first_row), uniform(rows.rows)};
  if (!rows.rows) return;

  const Tile tile{config, rows, position.column * Tile::Columns::per_tile, position.matrix};
  const StepRange steps = tile.steps();
  constexpr bool along_k = Config::BTile::source_k_contiguous;
  const typename Config::Offset column_stride = along_k ? config.k : 1;
  const int64 corner =
      int64{tile.batch_of_b()} * config.k * config.n + int64{tile.first_column} * column_stride;
  const GatheredView<Config> a{
      {config.a, config.k, rows.rows}, config, entries_of(config.sorted_routes, rows)};
  const HalvesView<Config> b{
      {rest_of(config.b, corner), along_k ? config.k : config.n, tile.columns_left()},
      tile.width() * column_stride};
  const LinearKIterator<Config::block_k> iterator{steps.first * Config::block_k, config.k};
  if constexpr (StepScales<Config, Tile>::any) {
    const auto sums = multiply_scaled_block<Config>(tile, a, b, iterator, steps.count);
    store_tile(tile.finish(sums), tile.writer());
  } else {
    const auto sums = multiply_block<Config>(a, b, iterator, steps.count);
    store_tile(tile.finish(sums), tile.writer());
  }
}

}  // namespace ckprof
