// The online softmax in pieces of a few instructions, which a loop can place among its matrix
// instructions. A step finds the row max, and then turns each score into an exponent and that into
// a weight. Rescaling the output is deferred, because the previous step's P V is still being added.
#pragma once

#include "attention/softmax.hpp"

namespace ckprof {

// Forces a number to be computed here, as `settle` does for a vector.
DEVICE float settled(float value) {
  Vector<float, 1> one = {{value}};
  settle(one);
  return one.get(0);
}

// It serves AMD's layouts, in which a lane has one row of each MMA row block.
template <class Layout, int rescale_threshold, bool natural>
class PiecewiseSoftmax : public OnlineSoftmax<Layout, 0, rescale_threshold, natural> {
  using Base = OnlineSoftmax<Layout, 0, rescale_threshold, natural>;
  static constexpr int stride = Base::group_stride;
  static_assert(Base::rows == 1);

 public:
  DEVICE void observe(bool is_first, float a, float b) {
    tile_max_ = maximum(is_first ? a : maximum(tile_max_, a), b);
  }

  // The exchange goes through LDS on CDNA, so its result is not used before `raise_max`.
  DEVICE void exchange_max() {
    other_max_ = bit_cast<float>(from_lane_xor<stride>(bit_cast<uint32>(tile_max_)));
  }

  // The row max stays unless the tile's exceeds it by the threshold. This takes no branch.
  DEVICE void raise_max(float scale) {
    const auto larger_of = [](float a, float b) INLINE_LAMBDA { return maximum(a, b); };
    const float tile_max = scale * across_lanes<Layout::lane_groups / 2, 2 * stride>(
                                       maximum(tile_max_, other_max_), larger_of);
    const float row_max = this->row_max_[0];
    const bool rises = tile_max - row_max > rescale_threshold * (natural ? ln_2 : 1);
    factor_ = settled(this->update_max(0, rises ? tile_max : row_max));
  }

  DEVICE float exponent(float score, float scale) const {
    return (score * scale - this->row_max_[0]) * (natural ? log2_e : 1);
  }

  DEVICE void add_weight(float weight) { this->row_sum_[0] = settled(this->row_sum_[0] + weight); }

  // Brings the output to the row max of the latest step. That is rare after the first few tiles.
  template <int width>
  DEVICE void rescale_output(typename Layout::Sums (&output)[width]) const {
    if (__builtin_expect(factor_ != 1, false)) this->scale_row(output, 0, factor_);
  }

 private:
  float tile_max_ = 0, other_max_ = 0, factor_ = 1;
};

}  // namespace ckprof
