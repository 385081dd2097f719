// An online softmax that defers rescaling the output, because wgmma is still adding the previous
// tile's P V to it while the next P is computed.
#pragma once

#include "hopper/attention_tiles.hpp"

namespace ckprof {

template <class Layout, bool natural, int rescale_threshold = 8>
class DeferredSoftmax : public OnlineSoftmax<Layout, 0, rescale_threshold, natural> {
  using Fragment = typename Layout::Sums;
  static constexpr int rows = Layout::rows_per_lane;

 public:
  // Replaces S by P. The lanes of a row exchange their maxima only if some row max must be updated.
  template <bool first, int count>
  DEVICE void step(Fragment (&scores)[count], float scale) {
    if constexpr (first) *this = {};
    float tile_max[rows];
    bool rescales = false;
    UNROLL for (int r = 0; r < rows; ++r) {
      tile_max[r] = scale * this->lane_max(scores, r);
      if constexpr (natural) {
        rescales |= tile_max[r] - this->row_max_[r] > rescale_threshold * ln_2;
      } else {
        rescales |= tile_max[r] > this->row_max_[r] + rescale_threshold;
      }
    }
    rescales_ = first || in_any_lane(rescales);
    if (rescales_) {
      UNROLL for (int r = 0; r < rows; ++r) factors_[r] =
          this->update_max(r, this->max_across_lanes(tile_max[r]));
    }
    this->exponentiate(scores, scale);
  }

  // Rescales the output to the row max of the latest step.
  template <int width>
  DEVICE void rescale_output(Fragment (&output)[width]) const {
    if (rescales_) {
      UNROLL for (int r = 0; r < rows; ++r) this->scale_row(output, r, factors_[r]);
    }
  }

 private:
  float factors_[rows];
  bool rescales_;
};

}  // namespace ckprof
