// Tiles whose reduction is cut into pieces, by split-K or by stream-K. The block that computes a
// piece leaves its unrounded sums in a slot of the workspace, which holds one whole tile. A later
// launch adds the slots of each tile and applies the epilogue once.
#pragma once

#include "gemm/product.hpp"
#include "tile/gemm_block.hpp"
#include "tile/reduce.hpp"

namespace ckprof {

template <class Config>
DEVICE auto slot_view(const ProductTile<Config>& tile, int slot) {
  return result_view(rest_of(tile.config.partials, int64{slot} * tile.rows * tile.columns),
                     int{tile.columns}, tile.rows_left(), tile.columns_left());
}

template <class Config>
DEVICE Accumulator<Config> multiply_piece(const ProductTile<Config>& tile, StepRange steps) {
  const auto& product = tile.product;
  constexpr bool repeats_edge = is_interleaved<Config>;
  return multiply_block<Config>(
      tile.template operand<typename Config::ATile, repeats_edge>(product.a, tile.first_row,
                                                                  tile.rows_left()),
      tile.template operand<typename Config::BTile, repeats_edge>(product.b, tile.first_column,
                                                                  tile.columns_left()),
      LinearKIterator<Config::block_k>{steps.first * Config::block_k, product.k}, steps.count);
}

template <class Config>
DEVICE void store_whole(const ProductTile<Config>& tile, const Accumulator<Config>& accumulator) {
  tile.with_writer([&](const auto& write) INLINE_LAMBDA { store_tile(accumulator, write); });
}

// A slot has room for whole vectors, also where the tile's last columns do not exist.
template <bool atomic, class Config>
DEVICE void store_partial(const ProductTile<Config>& tile, const Accumulator<Config>& accumulator,
                          int slot) {
  const auto view = slot_view(tile, slot);
  UNROLL for (int repeat = 0; repeat < Accumulator<Config>::row_repeats; ++repeat) {
    accumulator.template for_each_run<smaller(Accumulator<Config>::column_run, 4)>(
        repeat, [&](int row, int column, auto sums) INLINE_LAMBDA {
          if constexpr (!atomic) {
            Store<decltype(view)>{view}(row, column, sums);
          } else if (row < view.rows && column < view.columns) {
            UNROLL for (int i = 0; i < sums.size; ++i) {
              atomic_add(view.tensor, view.row(row).offset + column + i, sums.get(i));
            }
          }
        });
  }
}

// Adds the slots of the reducer's tile, and applies the epilogue.
template <class Config>
DEVICE void finish_tile(const Config& config, const SliceReducer<Config>& reducer, int first_slot,
                        int slots) {
  const ProductTile<Config> tile(config, reducer.segment);
  int row = reducer.position;
  const int column = divmod(row, tile.columns);
  const bool exists =
      row < smaller(int{tile.rows}, tile.rows_left()) && column < tile.columns_left();
  reducer.reduce(first_slot, slots, exists, [&](const auto& total) INLINE_LAMBDA {
    tile.with_writer([&](const auto& write) INLINE_LAMBDA { write(row, column, total); });
  });
}

template <class Config>
DEVICE void clear_partials(const Config& config) {
  const int64 first = (int64{block_index()} * Config::threads + thread_index()) * Config::vector;
  store_global(config.partials, first, Vector<typename Config::Sum, Config::vector>{},
               first < config.partials.size);
}

}  // namespace ckprof
