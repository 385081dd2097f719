// Forward and backward data for narrow groups. A row of the matrix instruction is a patch, one cell
// wide and several high; its columns are result channels of one bundle.
#pragma once

#include "conv/direct_bundle.hpp"
#include "conv/halo.hpp"
#include "conv/halo_weights.hpp"
#include "tile/fragments.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

template <class Config>
class MatrixCore {
  using T = typename Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  // What remains of the channels after whole instructions may suit a shallower one.
  using TailLayout = AtomLayout<typename Config::TailAtom, T>;
  static constexpr int whole_parts = Config::bundle_sources / Layout::depth;
  static constexpr int tail = Config::bundle_sources % Layout::depth;
  static constexpr int bundle_waves = ceil_div(Config::bundle_results, Config::wave_channels);
  static constexpr int repeats = Config::wave_channels / Layout::columns;
  static constexpr int lane_channels = repeats * Layout::columns_per_lane;
  static constexpr int taps =
      Config::Depth::filter * Config::Height::filter * Config::Columns::filter;

  template <int part>
  using PartLayout = Conditional<(part < whole_parts), Layout, TailLayout>;

  // Of one tap and part.
  template <class Part>
  struct Weights {
    typename Part::Right across[repeats];
  };

 public:
  static constexpr int parts = whole_parts + (tail > 0);
  static constexpr int writers = Layout::rows_per_lane;
  static constexpr int result_channels = lane_channels;

  struct Sum {
    typename Layout::Sums across[repeats];
  };

  DEVICE MatrixCore(const Config& config, int slab) {
    int wave = wave_index();
    wave_channel_ = divmod(wave, bundle_waves) * Config::wave_channels;
    bundle_ = divmod(wave, Config::slab_bundles);
    first_slot_ = wave * Layout::rows;

    if constexpr (Config::passes_weights) {
      load_slab_weights(config, slab, [](int row, const auto& values) INLINE_LAMBDA {
        const int position = divmod(row, Config::row_weights);
        store_shared(passing_address(row, position), values);
      });
      block_sync();
    }
    for_each_constant<parts>([&](auto part) INLINE_LAMBDA {
      if constexpr (Config::shared_weights) {
        NO_UNROLL for (int tap = wave; tap < taps; tap += Config::slots / Layout::rows) {
          const auto weights = gather(config, slab, tap, part);
          for_each_piece(weights, tap, part,
                         [](int address, auto& fragment, int i, auto piece) INLINE_LAMBDA {
                           store_shared(address, slice<piece.value>(fragment, i));
                         });
        }
      } else {
        UNROLL for (int tap = 0; tap < taps; ++tap) {
          held(*this, tap, part) = gather(config, slab, tap, part);
          // A weight in flight takes a whole register, so they are packed a few taps at a time.
          constexpr int batch = larger(48 / (repeats * Layout::k_per_lane), 1);
          if ((tap + 1) % batch != 0 && tap + 1 < taps) continue;
          UNROLL for (int done = tap / batch * batch; done <= tap; ++done) {
            UNROLL for (auto& fragment : held(*this, done, part).across) settle(fragment);
          }
          schedule_barrier();
        }
      }
    });
  }

  DEVICE int first_slot() const { return first_slot_; }
  DEVICE int reader_slot() const { return first_slot_ + reader_row<Layout>(lane_index()); }
  DEVICE int writer_slot(int i) const { return first_slot_ + Layout::sum_row(lane_index(), i); }
  DEVICE int source_channel() const { return bundle_ * Config::bundle_sources; }
  DEVICE int result_channel() const { return bundle_ * Config::bundle_results + lane_channel(); }
  DEVICE bool has_channel(int i) const {
    return Config::bundle_results % Config::wave_channels == 0 ||
           lane_channel() + i < Config::bundle_results;
  }

  template <int part>
  DEVICE auto read(int address, Constant<part>) const {
    using Part = PartLayout<part>;
    constexpr int depth = part < whole_parts ? Layout::depth : tail;
    typename Part::Left fragment[1] = {};
    read_left<Part, widest<T>, true>(fragment, [&](int, int k) INLINE_LAMBDA {
      // Past the bundle's end the weights are zero, so any of its own channels will do.
      const int channel = depth == Part::depth || k < depth ? part * Layout::depth + k : 0;
      return address + channel * int{sizeof(T)};
    });
    return fragment[0];
  }

  template <int part>
  DEVICE Weights<PartLayout<part>> weights(int tap, Constant<part> constant) const {
    if constexpr (Config::shared_weights) {
      Weights<PartLayout<part>> weights{};
      for_each_piece(weights, tap, part,
                     [](int address, auto& fragment, int i, auto piece) INLINE_LAMBDA {
                       insert(fragment, i, load_shared<T, piece.value>(address));
                     });
      return weights;
    } else {
      return held(*this, tap, constant);
    }
  }

  template <class Part>
  DEVICE void accumulate(Sum& sum, const typename Part::Left& left,
                         const Weights<Part>& weights) const {
    UNROLL for (int i = 0; i < repeats; ++i) Part::multiply(sum.across[i], left, weights.across[i]);
  }

  DEVICE Vector<float, lane_channels> results(const Sum& sum, int writer) const {
    Vector<float, lane_channels> values;
    UNROLL for (int i = 0; i < lane_channels; ++i) {
      values.set(i, sum.across[i % repeats].get(writer * Layout::columns_per_lane + i / repeats));
    }
    return values;
  }

  // Weights are zero between merged groups, past the end of a bundle, and beside a folded window.
  template <int rows, int columns>
  DEVICE bool doubts_sums(const Sum (&patch)[rows][columns]) const {
    NonFiniteDetector detector;
    UNROLL for (int i = 0; i < rows * columns; ++i) {
      UNROLL for (const auto& sums : patch[i / columns][i % columns].across)
          detector.see_sums<Layout>(sums);
    }
    return detector.saw_non_finite();
  }
  DEVICE bool doubts_weights() const { return false; }

 private:
  DEVICE int lane_channel() const {
    return wave_channel_ + Layout::lane_group(lane_index()) * lane_channels;
  }

  // The channel of a column's first repeat; those of the others follow it. Channels are dealt to
  // columns such that all results of a lane are neighbours in memory.
  DEVICE int channel_of(int column) const {
    const int in_run = divmod(column, Layout::column_run);
    const int group = divmod(column, Layout::lane_groups);
    return wave_channel_ + group * lane_channels + (column * Layout::column_run + in_run) * repeats;
  }

  static DEVICE int passing_address(int row, int position) {
    return Config::weights_address + row * Config::passing_row_bytes + position * int{sizeof(T)};
  }

  template <int count>
  DEVICE Vector<T, count> fetch(const Config& config, int slab, const Link& link) const {
    int row = bundle_ * Config::merged_groups * Config::k + link.row;
    if constexpr (Config::passes_weights) {
      return link.valid ? load_shared<T, count>(passing_address(row, link.position))
                        : Vector<T, count>{};
    } else {
      row += slab * Config::slab_rows;
      return load_global<count>(config.w, row * Config::row_weights + link.position,
                                link.valid & (row < Config::weight_rows));
    }
  }

  // Neighbours in `w` are neighbouring results in backward data, and neighbouring sources forward.
  template <int part>
  DEVICE auto gather(const Config& config, int slab, int tap, Constant<part>) const {
    using Part = PartLayout<part>;
    constexpr int across = Config::transposed ? Config::weight_vector : 1;
    constexpr int along =
        smaller(Config::weight_vector / across, Part::k_per_lane / Part::right_runs);
    const int result = channel_of(Part::right_column(lane_index()));
    Weights<Part> weights{};
    UNROLL for (int repeat = 0; repeat < repeats; repeat += across) {
      UNROLL for (int i = 0; i < Part::k_per_lane; i += along) {
        const int k = Part::template operand_k<Part::right_runs>(lane_index(), i);
        const Link link = link_of<Config>(tap, part * Layout::depth + k, result + repeat);
        const auto values = fetch<across * along>(config, slab, link);
        UNROLL for (int j = 0; j < across; ++j) {
          insert(weights.across[repeat + j], i, slice<along>(values, j * along));
        }
      }
    }
    return weights;
  }

  template <class Self, int part>
  static DEVICE auto& held(Self& self, int tap, Constant<part>) {
    if constexpr (part < whole_parts) {
      return self.weights_[tap][part];
    } else {
      return self.tail_weights_[tap];
    }
  }

  // Shared weights lie as the lanes hold them, so that reading them never conflicts.
  template <class Fragments, class Visit>
  DEVICE void for_each_piece(Fragments& weights, int tap, int part, Visit visit) const {
    constexpr int size = sizeof(weights.across[0]) / sizeof(T), piece = smaller(size, widest<T>);
    constexpr int tap_elements =
        repeats * (whole_parts * Layout::Right::size + (tail ? TailLayout::Right::size : 0));
    const int owner = bundle_ * bundle_waves + wave_channel_ / Config::wave_channels;
    const int first = (owner * taps + tap) * tap_elements + part * repeats * Layout::Right::size;
    UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
      UNROLL for (int i = 0; i < size; i += piece) {
        const int element = (first + repeat * size + i) * Target::wave_size + lane_index() * piece;
        visit(Config::weights_address + element * int{sizeof(T)}, weights.across[repeat], i,
              Constant<piece>{});
      }
    }
  }

  static constexpr int held_taps = Config::shared_weights ? 1 : taps;
  int wave_channel_, bundle_, first_slot_;
  Weights<Layout> weights_[held_taps][larger(whole_parts, 1)];
  Weights<TailLayout> tail_weights_[held_taps];
};

template <class Config>
DEVICE void direct(const Config& config) {
  halo_block<MatrixCore<Config>>(config);
}

}  // namespace ckprof
