// What the sorting launch leaves in the workspace.
//
// A route is one token's choice of one expert, and has the number `token * top_k + choice`. It
// belongs to the bucket of its expert, or to bucket `experts` if its id is out of range. Rows are
// sorted by bucket, and within a bucket by route. A row tile never spans two buckets.
//
//   starts           a Start for each bucket, and one more with the totals
//   row_tiles        a RowTile for each of `most_tiles`; those past the total have no rows
//   sorted_routes    each sorted row's route
//   sorted_weights   its routing weight, or 0 in the last bucket; absent without weights
//   sorted_a         its row of A; absent if the GEMM gathers A itself
//   sorted_scales    the scales of that row; absent unless each row of A has its own
#pragma once

#include "tile/index.hpp"

namespace ckprof {

struct Start {
  int row, tile;
};

struct RowTile {
  int bucket, first_row, rows, unused;
};

template <class Record, class T>
DEVICE Record load_record(const Global<T>& table, int64 index) {
  constexpr int words = sizeof(Record) / sizeof(T);
  return bit_cast<Record>(load_global<words>(table, index * words, true));
}

template <class Record, class T>
DEVICE void store_record(const Global<T>& table, int64 index, const Record& record) {
  constexpr int words = sizeof(Record) / sizeof(T);
  store_global(table, index * words, bit_cast<Vector<T, words>>(record), true);
}

}  // namespace ckprof
