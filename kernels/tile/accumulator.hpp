// A block's accumulator, which is spread over the registers of its waves.
#pragma once

#include "tile/atom.hpp"

namespace ckprof {

// The tile is cut into MMA row blocks, which give each wave the rows of one matrix instruction.
// Along the columns, each wave has one contiguous share. A repeat is one of a wave's instructions.
template <class Config>
struct Accumulator {
  using Layout = AtomLayout<typename Config::Atom, typename Config::Element>;
  static constexpr int row_block_rows = Config::waves_m * Layout::rows;
  static constexpr int wave_columns = Config::BTile::extent / Config::waves_n;
  static constexpr int row_repeats = Config::ATile::extent / row_block_rows;
  static constexpr int column_repeats = wave_columns / Layout::columns;
  // Where no instruction can read B transposed, this many repeats share their reads of it; see
  // `read_interleaved`. wgmma reads shared memory itself.
  static DEVICE constexpr int shared_repeats() {
    if constexpr (Config::BTile::k_contiguous || Config::Atom::group_waves > 1) {
      return 1;
    } else {
      const int most = smaller(column_repeats & -column_repeats, Config::BTile::pack);
      return Layout::swapped || Config::always_interleaves ? most : 1;
    }
  }
  static constexpr int interleaving = shared_repeats();
  // Neighbouring columns that one lane holds.
  static constexpr int column_run = interleaving * Layout::column_run;

  // The first row of this wave in a row block. With `together`, it is that of the first wave in a
  // group of that many, such as a warpgroup.
  template <int together = 1>
  DEVICE int first_row(int repeat) const {
    return repeat * row_block_rows + wave % Config::waves_m / together * together * Layout::rows;
  }
  DEVICE int first_column() const {
    return wave / Config::waves_m % Config::waves_n * wave_columns;
  }

  // Calls visit(row, column, values) for this lane's results in one row block, `run` columns at a
  // time.
  template <int run, class Visit>
  DEVICE void for_each_run(int repeat, Visit visit) const {
    const int lane = lane_index();
    UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
      const int row = first_row(repeat) + Layout::sum_row(lane, r);
      UNROLL for (int across = 0; across < column_repeats; across += interleaving) {
        UNROLL for (int first = 0; first < interleaving * Layout::columns_per_lane; first += run) {
          Vector<SumOf<typename Config::Element>, run> values;
          UNROLL for (int i = first; i < first + run; ++i) {
            const auto& own = sums[repeat][across + i % interleaving];
            values.set(i - first, own.get(r * Layout::columns_per_lane + i / interleaving));
          }
          const int interleaved =
              interleaving * Layout::sum_column(lane, first / interleaving) + first % interleaving;
          visit(row, first_column() + across * Layout::columns + interleaved, values);
        }
      }
    }
  }

  const uint32 wave = wave_index();
  typename Layout::Sums sums[row_repeats][column_repeats] = {};
};

// The config of an accumulator of floats that has the same rows, and one in `parts` of the columns.
template <class Config, int parts = 1>
struct FloatTile : Config {
  using Element = float;
  struct BTile : Config::BTile {
    static constexpr int extent = Config::BTile::extent / parts;
  };
};

// Scales turn sums of integers into floats.
template <class Config>
using FloatAccumulator = Accumulator<
    Conditional<is_same<SumOf<typename Config::Element>, int32>, FloatTile<Config>, Config>>;

template <class Config, class From>
DEVICE FloatAccumulator<Config> as_floats(const Accumulator<From>& accumulator) {
  using Floats = FloatAccumulator<Config>;
  if constexpr (is_same<Floats, Accumulator<From>>) {
    return accumulator;
  } else {
    Floats floats{accumulator.wave};
    UNROLL for (int down = 0; down < Floats::row_repeats; ++down) {
      UNROLL for (int across = 0; across < Floats::column_repeats; ++across) {
        UNROLL for (int i = 0; i < Floats::Layout::Sums::size; ++i) {
          floats.sums[down][across].set(i,
                                        static_cast<float>(accumulator.sums[down][across].get(i)));
        }
      }
    }
    return floats;
  }
}

}  // namespace ckprof
