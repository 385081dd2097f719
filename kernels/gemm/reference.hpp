// GEMM in fp64, to check the tuned kernels on large problems. From the tile library it uses only
// the fused expression, so it cannot share their indexing faults.
#pragma once

#include "tile/fusion.hpp"

namespace ckprof {

template <class Config, class Matrix>
DEVICE int64 offset_in(const Config& config, const Matrix& matrix, int64 batch, int row,
                       int column) {
  return batch / config.inner_count * matrix.outer + batch % config.inner_count * matrix.inner +
         row * matrix.row + column * matrix.column;
}

template <class Config>
struct PlainElements {
  const Config& config;

  template <class Matrix>
  DEVICE float of(const Matrix& matrix, int64 batch, int row, int column) const {
    const int64 offset = offset_in(config, matrix, batch, row, column);
    return to_float(load_global<1>(matrix.tensor, offset, true).get(0));
  }
  DEVICE double a(int64 batch, int row, int k) const { return of(config.a, batch, row, k); }
  DEVICE double b(int64 batch, int k, int column) const { return of(config.b, batch, k, column); }
};

// Reads single elements of A and B, with any scales applied.
template <class T>
concept ReadsOperands = requires(const T& elements, int64 batch, int i) {
  double{elements.a(batch, i, i)};
  double{elements.b(batch, i, i)};
};

// Each thread computes 4 by 4 elements of a tile, which lie 16 apart.
template <class Config, ReadsOperands Elements>
DEVICE void reference_products(const Config& config, const Elements& elements) {
  const PlainElements<Config> plain{config};
  using Sum = SumOf<typename Config::Element>;
  constexpr int tile = Config::tile, depth = Config::depth, side = 16, each = tile / side;
  static_assert(2 * depth * (tile + 1) * sizeof(double) <= Config::shared_bytes);
  const int y = thread_index() / side, x = thread_index() % side;
  const int across = ceil_div(config.n, tile), down = ceil_div(config.m, tile);
  const auto slot = [](int operand, int k, int outer) {
    return ((operand * depth + k) * (tile + 1) + outer) * 8;
  };

  for (int64 index = block_index(); index < config.tiles; index += block_count()) {
    const int first_column = index % across * tile, first_row = index / across % down * tile;
    const int64 batch = index / across / down;

    double sums[each][each] = {};
    for (int first_k = 0; first_k < config.k; first_k += depth) {
      block_sync();
      for (int outer = y; outer < tile; outer += side) {
        const int row = first_row + outer, column = first_column + outer, k = first_k + x;
        const double a = row < config.m && k < config.k ? elements.a(batch, row, k) : 0;
        const double b = column < config.n && k < config.k ? elements.b(batch, k, column) : 0;
        store_shared(slot(0, x, outer), Vector<double, 1>{{a}});
        store_shared(slot(1, x, outer), Vector<double, 1>{{b}});
      }
      block_sync();
      for (int k = 0; k < depth; ++k) {
        double a[each], b[each];
        UNROLL for (int i = 0; i < each; ++i) {
          a[i] = load_shared<double, 1>(slot(0, k, y + i * side)).get(0);
          b[i] = load_shared<double, 1>(slot(1, k, x + i * side)).get(0);
        }
        UNROLL for (int i = 0; i < each; ++i) {
          UNROLL for (int j = 0; j < each; ++j) sums[i][j] += a[i] * b[j];
        }
      }
    }

    UNROLL for (int i = 0; i < each * each; ++i) {
      const int row = first_row + y + i / each * side, column = first_column + x + i % each * side;
      if (row >= config.m || column >= config.n) continue;
      Addends<float, 1> addends{};
      constexpr int tensors = Config::Fusion::tensors;
      if constexpr (tensors > 0) addends.d0.set(0, plain.of(config.d0, batch, row, column));
      if constexpr (tensors > 1) addends.d1.set(0, plain.of(config.d1, batch, row, column));
      // An integer sum is converted through int64, so that it wraps around as on the matrix unit.
      using Wide = Conditional<is_same<Sum, int32>, int64, double>;
      const Vector<Sum, 1> sum{{static_cast<Sum>(static_cast<Wide>(sums[i / each][i % each]))}};
      store_global(config.c.tensor, offset_in(config, config.c, batch, row, column),
                   fuse<Sum>(config.fusion, sum, addends), true);
    }
  }
}

template <class Config>
DEVICE void reference_gemm(const Config& config) {
  reference_products(config, PlainElements<Config>{config});
}

}  // namespace ckprof
