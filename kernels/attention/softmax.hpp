// The online softmax. Each tile of scores S becomes P at once, relative to the running row max.
// When the row max grows, the row sum and the output so far are scaled down to match.
#pragma once

#include "tile/atom.hpp"
#include "tile/lanes.hpp"

namespace ckprof {

inline constexpr float log2_e = 1.44269504f, ln_2 = 0.693147181f;

// The softmax state of a lane's rows in one MMA row block. P = 2^(scale * S - row_max), where the
// scale is positive and a masked score is minus infinity.
//
// The row max is lowered by `max_offset`, so the largest element of P is 2^max_offset and fp8 uses
// its whole range. Rescaling is lazy: the row max is updated only when an element of P would be
// 2^rescale_threshold times larger than that, which is rare after the first few tiles.
//
// An added bias may be any finite number, so multiplying it by log2(e) could overflow. In that case
// the scores and the row max stay in `natural` units with a scale of 1, and only their differences
// are converted to base 2.
template <class Layout, int max_offset, int rescale_threshold, bool natural = false>
class OnlineSoftmax {
 protected:
  using Fragment = typename Layout::Sums;
  static constexpr int rows = Layout::rows_per_lane, columns = Layout::columns_per_lane;
  static constexpr int group_stride = Layout::swapped ? Layout::lane_rows : 1;

 public:
  // The row max starts finite, so that subtracting it from a masked score does not give NaN.
  DEVICE OnlineSoftmax() { UNROLL for (float& row_max : row_max_) row_max = lowest_float; }

  // One softmax step. It replaces S by P, and rescales the output so far if the row max changes.
  template <int repeats, int count, int width>
  static DEVICE void step(OnlineSoftmax (&all)[repeats], Fragment (&scores)[repeats][count],
                          Fragment (&output)[repeats][width], float scale) {
    float tile_max[repeats][rows];
    bool rescales = rescale_threshold == 0;
    UNROLL for (int down = 0; down < repeats; ++down) {
      UNROLL for (int r = 0; r < rows; ++r) {
        tile_max[down][r] = scale * max_across_lanes(lane_max(scores[down], r));
        if constexpr (natural) {
          rescales |= tile_max[down][r] - all[down].row_max_[r] > rescale_threshold * ln_2;
        } else {
          if constexpr (max_offset > 0) tile_max[down][r] -= max_offset;
          rescales |= tile_max[down][r] > all[down].row_max_[r] + rescale_threshold;
        }
      }
    }
    if (rescales) {
      UNROLL for (int down = 0; down < repeats; ++down) {
        UNROLL for (int r = 0; r < rows; ++r) {
          scale_row(output[down], r, all[down].update_max(r, tile_max[down][r]));
        }
      }
    }
    UNROLL for (int down = 0; down < repeats; ++down) all[down].exponentiate(scores[down], scale);
  }

  // Adds a sink logit to a row's softmax, after the last tile. It acts as a key whose value is
  // zero.
  template <int width>
  DEVICE void add_sink(Fragment (&output)[width], int r, float logit) {
    const float score = natural ? logit : logit * log2_e;
    scale_row(output, r, update_max(r, natural ? score : score - max_offset));
    const float excess = score - row_max_[r];
    const float weight = power_of_two(natural ? excess * log2_e + max_offset : excess);
    row_sum_[r] += weight / Layout::lane_groups;
  }

  // Divides the output by the row sum, after the last tile. A row that saw no key stays zero.
  template <int width>
  DEVICE void normalise(Fragment (&output)[width], float gain) {
    UNROLL for (int r = 0; r < rows; ++r) {
      row_sum_[r] = sum_across_lanes<Layout::lane_groups, group_stride>(row_sum_[r]);
      scale_row(output, r, row_sum_[r] == 0 ? 0 : gain * reciprocal(row_sum_[r]));
    }
  }

  // Valid after `normalise`. It is minus infinity for a row that saw no key.
  DEVICE float log_sum_exp(int r) const {
    return natural ? row_max_[r] + log_of_sum(r) : (row_max_[r] + binary_log(row_sum_[r])) * ln_2;
  }

  // The rounding error of `log_sum_exp`. With a huge bias, that is all of log(row sum).
  DEVICE float remainder(int r) const {
    static_assert(natural);
    return row_sum_[r] == 0 ? 0 : (row_max_[r] - log_sum_exp(r)) + log_of_sum(r);
  }

 protected:
  DEVICE float log_of_sum(int r) const { return (binary_log(row_sum_[r]) - max_offset) * ln_2; }

  template <int count>
  static DEVICE float lane_max(const Fragment (&scores)[count], int r) {
    float value = scores[0].get(r * columns);
    UNROLL for (int i = 1; i < count * columns; ++i) {
      value = maximum(value, scores[i / columns].get(r * columns + i % columns));
    }
    return value;
  }

  static DEVICE float max_across_lanes(float value) {
    const auto larger_of = [](float a, float b) INLINE_LAMBDA { return maximum(a, b); };
    return across_lanes<Layout::lane_groups, group_stride>(value, larger_of);
  }

  // Returns the factor by which the row's output so far must be rescaled.
  DEVICE float update_max(int r, float tile_max) {
    const float row_max = maximum(row_max_[r], tile_max), decrease = row_max_[r] - row_max;
    const float factor = power_of_two(natural ? decrease * log2_e : decrease);
    row_max_[r] = row_max;
    row_sum_[r] *= factor;
    return factor;
  }

  template <int count>
  DEVICE void exponentiate(Fragment (&scores)[count], float scale) {
    UNROLL for (int i = 0; i < count * Fragment::size; ++i) {
      const int r = i % Fragment::size / columns;
      float& score = scores[i / Fragment::size].words[i % Fragment::size];
      const float excess = score * scale - row_max_[r];
      score = power_of_two(natural ? excess * log2_e + max_offset : excess);
      row_sum_[r] += score;
    }
  }

  template <int width>
  static DEVICE void scale_row(Fragment (&output)[width], int r, float factor) {
    UNROLL for (int i = 0; i < width * columns; ++i) {
      output[i / columns].words[r * columns + i % columns] *= factor;
    }
  }

  float row_max_[rows];
  float row_sum_[rows] = {};  // Covers only this lane's columns until `normalise`.
};

}  // namespace ckprof
