// The pipeline's consumer for matrix instructions that take no scales. Each group of k is summed
// from zero, and then scaled and added to the accumulator in fp32, which is called promotion.
//
// `Products` has `start()`, and `multiply<first_k, depth>(sums, stage)` for a part of a step.
#pragma once

#include "scaled_gemm/scales.hpp"
#include "tile/unroll.hpp"

namespace ckprof {

template <class Config, class Products, class Tile = ProductTile<Config>>
struct Promoter {
  Products& products;
  StepScales<Config, Tile> scales;
  FloatAccumulator<Config>& total;

  DEVICE void publish() { scales.publish(); }

  DEVICE void start(int) {
    scales.start();
    products.start();
  }

  DEVICE void finish(int stage) {
    if constexpr (!StepScales<Config, Tile>::any) {
      products.template multiply<0, Config::block_k>(total, stage);
    } else {
      constexpr int depth = Config::scale_group;
      for_each_constant<Config::block_k / depth>([&](auto group) INLINE_LAMBDA {
        Accumulator<Config> part{total.wave};
        products.template multiply<decltype(group)::value * depth, depth>(part, stage);
        promote<Tile>(total, part, scales.slot, group);
        // Otherwise clang sums all groups first, each in registers of its own.
        UNROLL for (auto& row : total.sums) { UNROLL for (auto& sums : row) settle(sums); }
      });
    }
  }
};

}  // namespace ckprof
