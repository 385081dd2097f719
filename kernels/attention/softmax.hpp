// The online softmax: each tile of scores becomes weights at once, relative to the largest score so
// far, and what was summed before is scaled down when a larger one comes.
#pragma once

#include "tile/atom.hpp"
#include "tile/lanes.hpp"

namespace ckprof {

inline constexpr float log2_e = 1.44269504f, ln_2 = 0.693147181f;

// For the rows that a lane holds of one row of matrix instructions. Weights are
// `2^(scale * score - shift)`. The scale is positive, and a hidden score is minus infinity.
//
// When a row's shift moves, its largest weight becomes `2^weight_bits`, which lets a narrow type
// use its whole range. It moves only once a weight would be `2^slack` times that, so after the
// first tiles the results seldom need scaling.
template <class Layout, int weight_bits, int slack>
class OnlineSoftmax {
  using Sums = typename Layout::Sums;
  static constexpr int rows = Layout::rows_per_lane, columns = Layout::columns_per_lane;
  static constexpr int group_stride = Layout::swapped ? Layout::lane_rows : 1;

 public:
  // Shifts start finite, so that subtracting one from a hidden score gives no NaN.
  DEVICE OnlineSoftmax() { UNROLL for (float& shift : shift_) shift = lowest_float; }

  // Replaces scores by weights, and brings the results so far to the same shifts.
  template <int repeats, int count, int width>
  static DEVICE void weigh(OnlineSoftmax (&all)[repeats], Sums (&scores)[repeats][count],
                           Sums (&results)[repeats][width], float scale) {
    float wanted[repeats][rows];
    bool moves = slack == 0;
    UNROLL for (int down = 0; down < repeats; ++down) {
      UNROLL for (int r = 0; r < rows; ++r) {
        wanted[down][r] = scale * peak(scores[down], r);
        if constexpr (weight_bits > 0) wanted[down][r] -= weight_bits;
        moves |= wanted[down][r] > all[down].shift_[r] + slack;
      }
    }
    if (moves) {
      UNROLL for (int down = 0; down < repeats; ++down) all[down].move(wanted[down], results[down]);
    }
    UNROLL for (int down = 0; down < repeats; ++down) {
      UNROLL for (Sums& sums : scores[down]) {
        UNROLL for (int i = 0; i < Sums::size; ++i) {
          sums.words[i] = power_of_two(sums.words[i] * scale - all[down].shift_[i / columns]);
          all[down].total_[i / columns] += sums.words[i];
        }
      }
    }
  }

  // Once, after the last tile. A row that saw no key stays zero.
  template <int width>
  DEVICE void normalise(Sums (&results)[width], float gain) {
    UNROLL for (int r = 0; r < rows; ++r) {
      total_[r] = sum_across_lanes<Layout::lane_groups, group_stride>(total_[r]);
      scale_row(results, r, total_[r] == 0 ? 0 : gain * reciprocal(total_[r]));
    }
  }

  // After `normalise`. It is minus infinity for a row that saw no key.
  DEVICE float log_sum_exp(int r) const { return (shift_[r] + binary_log(total_[r])) * ln_2; }

 private:
  template <int count>
  static DEVICE float peak(const Sums (&scores)[count], int r) {
    const auto most = [](float a, float b) INLINE_LAMBDA { return maximum(a, b); };
    float own = scores[0].get(r * columns);
    UNROLL for (int i = 1; i < count * columns; ++i) {
      own = most(own, scores[i / columns].get(r * columns + i % columns));
    }
    return across_lanes<Layout::lane_groups, group_stride>(own, most);
  }

  template <int width>
  DEVICE void move(const float (&wanted)[rows], Sums (&results)[width]) {
    UNROLL for (int r = 0; r < rows; ++r) {
      const float shift = maximum(shift_[r], wanted[r]), factor = power_of_two(shift_[r] - shift);
      shift_[r] = shift;
      total_[r] *= factor;
      scale_row(results, r, factor);
    }
  }

  template <int width>
  static DEVICE void scale_row(Sums (&results)[width], int r, float factor) {
    UNROLL for (Sums& sums : results) {
      UNROLL for (int i = 0; i < columns; ++i) sums.words[r * columns + i] *= factor;
    }
  }

  float shift_[rows];
  float total_[rows] = {};  // Of this lane's columns, until `normalise`.
};

}  // namespace ckprof
