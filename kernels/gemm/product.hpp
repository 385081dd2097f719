// One output tile of a GEMM: where it lies, and the views of its operands and its result.
//
// A config has a table of `products`. A plain GEMM's table has one entry, which has batch strides.
// A grouped GEMM's has an entry for each group, and no batch strides.
#pragma once

#include "tile/fusion.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"
#include "tile/strided_view.hpp"

namespace ckprof {

template <class Config>
struct ProductTile {
  using Offset = typename Config::Offset;
  static constexpr int rows = Config::ATile::extent, columns = Config::BTile::extent;

  const Config& config;
  const typename Config::Products& product;
  int first_row, first_column, batch;

  // A cluster takes `Config::stacked` consecutive tiles, which lie above each other. The last ones
  // may lie past the last row.
  DEVICE ProductTile(const Config& config, int tile)
      : config(config), product(owner(config, tile)) {
    const int down = ceil_div(product.m, rows * Config::stacked) * Config::stacked;
    const int across = ceil_div(product.n, columns);
    const TilePosition position = rasterise<rows>(tile - product.first_tile, down, across);
    batch = position.matrix;
    first_row = position.row * rows;
    first_column = position.column * columns;
  }

  // For a kernel that has a single product, and finds its tile in a quicker way.
  DEVICE ProductTile(const Config& config, int row, int column, int batch)
      : config(config),
        product(config.products[0]),
        first_row(row * rows),
        first_column(column * columns),
        batch(batch) {}

  DEVICE int steps() const { return ceil_div(product.k, Config::block_k); }
  DEVICE int rows_left() const { return product.m - first_row; }
  DEVICE int columns_left() const { return product.n - first_column; }

  // These make it a tile of `ScaleView`; see scaled_gemm/scales.hpp.
  static constexpr int column_run = columns;
  DEVICE int depth() const { return product.k; }
  DEVICE int batch_of_a() const { return batch; }
  DEVICE int batch_of_b() const { return batch; }
  DEVICE bool has_row(int row) const { return row < rows_left(); }
  DEVICE bool has_column(int column) const { return column < columns_left(); }
  DEVICE uint32 row_in_a(uint32 row) const { return first_row + row; }
  DEVICE uint32 column_in_b(uint32 column) const { return first_column + column; }

  template <class Operand, bool repeats_edge = false, class Matrix>
  DEVICE auto operand(const Matrix& matrix, int first, int left) const {
    constexpr bool along_k = Operand::source_k_contiguous;
    return OperandView<typename decltype(Matrix::tensor)::Element, Offset, along_k, repeats_edge>{
        from(matrix, along_k ? first : 0, along_k ? 0 : first), static_cast<Offset>(matrix.stride),
        left};
  }

  // Calls use(write), with a writer that applies the epilogue and stores to C.
  template <class Use>
  DEVICE void with_writer(Use use) const {
    using Fusion = typename Config::Fusion;
    const auto c = result(product.c);
    auto d0 = c, d1 = c;
    if constexpr (Fusion::tensors > 0) d0 = result(product.d0);
    if constexpr (Fusion::tensors > 1) d1 = result(product.d1);
    use(FusedStore<Fusion, decltype(d0)>{config.fusion, c, d0, d1});
  }

 private:
  static DEVICE const typename Config::Products& owner(const Config& config, int tile) {
    int index = 0;
    UNROLL for (int i = 1; i < Config::capacity; ++i) index +=
        tile >= config.products[i].first_tile;
    return config.products[index];
  }

  template <class Matrix>
  DEVICE auto from(const Matrix& matrix, int line, int position) const {
    int64 corner = line * matrix.stride + position;
    if constexpr (present<decltype(product.inner_count)>) {
      int outer = batch;
      corner += divmod(outer, product.inner_count) * matrix.inner;
      corner += outer * matrix.outer;
    }
    return rest_of(matrix.tensor, corner);
  }

  template <class Matrix>
  DEVICE auto result(const Matrix& matrix) const {
    return result_view(from(matrix, first_row, first_column), static_cast<Offset>(matrix.stride),
                       rows_left(), columns_left());
  }
};

}  // namespace ckprof
