// Views of a tile of a plain row-major matrix.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// This is both a result view and an operand view whose columns are k. The K iterator must give `k`,
// the first column of its step, and `holds(k)`, which says whether the step's column k exists.
template <class T, class Offset>
struct MatrixView {
  static constexpr bool k_contiguous = true;

  const Global<T>& tensor;
  Offset corner;
  Offset row_stride;
  Offset rows;  // The rows that exist from the corner on.
  int columns;

  DEVICE PredicatedOffset<Offset> row(int index) const {
    return {corner + smaller<Offset>(index, rows - 1) * row_stride, index < rows};
  }

  struct Cursor {
    Offset offset;
    int k;
  };

  // Rows past the end repeat the last one. Their results are never stored.
  DEVICE Cursor cursor(int index, int k) const { return {row(index).offset + k, k}; }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return {cursor.offset + iterator.k, iterator.holds(cursor.k)};
  }
};

}  // namespace ckprof
