// The online softmax for results that are still being summed while the next weights are made.
#pragma once

#include "hopper/attention_tiles.hpp"

namespace ckprof {

template <class Layout, int slack = 8>
class DeferredSoftmax : public OnlineSoftmax<Layout, 0, slack> {
  using Sums = typename Layout::Sums;
  static constexpr int rows = Layout::rows_per_lane;

 public:
  // Replaces scores by weights. While no shift moves, the lanes of a row need not compare theirs.
  template <bool first, int count>
  DEVICE void weigh(Sums (&scores)[count], float scale) {
    if constexpr (first) *this = {};
    float wanted[rows];
    bool moves = false;
    UNROLL for (int r = 0; r < rows; ++r) {
      wanted[r] = scale * this->own_peak(scores, r);
      moves |= wanted[r] > this->shift_[r] + slack;
    }
    moved_ = first || in_any_lane(moves);
    if (moved_) {
      UNROLL for (int r = 0; r < rows; ++r) factors_[r] = this->move(r, this->row_peak(wanted[r]));
    }
    this->take_powers(scores, scale);
  }

  // Brings the results of the earlier weights to the shifts of the latest ones.
  template <int width>
  DEVICE void follow(Sums (&results)[width]) const {
    if (moved_) {
      UNROLL for (int r = 0; r < rows; ++r) this->scale_row(results, r, factors_[r]);
    }
  }

 private:
  float factors_[rows];
  bool moved_;
};

}  // namespace ckprof
