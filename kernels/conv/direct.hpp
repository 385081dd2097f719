// Backward data for narrow groups. A row of the matrix instruction is a patch, one cell wide and
// several high; its columns are channels of dx. Groups too narrow to fill the instruction are
// merged into a bundle with block-diagonal weights.
#pragma once

#include "conv/halo.hpp"
#include "tile/fragments.hpp"

namespace ckprof {

template <class Config>
class MatrixCore {
  using T = typename Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  // What remains of the channels after whole instructions may suit a shallower one.
  using TailLayout = AtomLayout<typename Config::TailAtom, T>;
  static constexpr int bundle_k = Config::merged_groups * Config::k;
  static constexpr int bundle_c = Config::merged_groups * Config::c;
  static constexpr int whole_parts = bundle_k / Layout::depth;
  static constexpr int tail_k = bundle_k % Layout::depth;
  static constexpr int bundle_waves = ceil_div(bundle_c, Config::wave_channels);
  static constexpr int repeats = Config::wave_channels / Layout::columns;
  static constexpr int lane_channels = repeats * Layout::columns_per_lane;

 public:
  static constexpr int parts = whole_parts + (tail_k > 0);
  static constexpr int writers = Layout::rows_per_lane;

  struct Sum {
    typename Layout::Sums across[repeats];
  };

  DEVICE MatrixCore(const Config& config, int slab) {
    int wave = wave_index();
    wave_channel_ = take(wave, bundle_waves) * Config::wave_channels;
    bundle_ = take(wave, Config::slab_bundles);
    first_slot_ = wave * Layout::rows;

    const int first_k = (slab * Config::slab_bundles + bundle_) * bundle_k;
    UNROLL for (int tap = 0; tap < Config::taps; ++tap) {
      UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
        UNROLL for (int part = 0; part < whole_parts; ++part) {
          weights_[tap][repeat][part] = gather<Layout>(config, first_k, tap, repeat, part);
        }
        if constexpr (tail_k > 0) {
          tail_weights_[tap][repeat] =
              gather<TailLayout>(config, first_k, tap, repeat, whole_parts);
        }
      }
      // A weight in flight takes a whole register, so they are packed a few taps at a time.
      constexpr int batch = larger(48 / (repeats * parts * Layout::k_per_lane), 1);
      if ((tap + 1) % batch == 0) {
        UNROLL for (int done = tap + 1 - batch; done <= tap; ++done) settle_tap(done);
        schedule_barrier();
      }
    }
  }

  DEVICE int first_slot() const { return first_slot_; }
  DEVICE int reader_slot() const { return first_slot_ + reader_row<Layout>(lane_index()); }
  DEVICE int writer_slot(int i) const { return first_slot_ + Layout::sum_row(lane_index(), i); }
  DEVICE int source_channel() const { return bundle_ * bundle_k; }
  DEVICE int result_channel() const { return bundle_ * bundle_c + lane_channel(); }
  DEVICE bool has_channel(int i) const {
    return bundle_c % Config::wave_channels == 0 || lane_channel() + i < bundle_c;
  }

  template <int part>
  DEVICE auto read(int address, Constant<part>) const {
    using Part = Conditional<(part < whole_parts), Layout, TailLayout>;
    constexpr int depth = part < whole_parts ? Layout::depth : tail_k;
    typename Part::Left fragment[1] = {};
    read_left<Part, widest<T>, true>(fragment, [&](int, int k) INLINE_LAMBDA {
      // Past the bundle's end the weights are zero, so any of its own channels will do.
      const int channel = depth == Part::depth || k < depth ? part * Layout::depth + k : 0;
      return address + channel * int{sizeof(T)};
    });
    return fragment[0];
  }

  template <int part, class Left>
  DEVICE void accumulate(Sum& sum, const Left& left, int tap, Constant<part>) const {
    UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
      if constexpr (part < whole_parts) {
        Layout::multiply(sum.across[repeat], left, weights_[tap][repeat][part]);
      } else {
        TailLayout::multiply(sum.across[repeat], left, tail_weights_[tap][repeat]);
      }
    }
  }

  DEVICE Vector<float, lane_channels> results(const Sum& sum, int writer) const {
    constexpr int count = Layout::columns_per_lane;
    Vector<float, lane_channels> values;
    UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
      insert(values, repeat * count, slice<count>(sum.across[repeat], writer * count));
    }
    return values;
  }

 private:
  DEVICE void settle_tap(int tap) {
    UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
      UNROLL for (int part = 0; part < whole_parts; ++part) settle(weights_[tap][repeat][part]);
      if constexpr (tail_k > 0) settle(tail_weights_[tap][repeat]);
    }
  }

  DEVICE int lane_channel() const {
    return wave_channel_ + Layout::lane_group(lane_index()) * lane_channels;
  }

  // Channels are dealt to columns such that all results of a lane are neighbours in memory.
  DEVICE int channel_of(int repeat, int column) const {
    const int in_run = take(column, Layout::column_run);
    const int group = take(column, Layout::lane_groups);
    return wave_channel_ + group * lane_channels + repeat * Layout::columns_per_lane +
           column * Layout::column_run + in_run;
  }

  template <class Part>
  DEVICE typename Part::Right gather(const Config& config, int first_k, int tap, int repeat,
                                     int part) const {
    int group = channel_of(repeat, Part::right_column(lane_index()));
    const int channel = take(group, Config::c);
    typename Part::Right fragment{};
    UNROLL for (int i = 0; i < Part::k_per_lane; ++i) {
      const int k =
          part * Layout::depth + Part::template operand_k<Part::right_runs>(lane_index(), i);
      const bool linked = inside(k - group * Config::k, Config::k) & (k < bundle_k) &
                          (first_k + k < Config::Source::Whole::channels);
      const int offset = ((first_k + k) * Config::taps + tap) * Config::c + channel;
      fragment.set(i, load_global<1>(config.w, offset, linked).get(0));
    }
    return fragment;
  }

  int wave_channel_, bundle_, first_slot_;
  typename Layout::Right weights_[Config::taps][repeats][larger(whole_parts, 1)];
  typename TailLayout::Right tail_weights_[Config::taps][repeats];
};

template <class Config>
DEVICE void direct(const Config& config) {
  halo_block<MatrixCore<Config>>(config);
}

}  // namespace ckprof
