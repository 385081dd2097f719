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

template <class Config>
struct Sequence {
  static constexpr bool masked = present<decltype(Config::mask)>;

  int batch;  // The index along the tensors' batch axis.
  int first_query = 0, queries, first_key = 0, keys;
  int lowest = 0, highest = 0;  // The bounds that a mask puts on `key - query`.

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
  }

  // The keys that at least one of these queries sees.
  DEVICE Range visible_keys(Range rows) const {
    rows.end = smaller(rows.end, queries);
    if (rows.empty()) return {0, 0};
    if constexpr (!masked) return {0, keys};
    return {larger(rows.first + lowest, 0), smaller(rows.end + highest, keys)};
  }

  // The queries that see at least one of these keys.
  DEVICE Range visible_queries(Range columns) const {
    columns.end = smaller(columns.end, keys);
    if (columns.empty()) return {0, 0};
    if constexpr (!masked) return {0, queries};
    return {larger(columns.first - highest, 0), smaller(columns.end - lowest, queries)};
  }

  // Whether all these keys exist, and the mask hides none of them from these queries.
  DEVICE bool is_unmasked(Range rows, Range columns) const {
    if (columns.end > keys) return false;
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
