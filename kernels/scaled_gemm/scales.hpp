// The scales of a tile's operands. `registry/ops/scaled_gemm/scales.py` writes their configs,
// `a_scale` and `b_scale`, of which a product may have neither, either or both.
//
// Scales that change along k pass through shared memory, a step ahead of their use. The others
// multiply the finished sums. Both are found by the k of the whole product, so a slice of split-K
// may start anywhere, and nothing is read for a line or a k that does not exist.
#pragma once

#include "gemm/product.hpp"
#include "tile/accumulator.hpp"

namespace ckprof {

enum class Side { a, b };

struct Unscaled {
  static constexpr int lines = 0, depth = 0;
};

// One operand's scales, seen from a tile. A line is a row of A or a column of B.
//
// The tile says which of its lines exist, and where they lie in A and B. Its columns are neighbours
// in B in aligned runs of `Tile::column_run`.
template <class Config, Side side, class Tile = ProductTile<Config>>
struct ScaleView {
  static constexpr bool is_a = side == Side::a;
  static constexpr int extent = is_a ? Config::ATile::extent : Config::BTile::extent;

  static DEVICE decltype(auto) of(const Config& config) {
    if constexpr (is_a && present<decltype(config.a_scale)>) {
      return (config.a_scale);
    } else if constexpr (!is_a && present<decltype(config.b_scale)>) {
      return (config.b_scale);
    } else {
      return Unscaled{};
    }
  }
  using Scales = Plain<decltype(of(*static_cast<const Config*>(nullptr)))>;
  static constexpr bool exists = !is_same<Scales, Unscaled>, follows_k = Scales::depth > 0;
  // This many neighbouring lines of a tile are known to share their scale.
  static constexpr int run = is_a || Scales::lines == 0 ? extent : Tile::column_run;
  static constexpr int sharing = Scales::lines % run == 0 ? run : 1;

  const Tile& tile;

  DEVICE auto load(int line, int k, bool wanted = true) const {
    const bool has_line = is_a ? tile.has_row(line) : tile.has_column(line);
    return load_if(line, k, wanted && has_line && (!follows_k || k < tile.depth()));
  }

  // The factor of the products at `k`. `is_inside` promises that the line and k exist.
  DEVICE float at(int line, int k, bool is_inside = false) const {
    if constexpr (follows_k)
      return to_float((is_inside ? load_if(line, k, true) : load(line, k)).get(0));
    return 1;
  }

  // The factor that is applied to the finished accumulator.
  DEVICE float last(int line) const {
    if constexpr (exists && !follows_k)
      return to_float(load(sharing == extent ? 0 : line, 0).get(0));
    return 1;
  }

  DEVICE auto load_if(int line, int k, bool valid) const {
    const auto& scales = of(tile.config);
    int offset = 0;
    if constexpr (Scales::lines > 0) {
      const uint32 source = is_a ? tile.row_in_a(line) : tile.column_in_b(line);
      offset = source / Scales::lines * scales.line_stride;
    }
    if constexpr (follows_k) offset += static_cast<uint32>(k) / Scales::depth * scales.step_stride;
    const int batch = is_a ? tile.batch_of_a() : tile.batch_of_b();
    return load_global<1>(rest_of(scales.tensor, batch * scales.batch_stride), offset, valid);
  }
};

// One operand's scales in shared memory. A step has one word for each line, or each run of lines
// that share a scale, and each group of `Config::scale_group` values of k. Steps alternate between
// two slots, so the pipeline's one barrier is enough.
template <class Config, Side side, class Tile, bool = ScaleView<Config, side, Tile>::follows_k>
class ScaleStage {
  using View = ScaleView<Config, side, Tile>;
  static constexpr int groups = Config::block_k / Config::scale_group;
  static constexpr int lines = View::extent / View::sharing;
  static constexpr int passes = ceil_div(groups * lines, Config::threads);

 public:
  DEVICE explicit ScaleStage(const Tile& tile) : view_{tile} {}

  DEVICE void fetch(int first_k) {
    for_each_own([&](int pass, int group, int line, bool exists) INLINE_LAMBDA {
      held_[pass] = view_.load(line * View::sharing, first_k + group * Config::scale_group, exists);
    });
  }

  DEVICE void store_to_shared(int slot) const {
    for_each_own([&](int pass, int group, int line, bool exists) INLINE_LAMBDA {
      if (exists) store_shared(address(slot, group, line), widen(held_[pass]));
    });
  }

  template <int count>
  static DEVICE Vector<float, count> read(int slot, int group, int line) {
    if constexpr (View::sharing == 1) return load_shared<float, count>(address(slot, group, line));
    static_assert(View::sharing == 1 || View::sharing % count == 0);
    const int entry = lines == 1 ? 0 : static_cast<uint32>(line) / View::sharing;
    const float shared = load_shared<float, 1>(address(slot, group, entry)).get(0);
    Vector<float, count> repeated;
    UNROLL for (int i = 0; i < count; ++i) repeated.set(i, shared);
    return repeated;
  }

 private:
  static DEVICE int address(int slot, int group, int line) {
    using Stage = Conditional<View::is_a, typename Config::AStage, typename Config::BStage>;
    static_assert(Stage::pitch >= lines);
    static_assert(Stage::address >= Config::stages * Config::stage_bytes);
    static_assert(Stage::address + 2 * groups * Stage::pitch * 4 <= Config::shared_bytes);
    return Stage::address + ((slot * groups + group) * Stage::pitch + line) * 4;
  }

  // Neighbouring threads load neighbouring scales.
  template <class Visit>
  static DEVICE void for_each_own(Visit visit) {
    UNROLL for (int pass = 0; pass < passes; ++pass) {
      int outer = pass * Config::threads + thread_index();
      const bool exists = groups * lines % Config::threads == 0 || outer < groups * lines;
      constexpr bool along_k = View::Scales::along_k;
      const int inner = divmod(outer, along_k ? groups : lines);
      visit(pass, along_k ? inner : outer, along_k ? outer : inner, exists);
    }
  }

  const View view_;
  Vector<typename decltype(View::Scales::tensor)::Element, 1> held_[passes];
};

template <class Config, Side side, class Tile>
class ScaleStage<Config, side, Tile, false> {
 public:
  DEVICE explicit ScaleStage(const Tile&) {}
  DEVICE void fetch(int) {}
  DEVICE void store_to_shared(int) const {}

  template <int count>
  static DEVICE Vector<float, count> read(int, int, int) {
    Vector<float, count> ones;
    UNROLL for (int i = 0; i < count; ++i) ones.set(i, 1);
    return ones;
  }
};

// The scales of both operands. A pipeline's consumer forwards its `publish` and `start` to these.
template <class Config, class Tile = ProductTile<Config>>
struct StepScales {
  using A = ScaleStage<Config, Side::a, Tile>;
  using B = ScaleStage<Config, Side::b, Tile>;
  static constexpr bool any =
      ScaleView<Config, Side::a, Tile>::follows_k || ScaleView<Config, Side::b, Tile>::follows_k;

  A a;
  B b;
  int next_k, slot = 1;

  DEVICE StepScales(const Tile& tile, int first_k) : a(tile), b(tile), next_k(first_k) { start(); }

  DEVICE void publish() {
    slot ^= 1;
    a.store_to_shared(slot);
    b.store_to_shared(slot);
  }

  DEVICE void start() {
    a.fetch(next_k);
    b.fetch(next_k);
    next_k += Config::block_k;
  }
};

// The neighbouring columns whose scales are read at once.
template <class Config>
inline constexpr int scale_run = smaller(Accumulator<Config>::column_run, 4);

// Calls visit(down, across, index, factor) for each element of a lane's accumulator. `of_row(row)`
// gives one factor, and `of_columns(column)` gives those of `scale_run` columns.
template <class Config, class OfRow, class OfColumns, class Visit>
DEVICE void for_each_factor(const Accumulator<Config>& accumulator, OfRow of_row,
                            OfColumns of_columns, Visit visit) {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  static_assert(Sums::interleaving == 1);
  constexpr int rows = Sums::row_repeats * Layout::rows_per_lane;
  const int lane = lane_index();
  float row_factors[rows];
  UNROLL for (int r = 0; r < rows; ++r) {
    row_factors[r] = of_row(accumulator.first_row(r / Layout::rows_per_lane) +
                            Layout::sum_row(lane, r % Layout::rows_per_lane));
  }
  UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
    UNROLL for (int first = 0; first < Layout::columns_per_lane; first += scale_run<Config>) {
      const auto factors = of_columns(accumulator.first_column() + across * Layout::columns +
                                      Layout::sum_column(lane, first));
      UNROLL for (int r = 0; r < rows; ++r) {
        UNROLL for (int i = 0; i < scale_run<Config>; ++i) {
          visit(r / Layout::rows_per_lane, across,
                r % Layout::rows_per_lane * Layout::columns_per_lane + first + i,
                row_factors[r] * factors.get(i));
        }
      }
    }
  }
}

// Adds one group's sums to the total, each times its scales.
template <class Tile, class Config>
DEVICE void promote(FloatAccumulator<Config>& total, const Accumulator<Config>& part, int slot,
                    int group) {
  using Stages = StepScales<Config, Tile>;
  for_each_factor(
      total,
      [&](int row) INLINE_LAMBDA { return Stages::A::template read<1>(slot, group, row).get(0); },
      [&](int column) INLINE_LAMBDA {
        return Stages::B::template read<scale_run<Config>>(slot, group, column);
      },
      [&](int down, int across, int index, float factor) INLINE_LAMBDA {
        total.sums[down][across].words[index] += part.sums[down][across].get(index) * factor;
      });
}

template <template <class> class Tile, class Config>
DEVICE void apply_last_scales(const Tile<Config>& tile, FloatAccumulator<Config>& total) {
  const ScaleView<Config, Side::a, Tile<Config>> a{tile};
  const ScaleView<Config, Side::b, Tile<Config>> b{tile};
  for_each_factor(
      total, [&](int row) INLINE_LAMBDA { return a.last(row); },
      [&](int column) INLINE_LAMBDA {
        Vector<float, scale_run<Config>> factors;
        UNROLL for (int i = 0; i < factors.size; ++i) factors.set(i, b.last(column + i));
        return factors;
      },
      [&](int down, int across, int index, float factor)
          INLINE_LAMBDA { total.sums[down][across].words[index] *= factor; });
}

}  // namespace ckprof
