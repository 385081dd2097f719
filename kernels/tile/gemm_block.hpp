// The portable GEMM main loop, for one block's tile. It knows nothing of vendors or edges.
// Operations differ only in their views and their K iterator.
#pragma once

#include "tile/epilogue.hpp"
#include "tile/interleaved_loop.hpp"
#include "tile/wave_multiplier.hpp"

#if defined(CKPROF_HAS_GROUP_PRODUCTS)
#include "tile/wgmma_multiplier.hpp"
#endif

namespace ckprof {

template <class Config>
struct WgmmaMultiplier;

template <class Config, class ViewA, class ViewB, IsKIterator KIterator>
  requires IsOperandView<ViewA, KIterator> && IsOperandView<ViewB, KIterator>
struct GemmLoader {
  using CopyA = TileCopy<Config, typename Config::ATile, ViewA>;
  using CopyB = TileCopy<Config, typename Config::BTile, ViewB>;
  static constexpr int copies = CopyA::copies + CopyB::copies;
  static_assert(OperandTile<Config, typename Config::ATile>::end <= Config::BTile::offset);
  static_assert(OperandTile<Config, typename Config::BTile>::end <= Config::stage_bytes);

  CopyA a;
  CopyB b;
  KIterator iterator;

  DEVICE void fetch(int stage) {
    a.fetch(stage * Config::stage_bytes, iterator);
    b.fetch(stage * Config::stage_bytes, iterator);
    iterator.advance();
  }

  DEVICE void store_to_shared(int stage) const {
    a.store_to_shared(stage * Config::stage_bytes);
    b.store_to_shared(stage * Config::stage_bytes);
  }

  // These serve `InterleavedLoop`; see `TileCopy::move`. Its moves do not advance the iterator.
  static constexpr int moves = CopyA::moves + CopyB::moves;

  DEVICE void fetch_if(bool exists) {
    a.fetch(0, iterator, exists);
    b.fetch(0, iterator, exists);
    iterator.advance();
  }

  template <int index>
  DEVICE void move(int stage, bool exists) {
    if constexpr (index < CopyA::moves) {
      a.template move<index>(stage * Config::stage_bytes, iterator, exists);
    } else {
      b.template move<index - CopyA::moves>(stage * Config::stage_bytes, iterator, exists);
    }
  }
};

// With no steps, the accumulator is zero. Other waves may still be reading shared memory when this
// returns, so a block that goes on to another tile needs a barrier first.
template <class Config, class ViewA, class ViewB, IsKIterator KIterator>
  requires IsOperandView<ViewA, KIterator> && IsOperandView<ViewB, KIterator>
DEVICE Accumulator<Config> multiply_block(const ViewA& a, const ViewB& b, const KIterator& iterator,
                                          int steps) {
  using Loader = GemmLoader<Config, ViewA, ViewB, KIterator>;
  using Multiplier =
      Conditional<(Config::Atom::group_waves > 1), WgmmaMultiplier<Config>, WaveMultiplier<Config>>;

  Loader loader{typename Loader::CopyA(a), typename Loader::CopyB(b), iterator};
  if constexpr (is_interleaved<Config>) {
    Accumulator<Config> accumulator;
    InterleavedLoop<Config, Loader>(loader, accumulator).run(steps);
    return accumulator;
  } else {
    Pipeline<Config, Loader, Multiplier::lag> pipeline(loader, steps);
    Accumulator<Config> accumulator;
    Multiplier multiplier{accumulator};
    pipeline.run(multiplier);
    multiplier.drain();
    return accumulator;
  }
}

template <class Config, class ViewA, class ViewB, IsKIterator KIterator,
          IsWriter<WrittenValues<Config>> Writer>
  requires IsOperandView<ViewA, KIterator> && IsOperandView<ViewB, KIterator>
DEVICE void gemm_block(const ViewA& a, const ViewB& b, const KIterator& iterator, int steps,
                       const Writer& write) {
  store_tile(multiply_block<Config>(a, b, iterator, steps), write);
}

}  // namespace ckprof
