// Backward weight for one input channel per group, by plain fp32 multiply-adds. Each thread takes
// a few groups of one patch.
#pragma once

#include "conv/depthwise.hpp"
#include "conv/halo_gradient.hpp"

namespace ckprof {

template <class Config>
class ScalarGradientCore {
  using T = typename Config::Element;
  static constexpr int groups = Config::thread_channels;
  static constexpr int taps = unrolled_taps<Config>;

 public:
  static constexpr int slots = 1;
  using Sources = Vector<float, groups>;
  using Results = Vector<float, groups * Config::k>;

  DEVICE ScalarGradientCore() {
    slot_ = thread_index();
    group_ = divmod(slot_, Config::slab_groups / groups) * groups;
    share_ = divmod(slot_, tap_shares<Config>);
    if (slot_ >= Config::slots) slot_ = Config::patches;
  }

  DEVICE int first_slot() const { return slot_; }
  DEVICE int share() const { return share_; }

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
        visit(Link{group_ * Config::k + i, share_ * taps + tap, true}, slice<1>(sums_[tap], i));
      }
    }
  }

 private:
  int slot_, group_, share_;
  Results sums_[taps] = {};
};

template <class Config>
DEVICE void depthwise_gradient(const Config& config) {
  gradient_block<ScalarGradientCore<Config>>(config);
}

}  // namespace ckprof
