// The main loop for 8-bit floats, for which wgmma accumulates in only 14 bits. Each step's products
// therefore start from zero. They are then multiplied by their block scales and added to the
// accumulator in fp32, which is called promotion. int8 needs that only for block scales.
//
// A warpgroup must wait for its products before it can add them. Meanwhile the tensor cores work
// for the consumer's other warpgroups. A wave handles its columns in parts, so that the second
// accumulator takes few registers.
#pragma once

#include "hopper/ring.hpp"
#include "tile/wgmma_multiplier.hpp"

namespace ckprof {

// Each stage has one scale for every row of the tile, and then one for every
// `Config::scale_columns` of its columns. The other three waves of the producer warpgroup store
// them.
template <class Config>
struct StageScales {
  static constexpr int rows = Config::ATile::extent;
  static constexpr int count = Config::scale_columns > 0
                                   ? rows + Config::BTile::extent / larger(Config::scale_columns, 1)
                                   : 0;
  static constexpr int bytes = Config::stages * count * sizeof(float);

  static DEVICE float at(int stage, int row, int column) {
    const int entry = rows + static_cast<uint32>(column) / Config::scale_columns;
    return load_shared<float, 1>(address(stage, row)).get(0) *
           load_shared<float, 1>(address(stage, entry)).get(0);
  }

  // Neighbouring lanes load a line's scales for consecutive steps, which are neighbours in memory.
  template <class WorkTile>
  static DEVICE void feed(Ring<Config>& ring, const WorkTile& work_tile, int thread) {
    constexpr int together = 4, lines = scale_waves<Config> * Target::wave_size / together;
    constexpr int passes = ceil_div(rows, lines);
    static_assert(count - rows <= lines);
    int line = thread;
    const int own = divmod(line, together);
    NO_UNROLL for (int first = 0; first < work_tile.steps; first += together) {
      const int step = smaller(first + own, work_tile.steps - 1);
      float of_rows[passes];
      UNROLL for (int pass = 0; pass < passes; ++pass) {
        of_rows[pass] = work_tile.row_scale(smaller(pass * lines + line, rows - 1), step);
      }
      const float of_columns =
          work_tile.column_scale(smaller(line, count - rows - 1) * Config::scale_columns, step);
      NO_UNROLL for (int turn = 0; turn < smaller(together, work_tile.steps - first); ++turn) {
        Ring<Config>::empty(ring.stage).wait(ring.parity ^ 1);
        UNROLL for (int pass = 0; pass < passes; ++pass) {
          const int row = pass * lines + line;
          if (turn == own && row < rows) put(ring.stage, row, of_rows[pass]);
        }
        if (turn == own && rows + line < count) put(ring.stage, rows + line, of_columns);
        Ring<Config>::full(ring.stage).arrive();
        ring.advance();
      }
    }
  }

 private:
  static DEVICE int address(int stage, int entry) {
    return Config::scales + (stage * count + entry) * int{sizeof(float)};
  }

  static DEVICE void put(int stage, int entry, float scale) {
    store_shared(address(stage, entry), Vector<float, 1>{{scale}});
  }
};

template <class Config, class Sum, int count>
DEVICE void start_part(Vector<Sum, 4> (&products)[count], const Ring<Config>& ring, int row,
                       int column) {
  begin_group_products();
  UNROLL for (int k = 0; k < Config::block_k; k += Config::Atom::k) {
    group_multiply_add<typename Config::Element, true, true, typename Config::Right>(
        shared_matrix<Config, typename Config::ATile>(ring.a_address(), row, k),
        shared_matrix<Config, typename Config::BTile>(ring.b_address(), column, k), products,
        k > 0);
  }
  commit_group_products();
}

template <class Config>
DEVICE void promote_steps(FloatAccumulator<Config>& sums, Ring<Config>& ring, int steps) {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  constexpr int width = Config::part_columns / Layout::columns;
  constexpr bool scaled = Config::scale_columns > 0;
  constexpr int alike = scaled ? Config::scale_columns / Layout::columns : width;
  typename Layout::Sums products[width] = {};
  NO_UNROLL for (int step = 0; step < steps; ++step, ring.advance()) {
    Ring<Config>::full(ring.stage).wait(ring.parity);
    UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
      UNROLL for (int first = 0; first < Sums::column_repeats; first += width) {
        const int column = sums.first_column() + first * Layout::columns;
        start_part(products, ring, sums.template first_row<Config::Atom::group_waves>(down),
                   column);
        float factors[width / alike][Layout::rows_per_lane];
        UNROLL for (int across = 0; across < width; across += alike) {
          UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
            float& factor = factors[across / alike][r] = 1;
            if constexpr (scaled) {
              const int row = sums.first_row(down) + Layout::sum_row(lane_index(), r);
              factor = StageScales<Config>::at(ring.stage, row, column + across * Layout::columns);
            }
          }
        }
        wait_group_products<0>();
        claim_group_results(products);
        const bool is_last = down + 1 == Sums::row_repeats && first + width == Sums::column_repeats;
        if (is_last) Ring<Config>::release(ring.stage);
        UNROLL for (int across = 0; across < width; ++across) {
          UNROLL for (int i = 0; i < Layout::Sums::size; ++i) {
            sums.sums[down][first + across].words[i] +=
                products[across].words[i] * factors[across / alike][i / Layout::columns_per_lane];
          }
        }
      }
    }
  }
}

}  // namespace ckprof
