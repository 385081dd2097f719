// The main loop for 8-bit floats, whose wgmma keeps only 14 bits of its sums. Each step's products
// therefore start from zero, and are then added to the sums in fp32, times their block scales.
//
// A group of waves must wait for its products before it can add them. The matrix unit works for the
// team's other groups meanwhile. A wave's share goes in parts, so that few registers are held
// twice.
#pragma once

#include "hopper/ring.hpp"
#include "tile/group_multiplier.hpp"

namespace ckprof {

// What one lane's products of one step are multiplied by. All columns of a part share a scale.
template <class Config>
struct PartScales {
  using Sums = Accumulator<Config>;
  static constexpr int parts = Sums::wave_columns / Config::part_columns;

  float of_row[Sums::row_repeats][Sums::Layout::rows_per_lane];
  float of_part[parts];

  template <int turns, int rows>
  DEVICE void multiply_into(float (&factors)[turns][rows]) const {
    UNROLL for (int turn = 0; turn < turns; ++turn) {
      UNROLL for (int r = 0; r < rows; ++r) {
        factors[turn][r] = of_row[turn / parts][r] * of_part[turn % parts];
      }
    }
  }
};

template <class Config, int count>
DEVICE void start_part(Vector<float, 4> (&products)[count], const Ring<Config>& ring, int row,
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

template <class Config, class Job>
DEVICE void promote_steps(Accumulator<Config>& sums, Ring<Config>& ring, Job walk) {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  constexpr int parts = PartScales<Config>::parts, width = Sums::column_repeats / parts;
  constexpr int turns = Sums::row_repeats * parts;
  constexpr bool scaled = requires { walk.part_scales(sums); };
  Vector<float, 4> products[width] = {};
  PartScales<Config> scales;
  if constexpr (scaled) scales = walk.part_scales(sums);
  NO_UNROLL for (int step = 0; step < walk.steps; ++step) {
    Ring<Config>::full(ring.stage).wait(ring.parity);
    float factors[turns][Layout::rows_per_lane];
    UNROLL for (int turn = 0; turn < turns; ++turn) {
      const int down = turn / parts, part = turn % parts;
      start_part(products, ring, sums.template first_row<Config::Atom::group_waves>(down),
                 sums.first_column() + part * Config::part_columns);
      // The next step's scales are asked for here, where the wave would only wait.
      if constexpr (scaled) {
        if (turn == 0) {
          scales.multiply_into(factors);
          walk.advance();
          scales = walk.part_scales(sums);
        }
      }
      wait_group_products<0>();
      claim_group_results(products);
      if (turn + 1 == turns) Ring<Config>::release(ring.stage);
      UNROLL for (int across = 0; across < width; ++across) {
        UNROLL for (int i = 0; i < Layout::Sums::size; ++i) {
          sums.sums[down][part * width + across].words[i] +=
              products[across].words[i] *
              (scaled ? factors[turn][i / Layout::columns_per_lane] : 1);
        }
      }
    }
    ring.advance();
  }
}

}  // namespace ckprof
