// What the sorting launch leaves in the workspace.
//
// Route `token * top_k + choice` is in the bucket of its expert, or in bucket `experts` if its id
// is out of range. Sorted rows go by bucket, and within one by route. A row tile lies in one
// bucket.
//
//   starts           a Start for each bucket, and one more with the totals
//   row_tiles        a RowTile for each of `most_tiles`; those past the total have no rows
//   sorted_routes    each sorted row's route
//   sorted_weights   its routing weight, or 0 in the last bucket; only if there are weights
//   sorted_a         its row of A; only if asked for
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
