// x as the matrix that forward multiplies by the weights, and backward weight by dy. A row is the
// window of one output. Its columns run over the taps and, within each, over a bundle's channels,
// with no padding between taps: a 7x7 stem of 3 channels has 147 columns.
#pragma once

#include "conv/bundle.hpp"

namespace ckprof {

template <class Config>
struct Im2col {
  using Offset = typename Config::Offset;

  const Config& config;
  Bundle bundle;

  // An element is the sum of its row's and its column's share. A view keeps the one that stays
  // fixed in its cursor.
  struct Share {
    Offset offset;
    int z, y, x;
    bool valid;
  };

  DEVICE Share row(Offset output) const {
    const Offset corner = bundle.first_group * config.c.value;
    if constexpr (Config::pointwise) {
      return {corner + smaller<Offset>(output, config.rows - 1) * channels(), 0, 0, 0, true};
    } else {
      const auto cell = cell_of(config, output);
      const int z = cell.z * config.depth.stride - config.depth.left_pad;
      const int y = cell.y * config.height.stride - config.height.left_pad;
      const int x = cell.x * config.width.stride - config.width.left_pad;
      return {corner + pixel(cell.image, z, y, x), z, y, x, true};
    }
  }

  // Of column `first + ahead`, where the caller knows that both belong to one tap. Columns past the
  // end wrap around.
  DEVICE Share column(int first, int ahead = 0) const {
    const int channel = (Config::pointwise ? first : divmod(first, config.tap_columns)) + ahead;
    const int x = divmod(first, config.width.taps) * config.width.dilation;
    const int y = divmod(first, config.height.taps) * config.height.dilation;
    const int z = divmod(first, config.depth.taps) * config.depth.dilation;
    const bool whole = Config::merged_groups == 1 || config.groups % Config::merged_groups == 0;
    return {pixel(0, z, y, x) + channel, z, y, x,
            whole || channel < bundle.groups * config.c.value};
  }

  DEVICE PredicatedOffset<Offset> at(const Share& row, const Share& column, bool valid) const {
    return {row.offset + column.offset,
            static_cast<bool>(valid & column.valid & exists(config.depth, row.z + column.z) &
                              exists(config.height, row.y + column.y) &
                              exists(config.width, row.x + column.x))};
  }

 private:
  template <class Axis>
  static DEVICE bool exists(const Axis& axis, int input) {
    return Axis::unpadded || inside(input, axis.input);
  }

  DEVICE Offset channels() const { return config.groups * config.c.value; }

  DEVICE Offset pixel(Offset image, int z, int y, int x) const {
    return flatten(image, z, config.depth.input, y, config.height.input, x, config.width.input) *
           channels();
  }
};

// Leads views along a reduction that is one flat index.
template <int block_k, class Index>
struct FlatKIterator {
  Index k, end;
  bool whole_steps;

  DEVICE bool holds(int ahead) const { return whole_steps || k + ahead < end; }
  DEVICE void advance() { k += block_k; }
};

}  // namespace ckprof
