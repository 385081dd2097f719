// The order in which blocks take the tiles of a matrix.
//
// Rows of tiles form raster groups, and tiles are numbered down each column of a group before the
// next column. Blocks that run at the same time then cover a roughly square part of the output, and
// share both their rows of A and their columns of B in the L2 cache.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// A card with several XCDs deals blocks to them in turn, and each XCD has its own L2 cache. This
// renumbers `count` consecutive blocks, so that each XCD takes one contiguous share of their work.
DEVICE int xcd_order(int index, int count) {
  if constexpr (Target::xcds == 1) {
    return index;
  } else {
    const int xcd = divmod(index, Target::xcds), longer_shares = divmod(count, Target::xcds);
    return xcd * count + smaller(xcd, longer_shares) + index;
  }
}

// This block's place in the order of work. No XCD helps another, so the cost of the work must not
// rise or fall along that order.
DEVICE int ordered_block_index() { return xcd_order(block_index(), block_count()); }

// The same for work whose cost does rise or fall. The XCDs take short runs of it in turn.
DEVICE int ordered_block_index_in_runs() {
  if constexpr (Target::xcds == 1) {
    return block_index();
  } else {
    constexpr uint32 round = 16 * Target::xcds;
    const int first = block_index() / round * round;
    return first + xcd_order(block_index() - first, smaller<int>(block_count() - first, round));
  }
}

struct TilePosition {
  int row, column;  // These count tiles.
  int matrix;       // Matrices follow each other. They are a batch, or the slices of split-K.
};

// Finds tile `index` in matrices of `down` by `across` tiles. A group has about `group_rows` rows
// of the output. Its height in tiles is even, so a cluster of two tiles never spans two groups.
// One XCD runs fewer blocks at once than a whole card, so its square is smaller.
template <int tile_rows, int group_rows = (Target::xcds > 1 ? 1024 : 2048)>
DEVICE TilePosition rasterise(int index, int down, int across) {
  constexpr int height = larger(group_rows / 2 / tile_rows, 1) * 2;
  int group = divmod(index, down * across);
  int column = divmod(group, smaller(height, down) * across);
  const int row = divmod(column, smaller(height, down - group * height));
  return {group * height + row, column, index};
}

}  // namespace ckprof
