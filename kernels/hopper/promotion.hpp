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

template <class Config, int count>
DEVICE void multiply_part(Vector<float, 4> (&part)[count], const Ring<Config>& ring, int row,
                          int column, int first_k) {
  begin_group_products();
  UNROLL for (int k = first_k; k < first_k + Config::part_k; k += Config::Atom::k) {
    group_multiply_add<typename Config::Element, true, true>(
        shared_matrix<Config, typename Config::ATile>(ring.a_address(), row, k),
        shared_matrix<Config, typename Config::BTile>(ring.b_address(), column, k), part,
        k > first_k);
  }
  commit_group_products();
  wait_group_products<0>();
  claim_group_results(part);
}

template <class Config, class Job>
DEVICE void promote_steps(Accumulator<Config>& sums, Ring<Config>& ring, const Job& job) {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  constexpr int width = Config::part_columns / Layout::columns;
  Vector<float, 4> part[width] = {};
  NO_UNROLL for (int step = 0; step < job.steps; ++step) {
    Ring<Config>::full(ring.stage).wait(ring.parity);
    UNROLL for (int k = 0; k < Config::block_k; k += Config::part_k) {
      UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
        UNROLL for (int first = 0; first < Sums::column_repeats; first += width) {
          multiply_part(part, ring, sums.template first_row<Config::Atom::group_waves>(down),
                        sums.first_column() + first * Layout::columns, k);
          if (k + Config::part_k == Config::block_k && down + 1 == Sums::row_repeats &&
              first + width == Sums::column_repeats) {
            Ring<Config>::release(ring.stage);
          }
          UNROLL for (int across = 0; across < width; ++across) {
            UNROLL for (int i = 0; i < 4; ++i) {
              sums.sums[down][first + across].words[i] += part[across].words[i];
            }
          }
        }
      }
    }
    ring.advance();
  }
}

}  // namespace ckprof
