// The rows of one head as tiles, on their way in and out.
#pragma once

#include "attention/sequence.hpp"
#include "tile/epilogue.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

// Which tile of rows a block owns. A few heads run abreast, as many as the cache holds, and under a
// mask their longest tiles start first.
struct BlockShare {
  int sequence, head, tile, slice = 0;

  template <class Config>
  DEVICE BlockShare(const Config& config, bool last_first) {
    sequence = block_index();
    const int beside = divmod(sequence, config.grid.abreast);
    tile = divmod(sequence, config.grid.tiles);
    if (last_first) tile = config.grid.tiles.value - 1 - tile;
    slice = divmod(sequence, config.grid.slices);
    sequence = sequence * config.grid.abreast.value + beside;
    head = divmod(sequence, config.grid.heads);
  }
};

// Where a row starts. `row` counts from `first`, and `rows` of them exist.
template <class Config, class Strides>
DEVICE PredicatedOffset<typename Config::Offset> row_place(const Strides& tensor, int batch,
                                                           int head, int first, int row, int rows) {
  using Offset = typename Config::Offset;
  const Offset corner = row_offset(tensor, batch, head, first);
  return {corner + row * static_cast<Offset>(tensor.row_stride),
          !Config::padded_rows || row < rows};
}

// For a `TileCopy`. `locate(iterator, row)` gives the Place of one of the tile's rows. Those are
// the k of the product that reads the tile, or else its columns are.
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
  DEVICE auto at(const Cursor& cursor, const KIterator& iterator) const {
    auto place = locate(iterator, cursor.row);
    place.offset += cursor.column * static_cast<typename Config::Offset>(strides.column_stride);
    place.valid &= !Config::padded_head || cursor.column < strides.size;
    return place;
  }
};

template <class Config, bool rows_are_k = false, class Strides, class Locate>
DEVICE auto head_view(const Strides& strides, Locate locate) {
  return HeadView<Config, Strides, rows_are_k, Locate>{strides.data, strides, locate};
}

// `Tile` is one of the config's, which has all that a copy needs.
template <class Tile, class View>
DEVICE auto copy_of(const View& view) {
  return TileCopy<Tile, Tile, View>(view);
}

// Brings in a tile that stays for the block's whole life. `await_residents` must follow.
template <class Tile, class View>
DEVICE void load_resident(const View& view) {
  auto copy = copy_of<Tile>(view);
  copy.fetch(0, 0);
  if constexpr (is_async<Tile>) {
    commit_copies();
  } else {
    copy.store_to_shared(0);
  }
}

// The pipeline's first loads stay in flight.
template <class Config>
DEVICE void await_residents() {
  if constexpr (is_async<Config>) wait_copies<Config::stages - 1, 0>();
  block_sync();
}

// The loader of a pipeline whose steps take the same rows of several tensors.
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

// The consumer of a pipeline that does all of a step's work in `step(address of its stage)`.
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

// `locate(row)` gives the Place of one of the tile's rows.
template <class Product, class Strides, class Locate>
DEVICE void store_rows(const Accumulator<Product>& results, const Strides& tensor, Locate locate) {
  store_tile(results, [&](int row, int column, const auto& values) INLINE_LAMBDA {
    const auto place = locate(row);
    store_global(tensor.data, place.offset + column, values, place.valid && column < tensor.size);
  });
}

}  // namespace ckprof
