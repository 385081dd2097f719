// The grouped GEMM of a mixture of experts. Its groups are read from the sorting launch's table,
// and its views gather the rows of A and scatter those of C.
#pragma once

#include "moe/routes.hpp"
#include "tile/gemm_block.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"
#include "tile/strided_view.hpp"

namespace ckprof {

// The entries of a sorted table that belong to one row tile.
template <class T>
DEVICE Global<T> entries_of(const Global<T>& table, const RowTile& tile) {
  return {table.data + tile.first_row, tile.rows};
}

template <class T>
DEVICE T entry_at(const Global<T>& entries, int row) {
  return load_global<1>(entries, row, row < entries.size).get(0);
}

// The view of A. A row of the tile is the row of A that its route reads.
template <class Config>
struct GatheredView : OperandView<typename Config::Element, typename Config::Offset, true> {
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

// A writer that stores each row at its route's place in C.
template <class T>
struct ScatteredStore {
  Global<T> tensor;  // It starts at the tile's first column, in the row of route 0.
  int64 stride;
  int columns;
  Global<int32> routes;

  template <int count>
  DEVICE int fetch(int row, int) const {
    return entry_at(routes, row);
  }

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values, int route) const {
    store_global(tensor, route * stride + column, values, row < routes.size && column < columns);
  }

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    (*this)(row, column, values, entry_at(routes, row));
  }
};

template <class Config>
DEVICE void scale_rows(Accumulator<Config>& accumulator, const Global<float>& weights) {
  using Layout = typename Accumulator<Config>::Layout;
  UNROLL for (int repeat = 0; repeat < Accumulator<Config>::row_repeats; ++repeat) {
    UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
      const int row = accumulator.first_row(repeat) + Layout::sum_row(lane_index(), r);
      const float weight = entry_at(weights, row);
      UNROLL for (auto& sums : accumulator.sums[repeat]) {
        UNROLL for (int i = 0; i < Layout::columns_per_lane; ++i) {
          sums.words[r * Layout::columns_per_lane + i] *= weight;
        }
      }
    }
  }
}

template <class Config>
DEVICE void moe_tiled(const Config& config) {
  using Element = typename Config::Element;
  using Offset = typename Config::Offset;
  // An expert's row tiles are neighbours, so in raster order they read its weights together.
  const TilePosition position =
      rasterise<Config::ATile::extent>(block_index(), config.most_tiles, config.column_tiles);
  const int slice = position.matrix, first_column = position.column * Config::BTile::extent;
  RowTile tile = load_record<RowTile>(config.row_tiles, position.row);
  tile = {uniform(tile.bucket), uniform(tile.first_row), uniform(tile.rows)};
  if (!tile.rows) return;

  // Routes without an expert take no step, and so give zeros.
  const bool has_expert = tile.bucket < config.experts;
  const int steps = has_expert ? ceil_div(config.k, Config::block_k) : 0;
  const StepRange range = slice_of(steps, slice, config.slices);
  constexpr bool along_k = Config::BTile::source_k_contiguous;
  const int64 corner = int64{has_expert ? tile.bucket : 0} * config.k * config.n +
                       int64{first_column} * (along_k ? config.k : 1);
  const int columns = config.n - first_column;
  const Global<int32> routes = entries_of(config.sorted_routes, tile);
  auto accumulator = multiply_block<Config>(
      GatheredView<Config>{{config.a, config.k, tile.rows}, config, routes},
      OperandView<Element, Offset, along_k>{rest_of(config.b, corner),
                                            along_k ? config.k : config.n, columns},
      LinearKIterator<Config::block_k>{range.first * Config::block_k, config.k}, range.count);

  if constexpr (present<decltype(config.sorted_weights)>) {
    scale_rows(accumulator, entries_of(config.sorted_weights, tile));
  }
  const auto results = rest_of(config.results, int64{slice} * config.n + first_column);
  store_tile(accumulator, ScatteredStore<typename Config::CTile::Element>{
                              results, int64{config.slices} * config.n, columns, routes});
}

}  // namespace ckprof
