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
//
// An added bias may be any finite number, which log2(e) could overflow. Scores and shifts then stay
// in `natural` units with a scale of 1, and only their differences are brought to base 2.
template <class Layout, int weight_bits, int slack, bool natural = false>
class OnlineSoftmax {
 protected:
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
        wanted[down][r] = scale * row_peak(own_peak(scores[down], r));
        if constexpr (natural) {
          moves |= wanted[down][r] - all[down].shift_[r] > slack * ln_2;
        } else {
          if constexpr (weight_bits > 0) wanted[down][r] -= weight_bits;
          moves |= wanted[down][r] > all[down].shift_[r] + slack;
        }
      }
    }
    if (moves) {
      UNROLL for (int down = 0; down < repeats; ++down) {
        UNROLL for (int r = 0; r < rows; ++r) {
          scale_row(results[down], r, all[down].move(r, wanted[down][r]));
        }
      }
    }
    UNROLL for (int down = 0; down < repeats; ++down) all[down].take_powers(scores[down], scale);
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
  DEVICE float log_sum_exp(int r) const {
    return natural ? shift_[r] + log_of_total(r) : (shift_[r] + binary_log(total_[r])) * ln_2;
  }

  // What rounding took from `log_sum_exp`. Beside a huge bias, that is the whole logarithm.
  DEVICE float remainder(int r) const {
    static_assert(natural);
    return total_[r] == 0 ? 0 : (shift_[r] - log_sum_exp(r)) + log_of_total(r);
  }

 protected:
  DEVICE float log_of_total(int r) const { return (binary_log(total_[r]) - weight_bits) * ln_2; }

  template <int count>
  static DEVICE float own_peak(const Sums (&scores)[count], int r) {
    float own = scores[0].get(r * columns);
    UNROLL for (int i = 1; i < count * columns; ++i) {
      own = maximum(own, scores[i / columns].get(r * columns + i % columns));
    }
    return own;
  }

  static DEVICE float row_peak(float own) {
    const auto most = [](float a, float b) INLINE_LAMBDA { return maximum(a, b); };
    return across_lanes<Layout::lane_groups, group_stride>(own, most);
  }

  // Returns the factor that the row's results so far need.
  DEVICE float move(int r, float wanted) {
    const float shift = maximum(shift_[r], wanted), drop = shift_[r] - shift;
    const float factor = power_of_two(natural ? drop * log2_e : drop);
    shift_[r] = shift;
    total_[r] *= factor;
    return factor;
  }

  template <int count>
  DEVICE void take_powers(Sums (&scores)[count], float scale) {
    UNROLL for (int i = 0; i < count * Sums::size; ++i) {
      const int r = i % Sums::size / columns;
      float& score = scores[i / Sums::size].words[i % Sums::size];
      const float excess = score * scale - shift_[r];
      score = power_of_two(natural ? excess * log2_e + weight_bits : excess);
      total_[r] += score;
    }
  }

  template <int width>
  static DEVICE void scale_row(Sums (&results)[width], int r, float factor) {
    UNROLL for (int i = 0; i < width * columns; ++i) {
      results[i / columns].words[r * columns + i % columns] *= factor;
    }
  }

  float shift_[rows];
  float total_[rows] = {};  // Of this lane's columns, until `normalise`.
};

}  // namespace ckprof
