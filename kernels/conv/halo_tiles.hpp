// How the direct and depthwise kernels cut a layer into tiles, and load them. A tile is loaded
// once, together with its halo: the border of extra pixels that the filter reaches. Every tap then
// reads shared memory at a constant offset. These words are used in all of those kernels:
//
//   source  The activation that is read with a halo. It is dy in backward data, and otherwise x.
//   result  The other activation: y, dx, or in backward weight dy.
//   cell    One output position, which is a pixel of y or dy. With a stride, several pixels of x
//           or dx belong to it: a cell has `source_step` sources and `result_step` results per
//           axis.
//   patch   A small rectangle of cells that is computed in registers, by fully unrolled code.
//   tile    The cells that a block loads and computes in one step of its pipeline.
//   slab    The range of channels that one block owns. It always consists of whole groups.
//   slot    A block computes `slots` patches at the same time, and needs one or more such rounds
//           for a tile. A slot is a patch's number within its round.
#pragma once

#include "conv/channels_first.hpp"
#include "tile/raster.hpp"

namespace ckprof {

// The first cell of a patch, counted from the corner of its tile.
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

// A block takes every `step`-th tile of its slab. Neighbouring tiles are therefore loaded at the
// same time, and find each other's halo in the cache. The first blocks may get one tile more.
template <class Config>
struct TileIterator {
  int slab, tile, step;

  static DEVICE TileIterator first() {
    int tile = ordered_block_index_in_runs();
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

// A stage of the pipeline holds a tile's sources with their halo. In backward weight, the tile's
// results follow them.
template <class Config, bool with_results>
struct HaloLoader {
  static constexpr int copies = 0;
  static_assert(Box<Config, typename Config::Source>::bytes <= Config::source_bytes);
  static_assert(Config::source_bytes + with_results * Box<Config, typename Config::Result>::bytes <=
                Config::stage_bytes);
  static_assert(Config::stages * Config::stage_bytes <= Config::shared_bytes);

  const Config& config;
  TileIterator<Config> iterator;
  LoaderOf<Config, typename Config::Source> sources;
  LoaderOf<Config, typename Config::Result> results;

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
