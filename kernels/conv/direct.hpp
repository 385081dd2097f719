// Forward convolution and backward data for narrow groups, as a micro-kernel of halo.hpp. Each row
// of the matrix instruction is one patch, which is one cell wide and several cells high. Its
// columns are result channels, and its k runs over source channels. Each tap is a separate
// instruction.
//
// The instruction works on a group set: `merged_groups` neighbouring groups that are multiplied as
// one dense convolution, with block-diagonal weights. A `folded` kernel has a single group with few
// channels. It fills the instruction by treating neighbouring pixels as more channels.
//
// Each wave gathers its weights once, as operands of the instruction. It keeps them in registers,
// or with `shared_weights` in shared memory.
#pragma once

#include "conv/halo.hpp"
#include "conv/halo_weights.hpp"
#include "tile/fragments.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

template <class Config>
class DirectMicroKernel {
  using T = typename Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  // The channels that remain after whole instructions may use an instruction with a smaller k.
  using TailLayout = AtomLayout<typename Config::TailAtom, T>;
  static constexpr int whole_parts = Config::set_sources / Layout::depth;
  static constexpr int tail = Config::set_sources % Layout::depth;
  static constexpr int set_waves = ceil_div(Config::set_results, Config::wave_channels);
  static constexpr int repeats = Config::wave_channels / Layout::columns;
  static constexpr int lane_channels = repeats * Layout::columns_per_lane;
  static constexpr int taps =
      Config::Depth::filter * Config::Height::filter * Config::Columns::filter;

  static constexpr int tap_elements =
      repeats * (whole_parts * Layout::Right::size + (tail ? TailLayout::Right::size : 0));
  static constexpr int weight_bytes =
      Config::shared_weights
          ? Config::slab_sets * set_waves * taps * tap_elements * Target::wave_size * sizeof(T)
          : Config::stages_weights * Config::slab_rows * Config::staged_row_bytes;
  static_assert(Config::weights_address + weight_bytes <= Config::vote_address);

  // This kernel adds zero weights between merged groups, past the end of a set, and beside a folded
  // window. A source that is not finite would make those products NaN, so the sums are watched.
  // With no such zeros, it is enough to test the weights once, while they are staged.
  static constexpr bool adds_zero_weights =
      Config::merged_groups > 1 || Config::folded || tail % TailLayout::depth != 0;
  static constexpr bool watches_sums = adds_zero_weights || !Config::stages_weights;

  template <int part>
  using PartLayout = Conditional<(part < whole_parts), Layout, TailLayout>;

  // The weights of one tap, for one part of the source channels.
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

  DEVICE DirectMicroKernel(const Config& config, int slab) {
    int wave = wave_index();
    wave_channel_ = divmod(wave, set_waves) * Config::wave_channels;
    set_ = divmod(wave, Config::slab_sets);
    first_slot_ = wave * Layout::rows;

    if constexpr (Config::stages_weights) {
      suspect_weights_ =
          load_slab_weights(config, slab, [](int row, const auto& values) INLINE_LAMBDA {
            const int position = divmod(row, Config::row_weights);
            store_shared(staged_address(row, position), values);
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
          // Each loaded weight takes a whole register until it is packed. So the weights are packed
          // after every few taps.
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
  DEVICE int source_channel() const { return set_ * Config::set_sources; }
  DEVICE int result_channel() const { return set_ * Config::set_results + lane_channel(); }
  DEVICE bool has_channel(int i) const {
    return Config::set_results % Config::wave_channels == 0 ||
           lane_channel() + i < Config::set_results;
  }

  template <int part>
  DEVICE auto read(int address, Constant<part>) const {
    using Part = PartLayout<part>;
    constexpr int depth = part < whole_parts ? Layout::depth : tail;
    typename Part::Left fragment[1] = {};
    read_left<Part, widest<T>, true>(fragment, [&](int, int k) INLINE_LAMBDA {
      // Past the end of the set the weights are zero, so any channel of the set may be read.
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

  template <int rows, int columns>
  DEVICE bool has_suspect_sums(const Sum (&patch)[rows][columns]) const {
    if constexpr (!watches_sums) return false;
    NonFiniteDetector detector;
    UNROLL for (int i = 0; i < rows * columns; ++i) {
      UNROLL for (const auto& sums : patch[i / columns][i % columns].across)
          detector.see_sums<Layout>(sums);
    }
    return detector.saw_non_finite();
  }
  DEVICE bool has_suspect_weights() const { return !watches_sums && suspect_weights_; }

 private:
  DEVICE int lane_channel() const {
    return wave_channel_ + Layout::lane_group(lane_index()) * lane_channels;
  }

  // The result channel of `column` in the first repeat. The other repeats have the channels that
  // follow it. Channels are assigned to columns so that all results of a lane are neighbours in
  // memory.
  DEVICE int channel_of(int column) const {
    const int in_run = divmod(column, Layout::column_run);
    const int group = divmod(column, Layout::lane_groups);
    return wave_channel_ + group * lane_channels + (column * Layout::column_run + in_run) * repeats;
  }

  static DEVICE int staged_address(int row, int position) {
    return Config::weights_address + row * Config::staged_row_bytes + position * int{sizeof(T)};
  }

  // Weights come from their staged copy in shared memory or, if that had no room, from `w`.
  template <int count>
  DEVICE Vector<T, count> fetch(const Config& config, int slab, const WeightIndex& weight) const {
    int row = set_ * Config::merged_groups * Config::k + weight.row;
    if constexpr (Config::stages_weights) {
      return weight.valid ? load_shared<T, count>(staged_address(row, weight.position))
                          : Vector<T, count>{};
    } else {
      row += slab * Config::slab_rows;
      return load_global<count>(config.w, row * Config::row_weights + weight.position,
                                weight.valid & (row < Config::weight_rows));
    }
  }

  // Collects this lane's operands for one tap and part. Weights that are neighbours in `w` belong
  // to neighbouring results in backward data, and to neighbouring sources in forward convolution.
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
        const WeightIndex weight =
            weight_between<Config>(tap, part * Layout::depth + k, result + repeat);
        const auto values = fetch<across * along>(config, slab, weight);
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

  // Weights in shared memory are stored in the order of the lanes, which avoids bank conflicts.
  template <class Fragments, class Visit>
  DEVICE void for_each_piece(Fragments& weights, int tap, int part, Visit visit) const {
    constexpr int size = sizeof(weights.across[0]) / sizeof(T), piece = smaller(size, widest<T>);
    const int owner = set_ * set_waves + wave_channel_ / Config::wave_channels;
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
  int wave_channel_, set_, first_slot_;
  bool suspect_weights_ = false;
  Weights<Layout> weights_[held_taps][larger(whole_parts, 1)];
  Weights<TailLayout> tail_weights_[held_taps];
};

template <class Config>
DEVICE void direct(const Config& config) {
  halo_block<DirectMicroKernel<Config>>(config);
}

}  // namespace ckprof
