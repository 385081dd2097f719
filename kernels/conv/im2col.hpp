// The im2col matrix of x. Forward convolution multiplies it by the weights, and backward weight by
// dy. A row is the window of one output position. The columns run over the taps and, within each
// tap, over the channels of a group set. There is no padding between taps, so a 7x7 filter on 3
// channels has 147 columns.
#pragma once

#include "conv/merged_groups.hpp"

namespace ckprof {

template <class Config>
struct Im2col {
  using Offset = typename Config::Offset;

  const Config& config;
  GroupSet set;

  // An element's offset and coordinates are the sum of a term for its row and a term for its
  // column. A view computes the term that stays fixed only once, and keeps it in its cursor.
  struct Term {
    Offset offset;
    int z, y, x;
    bool valid;
  };

  DEVICE Term row(Offset output) const {
    const Offset corner = set.first_group * config.c.value;
    if constexpr (Config::pointwise) {
      return {corner + smaller<Offset>(output, config.rows - 1) * channels(), 0, 0, 0, true};
    } else {
      const auto position = position_of(config, output);
      const int z = position.z * config.depth.stride - config.depth.left_pad;
      const int y = position.y * config.height.stride - config.height.left_pad;
      const int x = position.x * config.width.stride - config.width.left_pad;
      return {corner + pixel(position.image, z, y, x), z, y, x, true};
    }
  }

  // The term of column `first + ahead`. The caller must know that this column belongs to the same
  // tap as `first`. Columns past the end wrap around.
  DEVICE Term column(int first, int ahead = 0) const {
    const int channel = (Config::pointwise ? first : divmod(first, config.tap_columns)) + ahead;
    const int x = divmod(first, config.width.taps) * config.width.dilation;
    const int y = divmod(first, config.height.taps) * config.height.dilation;
    const int z = divmod(first, config.depth.taps) * config.depth.dilation;
    const bool whole = Config::merged_groups == 1 || config.groups % Config::merged_groups == 0;
    return {pixel(0, z, y, x) + channel, z, y, x, whole || channel < set.groups * config.c.value};
  }

  DEVICE PredicatedOffset<Offset> at(const Term& row, const Term& column, bool valid) const {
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

// The K iterator of a reduction that is one flat index.
template <int block_k, class Index>
struct FlatKIterator {
  Index k, end;
  bool whole_steps;

  DEVICE bool holds(int ahead) const { return whole_steps || k + ahead < end; }
  DEVICE void advance() { k += block_k; }
};

}  // namespace ckprof
