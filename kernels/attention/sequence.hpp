// Where one sequence of an attention problem lies, and which of its keys each query sees. The
// config's members come from `registry/ops/fmha/geometry.py`.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// From `first` up to, but not including, `end`. It may be empty either way round.
struct Range {
  int first, end;

  DEVICE bool empty() const { return first >= end; }

  // The tiles of `size` that hold any of it. Neither bound may be negative.
  DEVICE Range tiles(uint32 size) const {
    if (empty()) return {0, 0};
    return {static_cast<int>(first / size), static_cast<int>(ceil_div<uint32>(end, size))};
  }
};

template <class Config>
struct Sequence {
  static constexpr bool masked = requires { Config::mask; };

  int batch;  // The tensors' first index.
  int first_query = 0, queries, first_key = 0, keys;
  int lowest = 0, highest = 0;  // Under a mask, of `key - query`.

  Sequence() = default;

  DEVICE Sequence(const Config& config, int index)
      : batch(Config::packed ? 0 : index), queries(config.queries), keys(config.keys) {
    if constexpr (requires { config.table; }) {
      // The table is the caller's. Whatever it holds, the sequence stays inside the tensors.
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
  DEVICE Range keys_of(Range rows) const {
    rows.end = smaller(rows.end, queries);
    if (rows.empty()) return {0, 0};
    if constexpr (!masked) return {0, keys};
    return {larger(rows.first + lowest, 0), smaller(rows.end + highest, keys)};
  }

  // The queries that see at least one of these keys.
  DEVICE Range queries_of(Range columns) const {
    columns.end = smaller(columns.end, keys);
    if (columns.empty()) return {0, 0};
    if constexpr (!masked) return {0, queries};
    return {larger(columns.first - highest, 0), smaller(columns.end - lowest, queries)};
  }

  // Whether all these keys exist, and the mask hides none of them from these queries.
  DEVICE bool sees_all(Range rows, Range columns) const {
    if (columns.end > keys) return false;
    return !masked ||
           (columns.first - rows.end >= lowest - 1 && columns.end - rows.first <= highest + 1);
  }
};

// In a tensor of `head_strides`. `row` counts from the tensor's start, not the sequence's.
template <class Strides>
DEVICE int64 row_offset(const Strides& tensor, int batch, int head, int row) {
  return batch * tensor.batch_stride + head * tensor.head_stride + row * tensor.row_stride;
}

}  // namespace ckprof
