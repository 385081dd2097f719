// A contraction as a batch of matrix products whose rows, columns and reduction are lists of modes.
#pragma once

#include "contraction/modes.hpp"
#include "contraction/scaling.hpp"
#include "tile/gemm_block.hpp"
#include "tile/split_k.hpp"
#include "tile/strided_view.hpp"

namespace ckprof {

// Tiles are numbered down bands, so that those that run together share both operands in the cache.
template <class Config>
struct TileCorner {
  static constexpr int rows = Config::ATile::extent, columns = Config::BTile::extent;
  static constexpr int band_tiles = larger(1024 / rows, 1);

  int row, column, batch;

  DEVICE TileCorner(const Config& config, int tile) : batch(tile) {
    const int down = ceil_div(config.m, rows), across = ceil_div(config.n, columns);
    int band = divmod(batch, down * across);
    column = divmod(band, smaller(band_tiles, down) * across);
    row =
        (band * band_tiles + divmod(column, smaller(band_tiles, down - band * band_tiles))) * rows;
    column *= columns;
  }

  template <class Matrix>
  DEVICE auto start_of(const Matrix& matrix) const {
    return offset_along<typename Config::Offset>(matrix.shared, batch);
  }
};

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

// The writer of E. With a beta of 0, D is not even read.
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
    const auto [offset, valid] = place_in(config.d, row, column);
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
    const auto [offset, valid] = place_in(config.e, row, column);
    store_global(config.e.tensor, e_start + offset, convert_each<Stored>(values), valid);
  }

  template <class Matrix>
  DEVICE auto place_in(const Matrix& matrix, int row, int column) const {
    const int m = corner.row + row, n = corner.column + column;
    return PredicatedOffset<Offset>{offset_along<Offset>(matrix.outer, m < config.m ? m : 0) +
                                        offset_along<Offset>(matrix.inner, n < config.n ? n : 0),
                                    m < config.m && n < config.n};
  }
};

// The slices of split-K each fill one slot of the workspace with a whole tile of unrounded sums.
template <class Config>
DEVICE auto slot_of(const Config& config, int tile, int slice) {
  constexpr int size = Config::ATile::extent * Config::BTile::extent;
  return rest_of(config.partials, (int64{tile} * config.slices + slice) * size);
}

template <class Config>
DEVICE void contract(const Config& argument) {
  const Config& config = in_place(argument);
  int slice = block_index();
  const int tile = Config::whole ? block_index() : divmod(slice, config.tiles);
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
    const auto slot = slot_of(config, tile, slice);
    store_direct(sums, [&](int row, int column, const auto& values) INLINE_LAMBDA {
      store_global(slot, row * corner.columns + column, values, true);
    });
  }
}

// Adds the slices in order. A thread has one element.
template <class Config>
DEVICE void contract_finish(const Config& config) {
  using Corner = TileCorner<Config>;
  int tile = block_index();
  const int chunk = divmod(tile, ceil_div(Corner::rows * Corner::columns, Config::threads));
  const int index = chunk * Config::threads + thread_index();
  if (index >= Corner::rows * Corner::columns) return;
  auto total = load_global<1>(slot_of(config, tile, 0), index, true);
  _Pragma("unroll 4") for (int slice = 1; slice < config.slices; ++slice) {
    total.set(0, total.get(0) + load_global<1>(slot_of(config, tile, slice), index, true).get(0));
  }
  const ModeWriter<Config> write{config, Corner(config, tile)};
  write(index / Corner::columns, index % Corner::columns, total);
}

}  // namespace ckprof
