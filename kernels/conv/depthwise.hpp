// Forward convolution and backward data for one input channel per group, as a micro-kernel of
// halo.hpp. There is no matrix product here, so each thread computes a few groups of one patch with
// plain fp32 multiply-adds. The weights are widened to fp32 in shared memory, tap by tap. They
// either stay there or move on to registers.
#pragma once

#include "conv/halo.hpp"
#include "conv/halo_weights.hpp"

namespace ckprof {

template <class T, int count>
DEVICE Vector<float, count> read_floats(int address) {
  constexpr int piece = smaller(count & -count, widest<T>);
  Vector<float, count> values;
  UNROLL for (int i = 0; i < count; i += piece) {
    insert(values, i, widen(load_shared<T, piece>(address + i * int{sizeof(T)})));
  }
  return values;
}

template <class Config>
class DepthwiseMicroKernel {
  using T = typename Config::Element;
  static constexpr int groups = Config::thread_channels;
  // With a channel multiplier, a group has k weights per tap, and k sources or k results.
  static constexpr int source_width = Config::Source::group_channels;
  static constexpr int result_width = Config::Result::group_channels;
  static constexpr int taps = Config::row_weights;
  using Sources = Vector<float, groups * source_width>;
  using Weights = Vector<float, groups * Config::k>;
  static_assert(Config::weights_address + taps * Config::slab_rows * sizeof(float) <=
                Config::vote_address);

 public:
  static constexpr int parts = 1;
  static constexpr int writers = 1;
  static constexpr int result_channels = groups * result_width;
  using Sum = Vector<float, result_channels>;

  DEVICE DepthwiseMicroKernel(const Config& config, int slab) {
    slot_ = thread_index();
    group_ = divmod(slot_, Config::slab_groups / groups) * groups;
    if (slot_ >= Config::slots) slot_ = Config::patches;

    suspect_weights_ =
        load_slab_weights(config, slab, [](int first, const auto& values) INLINE_LAMBDA {
          UNROLL for (int i = 0; i < Config::weight_load_vector; ++i) {
            int row = first + i;
            const int tap = divmod(row, taps);
            store_shared(weight_address(tap, row), widen(slice<1>(values, i)));
          }
        });
    if constexpr (!Config::shared_weights) {
      block_sync();
      UNROLL for (int tap = 0; tap < taps; ++tap) weights_[tap] = read_weights(tap);
    }
  }

  DEVICE int first_slot() const { return slot_; }
  DEVICE int reader_slot() const { return slot_; }
  DEVICE int writer_slot(int) const { return slot_; }
  DEVICE int source_channel() const { return group_ * source_width; }
  DEVICE int result_channel() const { return group_ * result_width; }
  DEVICE bool has_channel(int) const { return true; }

  DEVICE Sources read(int address, int) const { return read_floats<T, Sources::size>(address); }

  DEVICE Weights weights(int tap, int) const {
    return Config::shared_weights ? read_weights(tap) : weights_[tap];
  }

  DEVICE void accumulate(Sum& sum, const Sources& values, const Weights& weights) const {
    if constexpr (Config::k == 1) {
      multiply_add_each(sum, values, weights);
    } else {
      UNROLL for (int i = 0; i < Weights::size; ++i) {
        sum.words[i / source_width] += values.words[i / result_width] * weights.words[i];
      }
    }
  }

  DEVICE Sum results(const Sum& sum, int) const { return sum; }

  // This kernel adds no zero weights of its own. A sum can therefore be wrong only where a weight
  // that is not finite is multiplied by the zeros around the sources.
  template <int rows, int columns>
  DEVICE bool has_suspect_sums(const Sum (&)[rows][columns]) const {
    return false;
  }
  DEVICE bool has_suspect_weights() const { return suspect_weights_; }

 private:
  static DEVICE int weight_address(int tap, int row) {
    return Config::weights_address + (tap * Config::slab_rows + row) * int{sizeof(float)};
  }

  DEVICE Weights read_weights(int tap) const {
    return read_floats<float, Weights::size>(weight_address(tap, group_ * Config::k));
  }

  int slot_, group_;
  bool suspect_weights_;
  Weights weights_[Config::shared_weights ? 1 : taps];
};

template <class Config>
DEVICE void depthwise(const Config& config) {
  halo_block<DepthwiseMicroKernel<Config>>(config);
}

}  // namespace ckprof
