// The tensors of backward data as the three matrices of one phase's GEMM. A row is a cell of one
// image, a column is a channel of dx, and k runs over taps and channels of dy.
#pragma once

#include "conv/bundle.hpp"
#include "conv/phase.hpp"

namespace ckprof {

template <class Config>
struct GradientView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = true;

  const Config& config;
  const Global<typename Config::Element>& tensor;
  const Phase& phase;
  Bundle bundle;
  Offset first_row;

  struct Cursor {
    Offset offset;
    int z, y, x, k;
  };

  DEVICE Cursor cursor(int row, int k) const {
    const auto cell = cell_of(config, first_row + row);
    const int z = cell.z + phase.z.first_distance;
    const int y = cell.y + phase.y.first_distance;
    const int x = cell.x + phase.x.first_distance;
    return {pixel(cell.image, z, y, x) + bundle.first_group * config.k + k, z, y, x, k};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    const int back_z = iterator.z * config.depth.output_step;
    const int back_y = iterator.y * config.height.output_step;
    const int back_x = iterator.x * config.width.output_step;
    const bool valid = exists(config.depth, cursor.z - back_z) &
                       exists(config.height, cursor.y - back_y) &
                       exists(config.width, cursor.x - back_x) & iterator.holds(cursor.k);
    return {cursor.offset + (iterator.k - pixel(0, back_z, back_y, back_x)), valid};
  }

 private:
  template <class Axis>
  static DEVICE bool exists(const Axis& axis, int output) {
    return Axis::pointwise || inside(output, axis.output);
  }

  DEVICE Offset pixel(Offset image, int z, int y, int x) const {
    return flatten(image, z, config.depth.output, y, config.height.output, x, config.width.output) *
           (config.groups * config.k);
  }
};

template <class Config>
struct WeightView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = false;

  const Config& config;
  const Global<typename Config::Element>& tensor;
  const Phase& phase;
  Bundle bundle;
  int first_column;

  struct Cursor {
    Offset offset;
    int k;
    int group;  // Within the bundle.
  };

  DEVICE Cursor cursor(int column, int k) const {
    int group = first_column + column;
    const int channel = divmod(group, config.c);
    const Offset first_k = bundle.first_group * config.k + k;
    return {weight(first_k, phase.z.first_tap, phase.y.first_tap, phase.x.first_tap) + channel, k,
            group};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    const Offset step =
        weight(iterator.k, iterator.z * config.depth.tap_step, iterator.y * config.height.tap_step,
               iterator.x * config.width.tap_step);
    // Columns past the bundle's end wrap around to real weights. Their results are never stored.
    const bool on_diagonal = Config::merged_groups == 1 ||
                             inside(iterator.k + cursor.k - cursor.group * config.k, config.k);
    return {cursor.offset + step, on_diagonal && iterator.holds(cursor.k)};
  }

 private:
  DEVICE Offset weight(Offset k, int z, int y, int x) const {
    return flatten(k, z, config.depth.filter, y, config.height.filter, x, config.width.filter) *
           config.c.value;
  }
};

template <class Config>
struct PhaseOutputView {
  using Offset = typename Config::Offset;

  const Config& config;
  const Global<typename Config::CTile::Element>& tensor;
  const Phase& phase;
  Offset corner;  // Of the tile's first column in the first pixel.
  Offset first_row;
  int columns;

  DEVICE PredicatedOffset<Offset> row(int index) const {
    const auto cell = cell_of(config, first_row + index);
    const int z = cell.z * config.depth.stride + phase.z.remainder;
    const int y = cell.y * config.height.stride + phase.y.remainder;
    const int x = cell.x * config.width.stride + phase.x.remainder;
    const Offset pixel =
        flatten(cell.image, z, config.depth.input, y, config.height.input, x, config.width.input);
    const bool valid = first_row + index < config.rows && z < config.depth.input &&
                       y < config.height.input && x < config.width.input;
    return {corner + (valid ? pixel : 0) * (config.groups * config.c.value), valid};
  }
};

}  // namespace ckprof
