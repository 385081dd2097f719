// A release of CK Tile that no shipped adaptor knows. Its one kernel compiles in seconds.
#pragma once

#include <hip/hip_runtime.h>

namespace ck_tile {

namespace env {
struct CK_TILE_LOGGING {};
}  // namespace env

template <class... Parts>
void CK_TILE_ERROR(Parts&&...) {}

// A block takes one row of C, and a thread one element.
template <class Element, int columns>
struct RowGemm {
  static_assert(columns <= 64, "a row is one wave");
  static constexpr int kBlockSize = columns;

  struct Arguments {
    int n, k;
    const Element *a, *b;
    Element* c;
  };

  __device__ void operator()(Arguments given) const {
    const int row = blockIdx.z, column = blockIdx.y * columns + threadIdx.x;
    if (column >= given.n) return;
    float sum = 0;
    for (int k = 0; k < given.k; ++k) {
      sum += float(given.a[row * given.k + k]) * float(given.b[column * given.k + k]);
    }
    given.c[row * given.n + column] = sum;
  }
};

}  // namespace ck_tile
