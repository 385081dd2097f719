// Scaled GEMM on the main loop of every other GEMM. Operands are unpacked in registers on their way
// to shared memory, so that each number is converted once for all waves.
#pragma once

#include "gemm/tiled.hpp"
#include "scaled_gemm/promotion.hpp"
#include "scaled_gemm/views.hpp"

namespace ckprof {

template <class Config>
struct SharedProducts {
  DEVICE void start() {}

  template <int first_k, int depth>
  DEVICE void multiply(Accumulator<Config>& sums, int stage) const {
    WaveMultiplier<Config>{sums}.template finish<first_k, depth>(stage);
  }
};

template <class Config>
DEVICE void unpacking_gemm(const Config& config) {
  for_each_piece(config, [](const ProductTile<Config>& tile, StepRange steps) INLINE_LAMBDA {
    const auto a = view_of_a(tile);
    const auto b = view_of_b(tile);
    const LinearKIterator<Config::block_k> iterator{steps.first * Config::block_k, tile.product.k};
    using Loader =
        GemmLoader<Config, Plain<decltype(a)>, Plain<decltype(b)>, Plain<decltype(iterator)>>;
    Loader loader{typename Loader::CopyA(a), typename Loader::CopyB(b), iterator};
    Pipeline<Config, Loader> pipeline(loader, steps.count);
    Accumulator<Config> total;
    SharedProducts<Config> products;
    Promoter<Config, SharedProducts<Config>> promoter{products, {tile, iterator.k}, total};
    pipeline.run(promoter);
    apply_last_scales(tile, total);
    return total;
  });
}

}  // namespace ckprof
