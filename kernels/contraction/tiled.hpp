// A contraction as a batch of matrix products whose rows, columns and reduction are lists of modes.
#pragma once

#include "contraction/scaling.hpp"
#include "tile/gemm_block.hpp"
#include "tile/modes.hpp"
#include "tile/raster.hpp"
#include "tile/reduce.hpp"
#include "tile/split_k.hpp"
#include "tile/strided_view.hpp"

namespace ckprof {

// Where a tile starts: its first row and column, and its matrix in the batch.
template <class Config>
struct TileCorner {
  static constexpr int rows = Config::ATile::extent, columns = Config::BTile::extent;

  int row, column, batch;

  DEVICE TileCorner(const Config& config, int tile) {
    const TilePosition position =
        rasterise<rows, 1024>(tile, ceil_div(config.m, rows), ceil_div(config.n, columns));
    row = position.row * rows;
    column = position.column * columns;
    batch = position.matrix;
  }

  template <class Matrix>
  DEVICE auto start_of(const Matrix& matrix) const {
    return offset_along<typename Config::Offset>(matrix.shared, batch);
  }
};

// The view of an operand. Its axes `outer` (M or N), `inner` (K) and `shared` are lists of modes.
template <class Config, class Operand, class Matrix>
struct ModeView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = Operand::source_k_contiguous;

  const Matrix& matrix;
  Offset start;
  int first, extent;
  const Global<typename Config::Stored>& tensor = matrix.tensor;

  struct Cursor {
    Offset offset;
    int k;
    bool exists;
  };

  DEVICE Cursor cursor(int outer, int k) const {
    const bool exists = first + outer < extent;
    return {start + offset_along<Offset>(matrix.outer, exists ? first + outer : 0), k, exists};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    const int k = iterator.k + cursor.k;
    return {cursor.offset + offset_along<Offset>(matrix.inner, k < iterator.length ? k : 0),
            cursor.exists && k < iterator.length};
  }
};

// Applies alpha and beta, and stores to E. If beta is 0, D is not read.
template <class Config>
struct ModeWriter {
  using Stored = typename Config::Stored;
  using Offset = typename Config::Offset;
  using Result = SumOf<Stored>;

  const Config& config;
  const TileCorner<Config> corner;
  const Offset e_start = corner.start_of(config.e);

  template <int count>
    requires(Config::bilinear)
  DEVICE Vector<Stored, count> fetch(int row, int column) const {
    const auto [offset, valid] = offset_in(config.d, row, column);
    return load_global<count>(config.d.tensor, corner.start_of(config.d) + offset,
                              valid && !is_zero(config.beta));
  }

  template <class Sums, class... Fetched>
  DEVICE void operator()(int row, int column, const Sums& sums, const Fetched&... d) const {
    if constexpr (Config::bilinear && sizeof...(d) == 0) {
      (*this)(row, column, sums, fetch<Sums::size>(row, column));
    } else if constexpr (Config::scales) {
      Vector<Result, Sums::size> results;
      UNROLL for (int i = 0; i < Sums::size; ++i) {
        results.set(i, (scaled<Result>(config.alpha, sums.get(i)) + ... +
                        scaled<Result>(config.beta, d.get(i))));
      }
      store(row, column, results);
    } else {
      store(row, column, sums);
    }
  }

  template <class Values>
  DEVICE void store(int row, int column, const Values& values) const {
    const auto [offset, valid] = offset_in(config.e, row, column);
    store_global(config.e.tensor, e_start + offset, convert_each<Stored>(values), valid);
  }

  template <class Matrix>
  DEVICE auto offset_in(const Matrix& matrix, int row, int column) const {
    const int m = corner.row + row, n = corner.column + column;
    return PredicatedOffset<Offset>{offset_along<Offset>(matrix.outer, m < config.m ? m : 0) +
                                        offset_along<Offset>(matrix.inner, n < config.n ? n : 0),
                                    m < config.m && n < config.n};
  }
};

template <class Config>
DEVICE void contract(const Config& argument) {
  const Config& config = in_place(argument);
  int slice = ordered_block_index();
  const int tile = Config::whole ? ordered_block_index() : divmod(slice, config.tiles);
  const TileCorner<Config> corner(config, tile);
  const ModeView<Config, typename Config::ATile, typename Config::Left> left{
      config.left, corner.start_of(config.left), corner.row, config.m};
  const ModeView<Config, typename Config::BTile, typename Config::Right> right{
      config.right, corner.start_of(config.right), corner.column, config.n};
  const StepRange steps =
      slice_of(ceil_div(config.k, Config::block_k), Config::whole ? 0 : slice, config.slices);
  const LinearKIterator<Config::block_k> iterator{steps.first * Config::block_k, config.k};
  const auto sums = multiply_block<Config>(left, right, iterator, steps.count);
  if constexpr (Config::whole) {
    store_tile(sums, ModeWriter<Config>{config, corner});
  } else {
    // Each slice of split-K leaves a whole tile of unrounded sums in the workspace.
    const int64 index = int64{tile} * config.slices + slice;
    const auto slot = rest_of(config.partials, index * corner.rows * corner.columns);
    store_direct(sums, [&](int row, int column, const auto& values) INLINE_LAMBDA {
      store_global(slot, row * corner.columns + column, values, true);
    });
  }
}

// Adds the slices of each tile, and applies alpha and beta.
template <class Config>
DEVICE void contract_finish(const Config& argument) {
  const Config& config = in_place(argument);
  const SliceReducer<Config> reducer(config);
  const int tile = reducer.segment;
  reducer.reduce(int64{tile} * config.slices, config.slices, reducer.position < Config::length,
                 [&](const auto& total) INLINE_LAMBDA {
                   int row = reducer.position;
                   const int column = divmod(row, Config::BTile::extent);
                   ModeWriter<Config>{config, {config, tile}}(row, column, total);
                 });
}

}  // namespace ckprof
