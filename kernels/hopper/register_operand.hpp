// wgmma transposes only 16-bit operands. If a tf32 A does not run along k, the lanes therefore read
// it from the stage into registers, from where wgmma takes it.
#pragma once

#include "tile/fragments.hpp"
#include "tile/wgmma_multiplier.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

template <class Config>
inline constexpr bool has_register_operand =
    sizeof(typename Config::Element) == 4 && !Config::ATile::k_contiguous;

// The next step reuses the registers, so this waits for its products. Meanwhile the matrix unit
// works for the consumer's other warpgroups.
template <class Config>
DEVICE void multiply_from_registers(Accumulator<Config>& accumulator, int a_address,
                                    int b_address) {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using Tile = OperandTile<Config, typename Config::ATile>;
  constexpr int parts = Config::step_k / Layout::depth;
  typename Layout::Left left[parts][Sums::row_repeats][1] = {};
  UNROLL for (int part = 0; part < parts; ++part) {
    UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
      read_left<Layout, 1, false>(left[part][down], [&](int row, int k) INLINE_LAMBDA {
        return a_address +
               Tile::address(part * Layout::depth + k, accumulator.first_row(down) + row);
      });
    }
  }
  // One lane will release the stage for all of them.
  wave_sync();
  begin_group_products();
  UNROLL for (int part = 0; part < parts; ++part) {
    const SharedMatrix right = shared_matrix<Config, typename Config::BTile>(
        b_address, accumulator.first_column(), part * Layout::depth);
    UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
      group_multiply_add<typename Config::Element, true>(left[part][down][0], right,
                                                         accumulator.sums[down]);
    }
  }
  commit_group_products();
  wait_group_products<0>();
}

}  // namespace ckprof
