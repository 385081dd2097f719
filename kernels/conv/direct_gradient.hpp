// Backward weight for narrow groups, as a micro-kernel of halo_gradient.hpp. The rows of the matrix
// instruction are channels of dy, and its columns are channels of x. Its k runs over patches, each
// one cell wide and several cells high. Groups are merged as in direct.hpp; the products between
// different groups of a set are computed and then dropped.
#pragma once

#include "conv/halo_gradient.hpp"
#include "tile/fragments.hpp"

namespace ckprof {

template <class Config>
class DirectGradientMicroKernel {
  using T = typename Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  static constexpr int row_repeats = Config::wave_results / Layout::rows;
  static constexpr int column_repeats = Config::wave_sources / Layout::columns;
  static constexpr int taps = unrolled_taps<Config>;

 public:
  static constexpr int slots = Layout::depth;

  struct Results {
    typename Layout::Left down[row_repeats][1];
  };
  struct Sources {
    typename Layout::Right across[column_repeats][1];
  };

  DEVICE DirectGradientMicroKernel() {
    int wave = wave_index();
    source_ =
        divmod(wave, ceil_div(Config::set_sources, Config::wave_sources)) * Config::wave_sources;
    result_ =
        divmod(wave, ceil_div(Config::set_results, Config::wave_results)) * Config::wave_results;
    set_ = divmod(wave, Config::slab_sets);
    filter_part_ = divmod(wave, filter_parts<Config>);
    first_slot_ = wave * slots;
  }

  DEVICE int first_slot() const { return first_slot_; }
  DEVICE int filter_part() const { return filter_part_; }

  template <class AddressOf>
  DEVICE Sources read_sources(AddressOf address_of) const {
    Sources sources{};
    read_right<Layout, widest<T>, false>(sources.across, [&](int column, int k) INLINE_LAMBDA {
      return address_of(k) + offset_of<Config::set_sources, Config::wave_sources>(source_ + column);
    });
    return sources;
  }

  template <class AddressOf>
  DEVICE Results read_results(AddressOf address_of, int patches) const {
    Results results{};
    UNROLL for (int i = 0; i < row_repeats; ++i) {
      read_left<Layout, widest<T>, false>(results.down[i], [&](int row, int k) INLINE_LAMBDA {
        const int channel = result_ + i * Layout::rows + row;
        return address_of(k) + offset_of<Config::set_results, Config::wave_results>(channel);
      });
      if constexpr (Config::patches % slots != 0) keep_first(results.down[i][0], patches);
    }
    return results;
  }

  DEVICE void accumulate(int tap, const Results& results, const Sources& sources) {
    UNROLL for (int i = 0; i < row_repeats; ++i) {
      UNROLL for (int j = 0; j < column_repeats; ++j) {
        Layout::multiply(sums_[tap][i][j], results.down[i][0], sources.across[j][0]);
      }
    }
  }

  template <class Visit>
  DEVICE void for_each_sum(Visit visit) const {
    constexpr int run = Config::weight_vector, lane_columns = Layout::columns_per_lane;
    const int lane = lane_index();
    UNROLL for (int r = 0; r < row_repeats * Layout::rows_per_lane; ++r) {
      const int i = r / Layout::rows_per_lane, own_row = r % Layout::rows_per_lane;
      const int result = result_ + i * Layout::rows + Layout::sum_row(lane, own_row);
      UNROLL for (int c = 0; c < column_repeats * lane_columns; c += run) {
        const int j = c / lane_columns, own_column = c % lane_columns;
        const int source = source_ + j * Layout::columns + Layout::sum_column(lane, own_column);
        UNROLL for (int tap = 0; tap < taps; ++tap) {
          WeightIndex weight = weight_between<Config>(filter_part_ * taps + tap, source, result);
          weight.row += set_ * Config::set_results;
          visit(weight, slice<run>(sums_[tap][i][j], own_row * lane_columns + own_column));
        }
      }
    }
  }

 private:
  // Sums past the end of the set are dropped, so any channel of the set may be read for them.
  template <int set_channels, int wave_channels>
  DEVICE int offset_of(int channel) const {
    const bool exists = set_channels % wave_channels == 0 || channel < set_channels;
    return (set_ * set_channels + (exists ? channel : 0)) * int{sizeof(T)};
  }

  // Clears the elements whose k is `count` or more.
  static DEVICE void keep_first(typename Layout::Left& fragment, int count) {
    using Words = Vector<uint32, sizeof(fragment) / 4>;
    constexpr int run = Layout::k_per_lane / Layout::left_runs, bits = 8 * sizeof(T);
    Words mask{};
    UNROLL for (int e = 0; e < Layout::Left::size; ++e) {
      // A lane's runs alternate between its rows.
      const int i = e / run / Layout::rows_per_lane * run + e % run;
      const bool kept = Layout::template operand_k<Layout::left_runs>(lane_index(), i) < count;
      mask.words[e * bits / 32] |= kept ? ~0u >> (32 - bits) << (e * bits % 32) : 0;
    }
    auto words = bit_cast<Words>(fragment);
    UNROLL for (int i = 0; i < Words::size; ++i) words.words[i] &= mask.words[i];
    fragment = bit_cast<typename Layout::Left>(words);
  }

  int source_, result_, set_, filter_part_, first_slot_;
  typename Layout::Sums sums_[taps][row_repeats][column_repeats] = {};
};

template <class Config>
DEVICE void direct_gradient(const Config& config) {
  gradient_block<DirectGradientMicroKernel<Config>>(config);
}

}  // namespace ckprof
