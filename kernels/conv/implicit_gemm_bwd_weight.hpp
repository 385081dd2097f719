// Backward weight as one GEMM per bundle of groups: the transpose of dy, times im2col. A row is a
// channel of dy, a column is one of im2col, and k runs over the output positions of all images.
#pragma once

#include "conv/im2col.hpp"
#include "tile/gemm_block.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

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

template <class Config>
struct TapView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = false;

  const Global<typename Config::Element>& tensor;
  Im2col<Config> matrix;
  int first_column;

  struct Cursor {
    typename Im2col<Config>::Share column;
    int k;
  };

  DEVICE Cursor cursor(int column, int k) const {
    auto share = matrix.column(first_column + column);
    share.valid &= first_column + column < matrix.config.im2col_columns;
    return {share, k};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    return matrix.at(matrix.row(iterator.k + cursor.k), cursor.column, iterator.holds(cursor.k));
  }
};

// Keeps the products of a group's dy with its own x, so merged groups never mix.
template <class Config>
struct DiagonalStore {
  const Config& config;
  Bundle bundle;
  int64 copy;
  int first_row, first_column;

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    row += first_row;
    column += first_column;
    bool valid = row < bundle.groups * config.k.value && column < config.im2col_columns;
    if constexpr (Config::merged_groups > 1) {
      int group = row, tap = column;
      divmod(group, config.k);
      const int channel = divmod(tap, config.tap_columns) - group * config.c.value;
      valid &= inside(channel, config.c.value);
      column = tap * config.c.value + channel;
    }
    const int64 filter = bundle.first_group * config.k.value + row;
    store_global(config.dw, copy + filter * config.filter_size + column, values, valid);
  }
};

template <class Config>
DEVICE void implicit_gemm_bwd_weight(const Config& config) {
  using Offset = typename Config::Offset;
  constexpr int block_k = Config::block_k;

  // Slices come last, so blocks that read the same pixels run at the same time.
  int slice = block_index();
  const int first_column = divmod(slice, config.column_tiles) * Config::BTile::extent;
  const int first_row = divmod(slice, config.row_tiles) * Config::ATile::extent;
  const Bundle bundle = take_bundle(slice, config);

  const StepRange steps = slice_of(config.steps, slice, config.slices);
  const FlatKIterator<block_k, Offset> iterator{Offset{steps.first} * block_k, config.rows, false};
  const ChannelView<Config> gradient{config.dy, bundle.first_group * config.k.value + first_row,
                                     config.groups * config.k.value,
                                     bundle.groups * config.k.value - first_row};
  const TapView<Config> taps{config.x, {config, bundle}, first_column};
  const int64 copy = int64{slice} * (config.groups * config.k.value) * config.filter_size;
  gemm_block<Config>(gradient, taps, iterator, steps.count,
                     DiagonalStore<Config>{config, bundle, copy, first_row, first_column});
}

}  // namespace ckprof
