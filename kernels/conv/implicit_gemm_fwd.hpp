// Forward convolution as one GEMM for each group set. M runs over the output positions of all
// images, N over the channels of y, and K over the columns of the im2col matrix.
#pragma once

#include "conv/exact_gemm.hpp"
#include "conv/im2col.hpp"
#include "tile/fusion.hpp"
#include "tile/matrix_view.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// A is the im2col matrix of x.
template <class Config>
struct WindowView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = true;

  const Global<typename Config::Element>& tensor;
  Im2col<Config> matrix;
  Offset first_row;

  struct Cursor {
    typename Im2col<Config>::Term row;
    int k;
  };

  DEVICE Cursor cursor(int row, int k) const { return {matrix.row(first_row + row), k}; }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    // Where no step spans two taps, all lanes share the work of finding the tap.
    const auto column = Config::steps_fit_taps ? matrix.column(iterator.k, cursor.k)
                                               : matrix.column(iterator.k + cursor.k);
    return matrix.at(cursor.row, column, iterator.holds(cursor.k));
  }
};

// B is the weights of the group set, with zeros between the channels of different groups.
template <class Config>
struct FilterView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = true;

  const Global<typename Config::Element>& tensor;
  const Config& config;
  GroupSet set;
  int first_column;

  struct Cursor {
    Offset offset;
    int k;
    int first_channel;  // The first input channel of this column's group, within the set.
  };

  // Columns past the end repeat the last one. Their results are never stored.
  DEVICE Cursor cursor(int column, int k) const {
    int group = smaller(first_column + column, set.groups * config.k.value - 1);
    const Offset filter = set.first_group * config.k.value + group;
    divmod(group, config.k);
    return {filter * config.filter_size, k, group * config.c.value};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    if constexpr (Config::merged_groups == 1) {
      return {cursor.offset + cursor.k + iterator.k, iterator.holds(cursor.k)};
    } else {
      int tap = iterator.k + cursor.k;
      const int channel = divmod(tap, config.tap_columns) - cursor.first_channel;
      return {cursor.offset + tap * config.c.value + channel,
              inside(channel, config.c.value) && iterator.holds(cursor.k)};
    }
  }
};

template <class Config>
DEVICE void implicit_gemm_fwd(const Config& config) {
  using Offset = typename Config::Offset;
  constexpr int block_k = Config::block_k;

  // The row tile varies slowest, so blocks that read the same pixels of x run at the same time.
  int rest = ordered_block_index();
  const int first_column = divmod(rest, config.column_tiles) * Config::BTile::extent;
  const GroupSet set = decode_group_set(rest, config);
  const int slice = divmod(rest, config.slices);
  const Offset first_row = Offset{rest} * Config::ATile::extent;

  const StepRange steps =
      slice_of(ceil_div(config.im2col_columns, block_k), slice, config.slices.value);
  const FlatKIterator<block_k, int> iterator{steps.first * block_k, config.im2col_columns,
                                             Config::steps_fit_taps};
  const WindowView<Config> windows{config.x, {config, set}, first_row};
  const FilterView<Config> filters{config.w, config, set, first_column};

  const Offset rows = config.rows - first_row, stride = config.groups * config.k.value;
  const Offset channel = set.first_group * config.k.value + first_column;
  const int columns = set.groups * config.k.value - first_column;
  const MatrixView<typename Config::CTile::Element, Offset> output{
      config.y, slice * Offset{config.slice_size} + first_row * stride + channel, stride, rows,
      columns};
  const MatrixView<typename Config::Element, Offset> bias{config.bias, channel, 0, rows, columns};
  const FusedStore<typename Config::Fusion, decltype(output), decltype(bias)> write{
      config.fusion, output, bias, bias};
  exact_gemm_block<Config, (Config::merged_groups > 1)>(windows, filters, iterator, steps.count,
                                                        output, write);
}

}  // namespace ckprof
