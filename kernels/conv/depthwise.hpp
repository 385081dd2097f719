// Backward data for one input channel per group. There is no matrix in it, so each thread takes a
// few channels of one patch and uses plain fp32 multiply-adds.
#pragma once

#include "conv/halo.hpp"

namespace ckprof {

template <class Config>
class ScalarCore {
  using T = typename Config::Element;
  static constexpr int channels = Config::thread_channels;
  // With a channel multiplier, each channel of dx sums over k neighbouring ones of dy.
  static constexpr int sources = channels * Config::k;
  using Sources = Vector<float, sources>;

 public:
  static constexpr int parts = 1;
  static constexpr int writers = 1;
  using Sum = Vector<float, channels>;

  DEVICE ScalarCore(const Config& config, int slab) {
    slot_ = thread_index();
    channel_ = take(slot_, Config::Result::channels / channels) * channels;
    if (slot_ >= Config::slots) slot_ = Config::patches;

    const int first = slab * Config::Source::channels + source_channel();
    const bool exists = first < Config::Source::Whole::channels;
    UNROLL for (int i = 0; i < sources; ++i) {
      UNROLL for (int tap = 0; tap < Config::taps; ++tap) {
        const auto weight = load_global<1>(config.w, (first + i) * Config::taps + tap, exists);
        weights_[tap].set(i, to_float(weight.get(0)));
      }
    }
  }

  DEVICE int first_slot() const { return slot_; }
  DEVICE int reader_slot() const { return slot_; }
  DEVICE int writer_slot(int) const { return slot_; }
  DEVICE int source_channel() const { return channel_ * Config::k; }
  DEVICE int result_channel() const { return channel_; }
  DEVICE bool has_channel(int) const { return true; }

  DEVICE Sources read(int address, int) const {
    constexpr int piece = smaller(sources & -sources, widest<T>);
    Sources values;
    UNROLL for (int i = 0; i < sources; i += piece) {
      insert(values, i, widen(load_shared<T, piece>(address + i * int{sizeof(T)})));
    }
    return values;
  }

  DEVICE void accumulate(Sum& sum, const Sources& values, int tap, int) const {
    if constexpr (Config::k == 1) {
      multiply_add_each(sum, values, weights_[tap]);
    } else {
      UNROLL for (int i = 0; i < sources; ++i) {
        sum.words[i / Config::k] += values.words[i] * weights_[tap].words[i];
      }
    }
  }

  DEVICE Sum results(const Sum& sum, int) const { return sum; }

 private:
  int slot_, channel_;
  Sources weights_[Config::taps];
};

template <class Config>
DEVICE void depthwise(const Config& config) {
  halo_block<ScalarCore<Config>>(config);
}

}  // namespace ckprof
