// GEMM, plain or grouped, with one piece of work for each tile and slice of the reduction.
#pragma once

#include "gemm/partials.hpp"

namespace ckprof {

// A main loop as a function. It returns the sums of some steps of one tile.
template <class T, class Config>
concept MultipliesPiece = requires(T multiply, const ProductTile<Config>& tile, StepRange steps) {
  Accumulator<Config>(multiply(tile, steps));
};

template <class Config, MultipliesPiece<Config> Multiply>
DEVICE void for_each_piece(const Config& config, Multiply multiply) {
  // The groups of a grouped GEMM differ in the cost of a tile.
  constexpr bool is_even = Config::capacity == 1 && !Config::persistent;
  for (int piece = is_even ? ordered_block_index() : ordered_block_index_in_runs();;) {
    // The slice is the slowest index, so blocks that run at the same time read the same range of k.
    int slice = Config::whole ? 0 : piece;
    const int index = Config::whole ? piece : divmod(slice, config.tiles);
    const ProductTile<Config> tile(config, index);
    const auto accumulator = multiply(tile, slice_of(tile.steps(), slice, config.slices));
    if constexpr (Config::whole) {
      store_whole(tile, accumulator);
    } else {
      const int slot = Config::atomic ? index : index * config.slices + slice;
      store_partial<Config::atomic>(tile, accumulator, slot);
    }
    piece += block_count();
    if (!Config::persistent || piece >= config.tiles * config.slices) return;
    block_sync();
  }
}

template <class Config>
DEVICE void tiled(const Config& config) {
  for_each_piece(config, [](const ProductTile<Config>& tile, StepRange steps)
                             INLINE_LAMBDA { return multiply_piece(tile, steps); });
}

template <class Config>
DEVICE void tiled_finish(const Config& config) {
  const int slots = Config::atomic ? 1 : config.slices;
  const SliceReducer<Config> reducer(config);
  finish_tile(config, reducer, reducer.segment * slots, slots);
}

}  // namespace ckprof
