// One tile of one expert's product, for either main loop: where its rows and columns lie, what
// happens to its finished sums, and where they go.
#pragma once

#include "moe/activation.hpp"
#include "moe/routes.hpp"
#include "scaled_gemm/scales.hpp"

namespace ckprof {

// With a gate, B has two halves: the gate and the up projection. Each wave's share of a tile is a
// run of columns of the gate, and then the same run of the up projection. The two sums that make
// one result therefore end up in the same lane.
template <class Config, int halves_>
struct HalfColumns {
  static constexpr int halves = halves_;
  static constexpr int run = Accumulator<Config>::wave_columns / halves;
  static constexpr int per_tile = Config::BTile::extent / halves;

  // The half that a column of the tile lies in, and its place among the tile's columns of that
  // half.
  static DEVICE int half(uint32 column) { return column / run % halves; }
  static DEVICE int within(int column) {
    if constexpr (halves == 1) return column;
    const int in_run = divmod(column, run);
    return column / halves * run + in_run;
  }
};

// The entries of a sorted table that belong to one row tile.
template <class T>
DEVICE Global<T> entries_of(const Global<T>& table, const RowTile& tile) {
  return {table.data + tile.first_row, tile.rows};
}

template <class T>
DEVICE T entry_at(const Global<T>& entries, int row) {
  return load_global<1>(entries, row, row < entries.size).get(0);
}

// A writer that stores each row at its route's place.
template <class T, class Columns>
struct ScatteredStore {
  Global<T> tensor;  // It starts at the tile's first column, in the row of route 0.
  int64 stride, half_stride;
  int columns;  // Those of one half that exist from there on.
  Global<int32> routes;

  template <int count>
  DEVICE int fetch(int row, int) const {
    return entry_at(routes, row);
  }

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values, int route) const {
    const int within = Columns::within(column);
    int64 offset = route * stride + within;
    if constexpr (Columns::halves > 1) offset += Columns::half(column) * half_stride;
    store_global(tensor, offset, values, row < routes.size && within < columns);
  }

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    (*this)(row, column, values, entry_at(routes, row));
  }
};

template <class Config>
DEVICE void scale_rows(Accumulator<Config>& accumulator, const Global<float>& weights) {
  using Layout = typename Accumulator<Config>::Layout;
  UNROLL for (int repeat = 0; repeat < Accumulator<Config>::row_repeats; ++repeat) {
    UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
      const int row = accumulator.first_row(repeat) + Layout::sum_row(lane_index(), r);
      const float weight = entry_at(weights, row);
      UNROLL for (auto& sums : accumulator.sums[repeat]) {
        UNROLL for (int i = 0; i < Layout::columns_per_lane; ++i) {
          sums.words[r * Layout::columns_per_lane + i] *= weight;
        }
      }
    }
  }
}

template <class Config>
struct ExpertTile {
  using Columns = HalfColumns<Config, Config::halves>;
  // With split-K, the activation is left to the launch that adds the slices.
  static constexpr bool activates = !is_plain<typename Config::Activation>;

  const Config& config;
  RowTile rows;
  int first_column;  // It counts from the start of either half.
  int slice;

  // Routes without an expert take no step and read no scale, and so give zeros.
  DEVICE bool has_expert() const { return rows.bucket < config.experts; }
  DEVICE StepRange steps() const {
    return slice_of(has_expert() ? ceil_div(config.k, Config::block_k) : 0, slice, config.slices);
  }

  DEVICE int width() const { return config.n / Config::halves; }
  DEVICE int columns_left() const { return width() - first_column; }

  // These make it a tile of `ScaleView`. The scales of A are those of the sorted rows.
  static constexpr int column_run = Config::column_run;
  DEVICE int depth() const { return config.k; }
  DEVICE int batch_of_a() const { return 0; }
  DEVICE int batch_of_b() const { return has_expert() ? rows.bucket : 0; }
  DEVICE bool has_row(int row) const { return has_expert() && row < rows.rows; }
  DEVICE bool has_column(int column) const {
    return has_expert() && Columns::within(column) < columns_left();
  }
  DEVICE int row_in_a(int row) const { return rows.first_row + row; }
  DEVICE int column_in_b(int column) const {
    return Columns::half(column) * width() + first_column + Columns::within(column);
  }

  // Applies the last scales, the routing weights and the activation, in that order.
  template <class Sums>
  DEVICE auto finish(const Accumulator<Sums>& sums) const {
    FloatAccumulator<Config> results = as_floats<Config>(sums);
    if constexpr (present<decltype(config.a_scale)> || present<decltype(config.b_scale)>) {
      apply_last_scales(*this, results);
    }
    if constexpr (present<decltype(config.sorted_weights)>) {
      scale_rows(results, entries_of(config.sorted_weights, rows));
    }
    if constexpr (activates) {
      return activated(results);
    } else {
      return results;
    }
  }

  // The writer of what `finish` returns. Unrounded sums lie by route, half, slice and column.
  DEVICE auto writer() const {
    using Stored = HalfColumns<Config, activates ? 1 : Config::halves>;
    const int64 half_stride = int64{config.slices} * width();
    return ScatteredStore<typename Config::CTile::Staged, Stored>{
        rest_of(config.results, int64{slice} * width() + first_column),
        Stored::halves * half_stride, half_stride, columns_left(),
        entries_of(config.sorted_routes, rows)};
  }

 private:
  DEVICE auto activated(const FloatAccumulator<Config>& sums) const {
    using Results = Accumulator<FloatTile<Config, Config::halves>>;
    static_assert(Results::interleaving == FloatAccumulator<Config>::interleaving);
    Results results{sums.wave};
    UNROLL for (int down = 0; down < Results::row_repeats; ++down) {
      UNROLL for (int across = 0; across < Results::column_repeats; ++across) {
        const int up = across + (Config::halves - 1) * Results::column_repeats;
        results.sums[down][across] = activate(config, sums.sums[down][across], sums.sums[down][up]);
      }
    }
    return results;
  }
};

}  // namespace ckprof
