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

// `multiply_block`, with the scales that change along k.
template <class Config, class Tile, class ViewA, class ViewB>
DEVICE FloatAccumulator<Config> multiply_scaled_block(
    const Tile& tile, const ViewA& a, const ViewB& b,
    const LinearKIterator<Config::block_k>& iterator, int steps) {
  if constexpr (is_interleaved<Config>) {
    static_assert(!StepScales<Config, Tile>::any);
    return as_floats<Config>(multiply_block<Config>(a, b, iterator, steps));
  } else {
    using Loader = GemmLoader<Config, ViewA, ViewB, LinearKIterator<Config::block_k>>;
    Loader loader{typename Loader::CopyA(a), typename Loader::CopyB(b), iterator};
    Pipeline<Config, Loader> pipeline(loader, steps);
    FloatAccumulator<Config> total;
    SharedProducts<Config> products;
    Promoter<Config, SharedProducts<Config>, Tile> promoter{products, {tile, iterator.k}, total};
    pipeline.run(promoter);
    return total;
  }
}

template <class Config>
DEVICE void unpacking_gemm(const Config& config) {
  for_each_piece(config, [](const ProductTile<Config>& tile, StepRange steps) INLINE_LAMBDA {
    const auto a = view_of_a(tile);
    const auto b = view_of_b(tile);
    const LinearKIterator<Config::block_k> iterator{steps.first * Config::block_k, tile.product.k};
    auto total = multiply_scaled_block<Config>(tile, a, b, iterator, steps.count);
    apply_last_scales(tile, total);
    return total;
  });
}

}  // namespace ckprof
