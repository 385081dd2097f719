// Views of one tile of a strided matrix. Each starts at the tile's corner, so 32-bit offsets reach
// far enough in tensors of any size, unless their strides are huge.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

template <class T>
DEVICE Global<T> rest_of(const Global<T>& tensor, int64 first) {
  return {tensor.data + first, tensor.size - first};
}

// The K iterator of a plain reduction over `length` elements.
template <int block_k>
struct LinearKIterator {
  int k, length;

  DEVICE void advance() { k += block_k; }
};

// The view of A or B. Its lines in memory run either along k or across it.
template <class T, class Offset, bool along_k, bool repeats_edge = false>
struct OperandView {
  static constexpr bool k_contiguous = along_k;

  Global<T> tensor;
  Offset stride;
  int extent;  // Rows of A, or columns of B, that exist from the corner on.

  struct Cursor {
    Offset offset;
    int k;
  };

  // Past the edge, the cursor gets a k so large that it is invalid in every step. With
  // `repeats_edge` it takes the last line instead, whose extra results are never stored. All of a
  // thread's cursors then have the same k, which saves a register and a comparison for each.
  DEVICE Cursor cursor(int outer, int k) const {
    if constexpr (along_k && repeats_edge) return {smaller(outer, extent - 1) * stride + k, k};
    return {along_k ? outer * stride + k : k * stride + outer, outer < extent ? k : 0x7fffffff};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return {cursor.offset + (along_k ? iterator.k : iterator.k * stride),
            cursor.k < iterator.length - iterator.k};
  }
};

// The view of C, or of a tensor that the epilogue reads beside it.
template <class T, class Offset>
struct ResultView {
  Global<T> tensor;
  Offset stride;
  int rows, columns;  // Those that exist from the corner on.

  DEVICE PredicatedOffset<Offset> row(int index) const { return {index * stride, index < rows}; }
};

template <class T, class Offset>
DEVICE ResultView<T, Offset> result_view(Global<T> tensor, Offset stride, int rows, int columns) {
  return {tensor, stride, rows, columns};
}

}  // namespace ckprof
