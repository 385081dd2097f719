// Products by Hopper's wgmma. A warpgroup issues it together, and it reads both operands from
// shared memory while the waves go on.
#pragma once

#include "tile/accumulator.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

template <class Config, class Operand>
DEVICE SharedMatrix shared_matrix(int stage_address, int outer, int k) {
  using Tile = OperandTile<Config, Operand>;
  const int line = Operand::k_contiguous ? outer : k;
  const int position = Operand::k_contiguous ? k : outer;
  return Tile::matrix(stage_address + Operand::offset, line, position);
}

// Starts the products over the first `depth` values of k of the two tiles.
template <int depth, class Config>
DEVICE void start_wgmma(Accumulator<Config>& accumulator, int a_address, int b_address) {
  using Sums = Accumulator<Config>;
  using A = typename Config::ATile;
  using B = typename Config::BTile;
  begin_group_products();
  UNROLL for (int k = 0; k < depth; k += Sums::Layout::depth) {
    UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
      const int row = accumulator.template first_row<Config::Atom::group_waves>(down);
      group_multiply_add<typename Config::Element, A::k_contiguous, B::k_contiguous>(
          shared_matrix<Config, A>(a_address, row, k),
          shared_matrix<Config, B>(b_address, accumulator.first_column(), k),
          accumulator.sums[down]);
    }
  }
  commit_group_products();
}

template <class Config>
DEVICE void finish_wgmma(Accumulator<Config>& accumulator) {
  wait_group_products<0>();
  UNROLL for (auto& row_block : accumulator.sums) claim_group_results(row_block);
}

// The consumer of a GEMM pipeline.
template <class Config>
struct WgmmaMultiplier {
  // Leaving one step running keeps the matrix unit busy across the barrier, but costs a stage.
  static constexpr int lag = Config::stages > 3;

  Accumulator<Config>& accumulator;

  DEVICE void publish() { publish_to_group_unit(); }

  DEVICE void start(int stage) {
    const int address = stage * Config::stage_bytes;
    start_wgmma<Config::block_k>(accumulator, address, address);
  }

  DEVICE void finish(int) { wait_group_products<lag>(); }
  DEVICE void drain() { finish_wgmma(accumulator); }
};

}  // namespace ckprof
