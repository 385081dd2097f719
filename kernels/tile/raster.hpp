// The order in which blocks take the tiles of a matrix.
//
// Rows of tiles form raster groups, and tiles are numbered down each column of a group before the
// next column. Blocks that run at the same time then cover a roughly square part of the output, and
// share both their rows of A and their columns of B in the L2 cache.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

struct TilePosition {
  int row, column;  // These count tiles.
  int matrix;       // Matrices follow each other. They are a batch, or the slices of split-K.
};

// Finds tile `index` in matrices of `down` by `across` tiles. A group has about `group_rows` rows
// of the output. Its height in tiles is even, so a cluster of two tiles never spans two groups.
template <int tile_rows, int group_rows = 2048>
DEVICE TilePosition rasterise(int index, int down, int across) {
  constexpr int height = larger(group_rows / 2 / tile_rows, 1) * 2;
  int group = divmod(index, down * across);
  int column = divmod(group, smaller(height, down) * across);
  const int row = divmod(column, smaller(height, down - group * height));
  return {group * height + row, column, index};
}

}  // namespace ckprof
