// Backward weight as one GEMM for each group set. M runs over the channels of dy, N over the
// columns of the im2col matrix, and K over the output positions of all images.
#pragma once

#include "conv/im2col.hpp"
#include "tile/gemm_block.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// A is the transpose of dy.
template <class Config>
struct ChannelView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = false;

  const Global<typename Config::Element>& tensor;
  Offset corner, stride;
  int rows;

  struct Cursor {
    Offset offset;
    int k;
    bool valid;
  };

  DEVICE Cursor cursor(int row, int k) const { return {corner + row + k * stride, k, row < rows}; }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return {cursor.offset + iterator.k * stride, cursor.valid && iterator.holds(cursor.k)};
  }
};

// B is the im2col matrix of x.
template <class Config>
struct TapView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = false;

  const Global<typename Config::Element>& tensor;
  Im2col<Config> matrix;
  int first_column;

  struct Cursor {
    typename Im2col<Config>::Term column;
    int k;
  };

  DEVICE Cursor cursor(int column, int k) const {
    auto term = matrix.column(first_column + column);
    term.valid &= first_column + column < matrix.config.im2col_columns;
    return {term, k};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return matrix.at(matrix.row(iterator.k + cursor.k), cursor.column, iterator.holds(cursor.k));
  }
};

// Stores only the products of a group's dy with the same group's x, so merged groups never mix.
template <class Config>
struct DiagonalStore {
  const Config& config;
  GroupSet set;
  int64 copy;
  int first_row, first_column;

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    row += first_row;
    column += first_column;
    bool valid = row < set.groups * config.k.value && column < config.im2col_columns;
    if constexpr (Config::merged_groups > 1) {
      int group = row, tap = column;
      divmod(group, config.k);
      const int channel = divmod(tap, config.tap_columns) - group * config.c.value;
      valid &= inside(channel, config.c.value);
      column = tap * config.c.value + channel;
    }
    const int64 filter = set.first_group * config.k.value + row;
    store_global(config.dw, copy + filter * config.filter_size + column, values, valid);
  }
};

template <class Config>
DEVICE void implicit_gemm_bwd_weight(const Config& config) {
  using Offset = typename Config::Offset;
  constexpr int block_k = Config::block_k;

  // The split-K slice varies slowest, so blocks that read the same pixels run at the same time.
  int slice = ordered_block_index();
  const int first_column = divmod(slice, config.column_tiles) * Config::BTile::extent;
  const int first_row = divmod(slice, config.row_tiles) * Config::ATile::extent;
  const GroupSet set = decode_group_set(slice, config);

  const StepRange steps = slice_of(config.steps, slice, config.slices);
  const FlatKIterator<block_k, Offset> iterator{Offset{steps.first} * block_k, config.rows, false};
  const ChannelView<Config> gradient{config.dy, set.first_group * config.k.value + first_row,
                                     config.groups * config.k.value,
                                     set.groups * config.k.value - first_row};
  const TapView<Config> taps{config.x, {config, set}, first_column};
  const int64 copy = int64{slice} * (config.groups * config.k.value) * config.filter_size;
  gemm_block<Config>(gradient, taps, iterator, steps.count,
                     DiagonalStore<Config>{config, set, copy, first_row, first_column});
}

}  // namespace ckprof
