// How the implicit GEMMs of all directions find a block's groups and a row's position.
#pragma once

#include "conv/point.hpp"
#include "tile/index.hpp"

namespace ckprof {

// A group set is `merged_groups` neighbouring groups that one block multiplies as a single wide
// group, with block-diagonal weights. The last set may have fewer groups.
struct GroupSet {
  int first_group, groups;
};

// Divides the index of a group set out of `rest`, which is what remains of the block's index.
template <class Config>
DEVICE GroupSet decode_group_set(int& rest, const Config& config) {
  constexpr int merged = Config::merged_groups;
  const int first = divmod(rest, config.group_sets) * merged;
  return {first, config.groups % merged == 0 ? merged : smaller(merged, config.groups - first)};
}

template <class Offset>
struct Position {
  Offset image;
  int z, y, x;
};

// The image and the position that a row stands for. Rows past the end repeat the last one.
template <class Config, class Offset>
DEVICE Position<Offset> position_of(const Config& config, Offset row) {
  Offset rest = smaller<Offset>(row, config.rows - 1);
  const int x = divmod(rest, config.width.positions);
  const int y = divmod(rest, config.height.positions);
  const int z = divmod(rest, config.depth.positions);
  return {rest, z, y, x};
}

}  // namespace ckprof
