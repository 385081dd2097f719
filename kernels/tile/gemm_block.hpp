// One block's share of a matrix product. It knows nothing of vendors or edges: operations differ
// only in their views, and in the walk that leads those views along the reduction.
#pragma once

#include "tile/epilogue.hpp"
#include "tile/wave_multiplier.hpp"

#if defined(CKPROF_HAS_GROUP_PRODUCTS)
#include "tile/group_multiplier.hpp"
#endif

namespace ckprof {

template <class Config>
struct GroupMultiplier;

template <class Config, class ViewA, class ViewB, class Walk>
struct GemmLoader {
  using CopyA = TileCopy<Config, typename Config::ATile, ViewA>;
  using CopyB = TileCopy<Config, typename Config::BTile, ViewB>;
  static constexpr int copies = CopyA::copies + CopyB::copies;

  CopyA a;
  CopyB b;
  Walk walk;

  DEVICE void fetch(int stage) {
    a.fetch(stage * Config::stage_bytes, walk);
    b.fetch(stage * Config::stage_bytes, walk);
    walk.advance();
  }

  DEVICE void deposit(int stage) const {
    a.deposit(stage * Config::stage_bytes);
    b.deposit(stage * Config::stage_bytes);
  }
};

// With no steps at all, the sums are zero. Other waves may still be reading shared memory when this
// returns, so a block that goes on to another tile needs a barrier first.
template <class Config, class ViewA, class ViewB, class Walk>
DEVICE Accumulator<Config> multiply_block(const ViewA& a, const ViewB& b, const Walk& walk,
                                          int steps) {
  using Loader = GemmLoader<Config, ViewA, ViewB, Walk>;
  using Multiplier =
      Conditional<(Config::Atom::group_waves > 1), GroupMultiplier<Config>, WaveMultiplier<Config>>;

  Loader loader{typename Loader::CopyA(a), typename Loader::CopyB(b), walk};
  Pipeline<Config, Loader, Multiplier::lag> pipeline(loader, steps);
  Accumulator<Config> accumulator;
  Multiplier multiplier{accumulator};
  pipeline.run(multiplier);
  multiplier.drain();
  return accumulator;
}

template <class Config, class ViewA, class ViewB, class Walk, class Writer>
DEVICE void gemm_block(const ViewA& a, const ViewB& b, const Walk& walk, int steps,
                       const Writer& write) {
  store_tile(multiply_block<Config>(a, b, walk, steps), write);
}

}  // namespace ckprof
