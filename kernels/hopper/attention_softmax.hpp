// The running softmax of a wave's 16 rows, of which each lane holds parts of two.
#pragma once

#include "hopper/attention_tiles.hpp"

namespace ckprof {

// Weights are 2^(scaled score - shift). The shift is a row's maximum at some earlier tile, and
// moves only once a score exceeds it by `slack`. Most tiles then need no exchange between lanes,
// and leave the sums of values as they are.
class RunningSoftmax {
  static constexpr float slack = 8;

 public:
  // Replaces scores by their weights. The `first` tile begins new rows.
  template <bool first, int blocks>
  DEVICE void weigh(Vector<float, 4> (&scores)[blocks], float scale_log2) {
    float highest[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      highest[r] =
          scale_log2 * fold(scores, r, [](float a, float b) { return maximum<false>(a, b); });
      // Finite, so that a hidden score less the shift is never NaN.
      if constexpr (first) shift_[r] = -0x1p126f;
    }
    moved_ = first || in_any_lane(highest[0] > shift_[0] + slack || highest[1] > shift_[1] + slack);
    if (moved_) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const float shift = across_row(maximum<false>(highest[r], shift_[r]),
                                       [](float a, float b) { return maximum<false>(a, b); });
        if constexpr (!first) total_[r] *= factor_[r] = power_of_two(shift_[r] - shift);
        shift_[r] = shift;
      }
    }
    UNROLL for (int i = 0; i < 4 * blocks; ++i) {
      float& score = scores[i / 4].words[i % 4];
      score = power_of_two(score * scale_log2 - shift_[i % 4 / 2]);
    }
    UNROLL for (int r = 0; r < 2; ++r) {
      const float sum = fold(scores, r, [](float a, float b) { return a + b; });
      total_[r] = first ? sum : total_[r] + sum;
    }
  }

  // Brings sums of earlier weights to the shift of the latest ones.
  template <int blocks>
  DEVICE void follow(Vector<float, 4> (&sums)[blocks]) const {
    if (moved_) scale_rows(sums, factor_);
  }

  // Divides by the weights' total, and calls `keep(r, log-sum-exp)`. A row without keys stays zero.
  template <int blocks, class Keep>
  DEVICE void normalise(Vector<float, 4> (&sums)[blocks], Keep keep) const {
    float factors[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      const float total = across_row(total_[r], [](float a, float b) { return a + b; });
      factors[r] = total == 0 ? 0 : reciprocal(total);
      keep(r, (shift_[r] + binary_log(total)) * ln_2);
    }
    scale_rows(sums, factors);
  }

 private:
  // In two chains, which hides half of the latency.
  template <int blocks, class Join>
  static DEVICE float fold(const Vector<float, 4> (&values)[blocks], int r, Join join) {
    float even = values[0].words[2 * r], odd = values[0].words[2 * r + 1];
    UNROLL for (int i = 1; i < blocks; ++i) {
      even = join(even, values[i].words[2 * r]);
      odd = join(odd, values[i].words[2 * r + 1]);
    }
    return join(even, odd);
  }

  template <class Join>
  static DEVICE float across_row(float value, Join join) {
    return across_lanes<4, 1>(value, join);
  }

  template <int blocks>
  static DEVICE void scale_rows(Vector<float, 4> (&sums)[blocks], const float (&factors)[2]) {
    UNROLL for (int i = 0; i < 4 * blocks; ++i) sums[i / 4].words[i % 4] *= factors[i % 4 / 2];
  }

  float shift_[2], total_[2], factor_[2];
  bool moved_;
};

}  // namespace ckprof
