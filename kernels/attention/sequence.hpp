// The position and lengths of one sequence, and the keys that the mask leaves visible to each
// query. The config's members come from `registry/ops/fmha/geometry.py`.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// A half-open range. It is also empty if `first` is greater than `end`.
struct Range {
  int first, end;

  DEVICE bool empty() const { return first >= end; }

  // The tiles of `size` elements that overlap this range. Neither bound may be negative.
  DEVICE Range tiles(uint32 size) const {
    if (empty()) return {0, 0};
    return {static_cast<int>(first / size), static_cast<int>(ceil_div<uint32>(end, size))};
  }
};

// The tiles that a block visits, numbered without a gap. Tiles of sink keys take the numbers just
// below those of the window's tiles.
template <bool has_sinks>
struct VisitedTiles : Range {
  int window = 0;   // The first key of the window's first tile.
  int skipped = 0;  // The keys between the last tile of sinks and that one.

  // The true position of a tile, given its number times its size.
  DEVICE int start_of(int position) const {
    return has_sinks && position < window ? position - skipped : position;
  }
};

template <class Config>
struct Sequence {
  static constexpr bool masked = present<decltype(Config::mask)>;
  static constexpr bool has_sinks = present<decltype(Config::sink_keys)>;
  using Tiles = VisitedTiles<has_sinks>;

  int batch;  // The index along the tensors' batch axis.
  int first_query = 0, queries, first_key = 0, keys;
  int lowest = 0, highest = 0;  // The bounds that a mask puts on `key - query`.
  int sinks = 0;                // The first keys, to which `lowest` does not apply.

  Sequence() = default;

  DEVICE Sequence(const Config& config, int index)
      : batch(Config::packed ? 0 : index), queries(config.queries), keys(config.keys) {
    if constexpr (present<decltype(config.table)>) {
      // The caller supplies the table, so its values are clamped to stay inside the tensors.
      const auto row = load_global<4>(config.table.rows, 4 * index, true);
      const auto clamped = [](int value, int most) { return larger(smaller(value, most), 0); };
      first_query = clamped(row.get(0), config.table.query_rows);
      queries = clamped(row.get(1), smaller(queries, config.table.query_rows - first_query));
      first_key = clamped(row.get(2), config.table.key_rows);
      keys = clamped(row.get(3), smaller(keys, config.table.key_rows - first_key));
    }
    if constexpr (masked) {
      const int diagonal = config.mask.from_bottom ? keys - queries : 0;
      lowest = diagonal - config.mask.left;
      highest = diagonal + config.mask.right;
    }
    if constexpr (has_sinks) sinks = smaller(config.sink_keys, keys);
  }

  // The keys that lie in the window of at least one of these queries.
  DEVICE Range visible_keys(Range rows) const {
    rows.end = smaller(rows.end, queries);
    if (rows.empty()) return {0, 0};
    if constexpr (!masked) return {0, keys};
    return {larger(rows.first + lowest, 0), smaller(rows.end + highest, keys)};
  }

  // The number of sink keys that at least one of these queries sees.
  DEVICE int visible_sinks(Range rows) const {
    rows.end = smaller(rows.end, queries);
    return rows.empty() ? 0 : larger(smaller(rows.end + highest, sinks), 0);
  }

  // The tiles of `size` keys that these queries need.
  DEVICE Tiles key_tiles(Range rows, int size) const {
    const Range window = visible_keys(rows).tiles(size);
    if constexpr (!has_sinks) return {window};
    const Range of_sinks = Range{0, visible_sinks(rows)}.tiles(size);
    if (window.empty()) return {of_sinks};
    const int first = larger(window.first - of_sinks.end, 0);
    return {{first, window.end}, window.first * size, first * size};
  }

  // The queries that see at least one of these keys.
  DEVICE Range visible_queries(Range columns) const {
    columns.end = smaller(columns.end, keys);
    if (columns.empty()) return {0, 0};
    if constexpr (!masked) return {0, queries};
    if (has_sinks && columns.first < sinks) return {larger(columns.first - highest, 0), queries};
    return {larger(columns.first - highest, 0), smaller(columns.end - lowest, queries)};
  }

  // Whether all these keys exist, and the mask hides none of them from these queries.
  DEVICE bool is_unmasked(Range rows, Range columns) const {
    if (columns.end > keys) return false;
    if constexpr (has_sinks) {
      if (columns.end <= sinks) return columns.end - rows.first <= highest + 1;
      columns.first = larger(columns.first, sinks);
    }
    return !masked ||
           (columns.first - rows.end >= lowest - 1 && columns.end - rows.first <= highest + 1);
  }
};

// The offset of a row in a tensor described by `head_strides`. `row` counts from the start of the
// tensor, not of the sequence.
template <class Strides>
DEVICE int64 row_offset(const Strides& tensor, int batch, int head, int row) {
  return batch * tensor.batch_stride + head * tensor.head_stride + row * tensor.row_stride;
}

}  // namespace ckprof
