// The tiles of the direct kernels. A block owns a slab of channels and streams tiles of cells. A
// cell is the step of the convolution: `source_step` sources and `result_step` results per axis.
#pragma once

#include "conv/box.hpp"

namespace ckprof {

// The first cell of a tile's patch.
template <class Config>
DEVICE Point cell_of(int patch) {
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  const int x = divmod(patch, Width::tile / Width::patch) * Width::patch;
  const int y = divmod(patch, Height::tile / Height::patch) * Height::patch;
  const int z = divmod(patch, Config::Depth::tile);
  return {Config::Source::images == 1 ? 0 : patch, z, y, x};
}

template <class Config>
DEVICE Point first_source(const Point& cell) {
  return {cell.image, cell.z * Config::Depth::source_step, cell.y * Config::Height::source_step,
          cell.x * Config::Width::source_step};
}

template <class Config>
DEVICE Point first_result(const Point& cell) {
  return {cell.image, cell.z * Config::Depth::result_step, cell.y * Config::Height::result_step,
          cell.x * Config::Width::result_step};
}

// The tiles of one block: every `step`-th, so that neighbours are worked on at the same time and
// find each other's halo in the cache.
template <class Config>
struct TileIterator {
  int slab, tile, step;

  static DEVICE TileIterator first() {
    int tile = block_index();
    const int slab = divmod(tile, Config::slabs);
    return {slab, tile, block_count() / Config::slabs};
  }

  DEVICE int remaining(int tiles) const { return ceil_div(tiles - tile, step); }

  DEVICE Point next_cell() {
    int rest = tile;
    tile += step;
    const int x = divmod(rest, Config::Width::tiles) * Config::Width::tile;
    const int y = divmod(rest, Config::Height::tiles) * Config::Height::tile;
    const int z = divmod(rest, Config::Depth::tiles) * Config::Depth::tile;
    return {rest * Config::Source::images, z, y, x};
  }
};

// A stage holds a tile's sources with their halo and, for a weight gradient, then its results.
template <class Config, bool with_results>
struct HaloLoader {
  static constexpr int copies = 0;

  const Config& config;
  TileIterator<Config> iterator;
  BoxLoader<Config, typename Config::Source> sources;
  BoxLoader<Config, typename Config::Result> results;

  DEVICE void fetch(int stage) {
    const int address = stage * Config::stage_bytes;
    const Point cell = iterator.next_cell();
    const Point origin{0, Config::Depth::origin, Config::Height::origin, Config::Width::origin};
    sources.fetch(address, config.source_tensor, first_source<Config>(cell) + origin, iterator.slab,
                  config.images);
    if constexpr (with_results) {
      results.fetch(address + Config::source_bytes, config.result_tensor,
                    first_result<Config>(cell), iterator.slab, config.images);
    }
  }

  DEVICE void store_to_shared(int stage) const {
    sources.store_to_shared(stage * Config::stage_bytes);
    if constexpr (with_results)
      results.store_to_shared(stage * Config::stage_bytes + Config::source_bytes);
  }
};

}  // namespace ckprof
