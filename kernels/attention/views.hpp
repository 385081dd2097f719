// Loads and stores tiles of one head's rows, and adapts them to the pipeline of `tile/`.
#pragma once

#include "attention/sequence.hpp"
#include "tile/concepts.hpp"
#include "tile/epilogue.hpp"
#include "tile/raster.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

// Maps the block index to a tile of rows. Consecutive blocks take the same tile of a raster group
// of heads, which is as large as the last-level cache allows. With `last_first`, the last tiles
// start first, because they take longest under a causal mask.
//
// The blocks of one head should share an XCD, whose L2 cache then fetches that head alone. If all
// blocks take equally long, each XCD gets a contiguous share of them. Otherwise the XCDs take the
// heads of a raster group in turn; see `block_grid` in `registry/ops/fmha/tiled/views.py`.
struct BlockTile {
  int sequence, head, tile, slice = 0;

  template <class Config>
  DEVICE BlockTile(const Config& config, bool last_first) {
    constexpr bool is_even = !Sequence<Config>::masked && !present<decltype(Config::table)>;
    sequence = is_even ? ordered_block_index() : block_index();
    const int in_group = divmod(sequence, config.grid.raster_heads);
    tile = divmod(sequence, config.grid.tiles);
    if (last_first) tile = config.grid.tiles.value - 1 - tile;
    slice = divmod(sequence, config.grid.slices);
    sequence = sequence * config.grid.raster_heads.value + in_group;
    head = divmod(sequence, config.grid.heads);
  }
};

// A function that returns the predicated offset of a tile's row.
template <class Locate, class... Arguments>
concept IsRowLocator = requires(Locate locate, Arguments... arguments, int row) {
  { locate(arguments..., row) } -> IsPredicatedOffset;
};

// Returns the predicated offset of row `first + row`. Only `rows` rows exist from `first` on.
template <class Config, class Strides>
DEVICE PredicatedOffset<typename Config::Offset> locate_row(const Strides& tensor, int batch,
                                                            int head, int first, int row,
                                                            int rows) {
  using Offset = typename Config::Offset;
  const Offset corner = row_offset(tensor, batch, head, first);
  return {corner + row * static_cast<Offset>(tensor.row_stride),
          !Config::padded_rows || row < rows};
}

// A view of one head for `TileCopy`. With `rows_are_k`, the product that reads the tile reduces
// over its rows. Otherwise it reduces over its columns.
template <class Config, class Strides, bool rows_are_k, class Locate>
struct HeadView {
  static constexpr bool k_contiguous = rows_are_k == Strides::column_major;

  const decltype(Strides::data)& tensor;
  const Strides& strides;
  Locate locate;

  struct Cursor {
    int row, column;
  };

  DEVICE Cursor cursor(int outer, int k) const {
    return rows_are_k ? Cursor{k, outer} : Cursor{outer, k};
  }

  template <class KIterator>
    requires IsRowLocator<Locate, KIterator>
  DEVICE auto at(const Cursor& cursor, const KIterator& iterator) const {
    auto where = locate(iterator, cursor.row);
    where.offset += cursor.column * static_cast<typename Config::Offset>(strides.column_stride);
    where.valid &= !Config::padded_head || cursor.column < strides.size;
    return where;
  }
};

template <class Config, bool rows_are_k = false, class Strides, class Locate>
DEVICE auto head_view(const Strides& strides, Locate locate) {
  return HeadView<Config, Strides, rows_are_k, Locate>{strides.data, strides, locate};
}

template <class Tile>
inline constexpr int end_of = Tile::offset + OperandTile<Tile, Tile>::bytes;

// True if the tiles lie within a stage, and all stages lie within the planned shared memory.
template <class Config, class... Tiles>
inline constexpr bool fits_in_stage = ((end_of<Tiles> <= Config::stage_bytes) && ...) &&
                                      Config::stages * Config::stage_bytes <= Config::shared_bytes;

// A tile in the config describes its whole copy, so it is also that copy's config.
template <class Tile, class View>
DEVICE auto copy_of(const View& view) {
  return TileCopy<Tile, Tile, View>(view);
}

// Loads a tile that stays for the block's whole life. `await_residents` must follow.
template <class Config, class Tile, class View>
DEVICE void load_resident(const View& view) {
  static_assert(end_of<Tile> <= Config::shared_bytes);
  auto copy = copy_of<Tile>(view);
  copy.fetch(0, 0);
  if constexpr (is_async<Tile>) {
    commit_copies();
  } else {
    copy.store_to_shared(0);
  }
}

// Waits for the resident tiles, but leaves the pipeline's first loads in flight.
template <class Config>
DEVICE void await_residents() {
  if constexpr (is_async<Config>) wait_copies<Config::stages - 1, 0>();
  block_sync();
}

// A pipeline loader that copies the same rows of up to three tensors in each step.
template <class Config, class KIterator, class First, class Second, class Third>
struct RowLoader {
  static constexpr int copies = First::copies + Second::copies + Third::copies;

  KIterator iterator;
  First first;
  Second second;
  Third third;

  DEVICE void fetch(int stage) {
    first.fetch(stage * Config::stage_bytes, iterator);
    second.fetch(stage * Config::stage_bytes, iterator);
    third.fetch(stage * Config::stage_bytes, iterator);
    iterator.advance();
  }

  DEVICE void store_to_shared(int stage) const {
    first.store_to_shared(stage * Config::stage_bytes);
    second.store_to_shared(stage * Config::stage_bytes);
    third.store_to_shared(stage * Config::stage_bytes);
  }
};

struct NoCopy {
  static constexpr int copies = 0;

  template <class KIterator>
  DEVICE void fetch(int, const KIterator&) {}
  DEVICE void store_to_shared(int) const {}
};

template <class Config, class KIterator, class First, class Second, class Third = NoCopy>
DEVICE auto row_loader(KIterator iterator, First first, Second second, Third third = {}) {
  return RowLoader<Config, KIterator, First, Second, Third>{iterator, first, second, third};
}

// A pipeline consumer that does all of a step's work in `step(stage_address)`.
template <class Config, class Step>
struct StepConsumer {
  Step step;

  DEVICE void publish() {}
  DEVICE void start(int) {}
  DEVICE void finish(int stage) { step(stage * Config::stage_bytes); }
};

template <class Config, class Loader, class Step>
DEVICE void for_each_step(Pipeline<Config, Loader>& pipeline, Step step) {
  StepConsumer<Config, Step> consumer{step};
  pipeline.run(consumer);
}

template <class Product, class Strides, IsRowLocator Locate>
DEVICE void store_rows(const Accumulator<Product>& results, const Strides& tensor, Locate locate) {
  store_tile(results, [&](int row, int column, const auto& values) INLINE_LAMBDA {
    const auto where = locate(row);
    store_global(tensor.data, where.offset + column, values, where.valid && column < tensor.size);
  });
}

}  // namespace ckprof
