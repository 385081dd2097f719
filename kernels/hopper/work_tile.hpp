// What an operation supplies to the Hopper schedule. A work tile is one tile of the result, or one
// split-K slice of such a tile. It is also the K iterator of its own reduction.
#pragma once

#include "tile/accumulator.hpp"
#include "tile/concepts.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

// A consumer's accumulator. Where steps are promoted, it holds floats even for integer operands.
template <class Config>
using TileSums =
    Conditional<(Config::part_columns > 0), FloatAccumulator<Config>, Accumulator<Config>>;

// The halo members of a work tile whose every step loads its own tile of A.
struct WorkTileWithoutHalo {
  static constexpr int a_tiles = 0;
  DEVICE bool starts_a() const { return true; }
  DEVICE int a_shift() const { return 0; }
};

// With `CTile::tma_store`, `store` hands TMA the chunk of results that lies at `address` in shared
// memory. `row` and `column` are the chunk's corner in the tile.
template <class T>
concept StoresByTma =
    requires(const T& tile, int address, int row, int column) { tile.store(address, row, column); };

// Otherwise `with_writer(use)` calls `use(writer)`, with a writer of tile/concepts.hpp.
struct IgnoreWriter {
  template <class Writer>
  DEVICE void operator()(const Writer&) const {}
};
template <class T>
concept StoresByWriter = requires(const T& tile) { tile.with_writer(IgnoreWriter{}); };

// With `Config::scale_columns`, a work tile gives the block scales of each step; see promotion.hpp.
template <class T>
concept HasBlockScales = requires(const T& tile, int row, int column, int step) {
  float{tile.row_scale(row, step)};
  float{tile.column_scale(column, step)};
};

// With `Config::gathered_run`, `gather_a` loads that many elements from `k` on, of one line in the
// work tile's `a_tile`-th tile of A; see gather.hpp.
template <class T>
concept GathersA = requires(const T& tile, int a_tile, int line, int k) {
  tile.template gather_a<8>(a_tile, line, k);
};

template <class T, class Config>
concept IsWorkTile =
    IsKIterator<T> &&
    requires(const Config& config, const T& tile, TmaLoad<1> box, int index, int rank, int k) {
      // The two ranks are the block's row and column within its cluster.
      T(config, index, rank, rank);
      // Prefetches the operation's TMA descriptors.
      T::prefetch(config);
      // The length of the reduction.
      int{tile.steps};
      // Each issues the TMA load of the box that starts at this row or column, and this k, of the
      // step's tile.
      tile.load_a(box, index, k);
      tile.load_b(box, index, k);
      // With a halo (`Config::halo_lines`), one tile of A serves several steps. These give the
      // number of such tiles, whether this step starts one, and the first line that it reads.
      int{tile.a_tiles};
      bool{tile.starts_a()};
      int{tile.a_shift()};
    } && (Config::CTile::tma_store ? StoresByTma<T> : StoresByWriter<T>) &&
    (Config::scale_columns == 0 || HasBlockScales<T>) && (Config::gathered_run == 0 || GathersA<T>);

// The remaining hooks are optional. A kernel that relies on one should `static_assert` its concept,
// so that a misspelt name does not compile.

// `count` replaces `config.work_tiles` where only the device knows the number of work tiles.
template <class T, class Config>
concept CountsOnDevice = requires(const Config& config) { T::count(config); };

// `rows` counts the rows of the tile that are stored. Warpgroups that have none of them rest.
template <class T>
concept HasShortTiles = requires(const T& tile) { int{tile.rows()}; };

// `finish` makes the accumulator that is stored from the finished sums. It may have fewer columns.
template <class T, class Config>
concept FinishesSums = requires(const T& tile, TileSums<Config>& sums) { tile.finish(sums); };

// A work tile that `is_partial` passes the epilogue by, and stores its unrounded sums itself.
template <class T, class Config>
concept StoresPartialSums = requires(const T& tile, const TileSums<Config>& sums) {
  bool{tile.is_partial()};
  tile.store_partial_sums(sums);
};

// `repair` computes a stored result again if it is NaN; see tile/nan_repair.hpp.
template <class T>
concept RepairsNans = requires(const T& tile, int row, int column) { tile.repair(row, column); };

}  // namespace ckprof
