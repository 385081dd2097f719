// Stream-K. The K steps of all tiles are numbered consecutively, and each block takes a range of
// them. The steps that one block takes of one tile are a piece.
//
// From one piece to the next, the block's index or the tile's index goes up. Their sum therefore
// gives each piece its own slot in the workspace, and the slots of one tile are neighbours.
#pragma once

#include "gemm/partials.hpp"

namespace ckprof {

// The ranges are proportional. So if all tiles have the same number of blocks, they are all cut at
// the same places.
template <class Wide = uint64, class Config>
DEVICE int first_step_of(const Config& config, int block) {
  if (block >= config.sharing_blocks) {
    return (config.shared_tiles + block - config.sharing_blocks) * config.steps;
  }
  return Wide{1} * block * config.shared_tiles * config.steps / config.sharing_blocks;
}

template <class Config>
DEVICE int block_with(const Config& config, int step) {
  return ((step + uint64{1}) * config.sharing_blocks - 1) / (config.shared_tiles * config.steps);
}

// Where a cluster works on a stack of tiles, the steps are those of stacks, and each place in a
// stack has slots of its own.
template <class Config>
DEVICE int slot_of(const Config& config, int tile, int block) {
  const int place = divmod(tile, Config::stacked);
  return place * (config.shared_tiles + config.sharing_blocks) + block + tile;
}

// Blocks that share tiles and blocks that take whole ones differ in cost, so each XCD gets a share
// of both.
template <class Config>
DEVICE int ordered_block(const Config& config) {
  if constexpr (Target::xcds == 1) return block_index();
  const int sharing = config.sharing_blocks, whole = block_index() - sharing;
  return whole < 0 ? xcd_order(block_index(), sharing)
                   : sharing + xcd_order(whole, block_count() - sharing);
}

// A block takes its last piece first. All blocks then start at k = 0 and advance at about the same
// pace, so they find each other's operands in the cache. In the other order, each block would read
// its own operands from memory.
template <class Config>
DEVICE void stream_k(const Config& config) {
  const int block = ordered_block(config), begin = uniform(first_step_of(config, block));
  for (int end = uniform(first_step_of(config, block + 1));;) {
    int index = end - 1;
    const int last = divmod(index, config.steps);
    const int count = smaller(last + 1, end - begin);
    const ProductTile<Config> tile(config, index);
    const auto accumulator = multiply_piece(tile, {last + 1 - count, count});
    if (count == config.steps) {
      store_whole(tile, accumulator);
    } else {
      store_partial<false>(tile, accumulator, slot_of(config, index, block));
    }
    end -= count;
    if (end == begin) return;
    block_sync();
  }
}

template <class Config>
DEVICE void stream_k_finish(const Config& config) {
  const SliceReducer<Config> reducer(config);
  const int index = reducer.segment, stack = index / Config::stacked;
  const int first = block_with(config, stack * config.steps);
  const int last = block_with(config, (stack + 1) * config.steps - 1);
  if (first < last) finish_tile(config, reducer, slot_of(config, index, first), last - first + 1);
}

}  // namespace ckprof
