// The consumer of a GEMM pipeline for instructions that a group of waves issues together, and that
// read both operands from shared memory while the waves go on (Hopper's wgmma).
#pragma once

#include "tile/accumulator.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

template <class Config>
struct GroupMultiplier {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using A = typename Config::ATile;
  using B = typename Config::BTile;
  // Leaving one step running keeps the matrix unit busy across the barrier, but costs a stage.
  static constexpr int lag = Config::stages > 3;

  Sums& accumulator;

  DEVICE void publish() { publish_to_group_unit(); }

  DEVICE void start(int stage) {
    begin_group_products();
    UNROLL for (int k = 0; k < Config::block_k; k += Layout::depth) {
      UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
        group_multiply_add<typename Config::Element, A::k_contiguous, B::k_contiguous>(
            matrix<A>(stage, accumulator.template first_row<Config::Atom::group_waves>(down), k),
            matrix<B>(stage, accumulator.first_column(), k), accumulator.sums[down]);
      }
    }
    commit_group_products();
  }

  DEVICE void finish(int) { wait_group_products<lag>(); }

  DEVICE void drain() {
    wait_group_products<0>();
    UNROLL for (auto& band : accumulator.sums) claim_group_results(band);
  }

 private:
  // The unit applies the swizzle itself, so it is given the corner's address before swizzling.
  template <class Operand>
  static DEVICE SharedMatrix matrix(int stage, int outer, int k) {
    using Tile = OperandTile<Config, Operand>;
    const int line = Operand::k_contiguous ? outer : k;
    const int position = Operand::k_contiguous ? k : outer;
    const int corner = line * Tile::line_bytes + Tile::address(0, position);
    return {stage * Config::stage_bytes + Operand::offset + corner, Tile::line_bytes,
            Tile::panel_bytes};
  }
};

}  // namespace ckprof
