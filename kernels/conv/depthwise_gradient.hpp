// Backward weight for one input channel per group, as a micro-kernel of halo_gradient.hpp. Each
// thread computes a few groups of one patch with plain fp32 multiply-adds.
#pragma once

#include "conv/depthwise.hpp"
#include "conv/halo_gradient.hpp"

namespace ckprof {

template <class Config>
class DepthwiseGradientMicroKernel {
  using T = typename Config::Element;
  static constexpr int groups = Config::thread_channels;
  static constexpr int taps = unrolled_taps<Config>;

 public:
  static constexpr int slots = 1;
  using Sources = Vector<float, groups>;
  using Results = Vector<float, groups * Config::k>;

  DEVICE DepthwiseGradientMicroKernel() {
    slot_ = thread_index();
    group_ = divmod(slot_, Config::slab_groups / groups) * groups;
    filter_part_ = divmod(slot_, filter_parts<Config>);
    if (slot_ >= Config::slots) slot_ = Config::patches;
  }

  DEVICE int first_slot() const { return slot_; }
  DEVICE int filter_part() const { return filter_part_; }

  template <class AddressOf>
  DEVICE Sources read_sources(AddressOf address_of) const {
    return read_floats<T, Sources::size>(address_of(0) + group_ * int{sizeof(T)});
  }

  template <class AddressOf>
  DEVICE Results read_results(AddressOf address_of, int) const {
    return read_floats<T, Results::size>(address_of(0) + group_ * Config::k * int{sizeof(T)});
  }

  DEVICE void accumulate(int tap, const Results& results, const Sources& sources) {
    Results repeated;
    UNROLL for (int i = 0; i < Results::size; ++i) repeated.set(i, sources.get(i / Config::k));
    multiply_add_each(sums_[tap], results, repeated);
  }

  template <class Visit>
  DEVICE void for_each_sum(Visit visit) const {
    UNROLL for (int i = 0; i < Results::size; ++i) {
      UNROLL for (int tap = 0; tap < taps; ++tap) {
        visit(WeightIndex{group_ * Config::k + i, filter_part_ * taps + tap, true},
              slice<1>(sums_[tap], i));
      }
    }
  }

 private:
  int slot_, group_, filter_part_;
  Results sums_[taps] = {};
};

template <class Config>
DEVICE void depthwise_gradient(const Config& config) {
  gradient_block<DepthwiseGradientMicroKernel<Config>>(config);
}

}  // namespace ckprof
