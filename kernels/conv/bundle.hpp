// What the implicit GEMMs of all directions share: bundles of groups, and rows that are positions.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// The groups that one block treats as a single wide one, with block-diagonal weights.
struct Bundle {
  int first_group, groups;
};

template <class Config>
DEVICE Bundle take_bundle(int& rest, const Config& config) {
  constexpr int merged = Config::merged_groups;
  const int first = divmod(rest, config.bundles) * merged;
  return {first, config.groups % merged == 0 ? merged : smaller(merged, config.groups - first)};
}

template <class Offset>
struct Cell {
  Offset image;
  int z, y, x;
};

// Rows past the end repeat the last one.
template <class Config, class Offset>
DEVICE Cell<Offset> cell_of(const Config& config, Offset row) {
  Offset rest = smaller<Offset>(row, config.rows - 1);
  const int x = divmod(rest, config.width.cells);
  const int y = divmod(rest, config.height.cells);
  const int z = divmod(rest, config.depth.cells);
  return {rest, z, y, x};
}

template <class Offset>
DEVICE Offset flatten(Offset image, int z, int depth, int y, int height, int x, int width) {
  return ((image * depth + z) * height + y) * width + x;
}

}  // namespace ckprof
