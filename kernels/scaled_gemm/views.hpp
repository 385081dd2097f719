// Views of operands that are packed or preshuffled. Both kinds run along k.
#pragma once

#include "gemm/product.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

// Preshuffled weights lie in strips of 16 columns. A strip holds one 16-byte chunk of each column,
// then the next chunk of each, and so on. Four chunks of each column make a panel.
template <class T>
struct Shuffle {
  static constexpr int strip = 16, chunk = widest<T>, panel_chunks = 4;
  static constexpr int chunk_depth = 128 / bits_of<T>, panel_depth = panel_chunks * chunk_depth;
  // For int4, words of eight consecutive k go to the chunks of a panel in turn.
  static constexpr int run = is_same<T, shuffled_int4> ? 8 : chunk_depth;

  // The k of a chunk's element, counted from the start of the panel.
  static DEVICE int k_of(int chunk_index, int element) {
    return (element / run * panel_chunks + chunk_index) * run + element % run;
  }
};

// `bits` is the size of one unit of k: a number's width, or 8 for a copy that counts bytes.
template <class T, class Offset, int bits, bool shuffled>
struct PackedView {
  static constexpr bool k_contiguous = true;

  Global<T> tensor;
  Offset stride;
  int extent;

  struct Cursor {
    Offset offset;
    int k;
  };

  DEVICE Cursor cursor(int outer, int k) const {
    const int within = shuffled ? outer % Order::strip : 0;
    return {(outer - within) * stride + within * Order::chunk + offset_of(k),
            outer < extent ? k : 0x7fffffff};
  }

  // The offsets add up because a step is a power of two, or a whole number of panels.
  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return {cursor.offset + offset_of(iterator.k), cursor.k < iterator.length - iterator.k};
  }

 private:
  using Order = Shuffle<T>;

  static DEVICE Offset offset_of(uint32 k) {
    const uint32 stored = bits == 6 ? k / 4 * 3 : bits == 4 ? k / 2 : k;
    if constexpr (!shuffled) return stored;
    constexpr uint32 run = Order::run * bits_of<T> / (8 * sizeof(T));
    constexpr uint32 round = Order::panel_chunks * run, panel = Order::panel_chunks * Order::chunk;
    const uint32 chunk = stored / panel * Order::panel_chunks + stored % round / run;
    return Offset{Order::strip * Order::chunk} * chunk + stored % panel / round * run +
           stored % run;
  }
};

template <bool shuffled, bool counts_bytes, class T, class Offset, bool along_k>
DEVICE auto stored_view(const OperandView<T, Offset, along_k>& lines) {
  if constexpr (!shuffled && bits_of<T> >= 8) {
    return lines;
  } else {
    using Stored = Conditional<shuffled && is_same<T, packed_int4>, shuffled_int4, T>;
    return PackedView<Stored, Offset, counts_bytes ? 8 : bits_of<T>, shuffled>{
        {reinterpret_cast<Stored*>(lines.tensor.data), lines.tensor.size},
        lines.stride,
        lines.extent};
  }
}

template <bool counts_bytes = false, class Config>
DEVICE auto view_of_a(const ProductTile<Config>& tile) {
  return stored_view<false, counts_bytes>(tile.template operand<typename Config::ATile>(
      tile.product.a, tile.first_row, tile.rows_left()));
}

template <bool counts_bytes = false, class Config>
DEVICE auto view_of_b(const ProductTile<Config>& tile) {
  return stored_view<Config::preshuffled, counts_bytes>(
      tile.template operand<typename Config::BTile>(tile.product.b, tile.first_column,
                                                    tile.columns_left()));
}

// The loader of a pipeline, for one operand.
template <class Config, class Operand, class View>
struct OperandLoader {
  using Copy = TileCopy<Config, Operand, View>;
  static constexpr int copies = Copy::copies;
  static_assert(OperandTile<Config, Operand>::end <= Config::stage_bytes);

  Copy copy;
  LinearKIterator<Config::block_k> iterator;

  DEVICE OperandLoader(const View& view, LinearKIterator<Config::block_k> iterator)
      : copy(view), iterator(iterator) {}

  DEVICE void fetch(int stage) {
    copy.fetch(stage * Config::stage_bytes, iterator);
    iterator.advance();
  }

  DEVICE void store_to_shared(int stage) const {
    copy.store_to_shared(stage * Config::stage_bytes);
  }
};

}  // namespace ckprof
