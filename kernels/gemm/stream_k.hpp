// Stream-K. The steps of all tiles are numbered in one row, and each block takes a run of them.
//
// From one piece to the next either the block or the tile goes up, so their sum numbers the slots,
// and the pieces of one tile have neighbouring ones.
#pragma once

#include "gemm/partials.hpp"

namespace ckprof {

template <class Config>
DEVICE void stream_k(const Config& config) {
  const int block = block_index(), own_tile = config.shared_tiles + block - config.sharing_blocks;
  StepRange run = block < config.sharing_blocks
                      ? slice_of(config.shared_tiles * config.steps, block, config.sharing_blocks)
                      : StepRange{own_tile * config.steps, config.steps};
  for (;;) {
    int index = run.first;
    const int first = take(index, config.steps);
    const int count = smaller(run.count, config.steps - first);
    const ProductTile<Config> tile(config, index);
    const auto accumulator = multiply_piece(tile, {first, count});
    if (count == config.steps) {
      store_whole(tile, accumulator);
    } else {
      store_partial<false>(tile, accumulator, block + index);
    }
    run = {run.first + count, run.count - count};
    if (run.count == 0) return;
    block_sync();
  }
}

template <class Config>
DEVICE void stream_k_finish(const Config& config) {
  const int index = tile_to_finish<Config>(), steps = config.shared_tiles * config.steps;
  const int first = slice_holding(steps, index * config.steps, config.sharing_blocks);
  const int last = slice_holding(steps, (index + 1) * config.steps - 1, config.sharing_blocks);
  if (first < last) finish_tile(config, first + index, last - first + 1);
}

}  // namespace ckprof
