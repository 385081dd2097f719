// Fills the slots of A from a tensor whose k is not contiguous, which TMA cannot transpose. The
// other three waves of the producer warpgroup do it. A thread takes one line of the tile at a time,
// so neighbouring lanes load neighbouring elements, and then store them along k.
//
// These loads are narrow and slow. They keep up only where one tile of A serves many steps.
#pragma once

#include "hopper/ring.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

template <class Config>
class Gatherer {
  using T = typename Config::Element;
  using Tile = OperandTile<Config, typename Config::ATile>;
  using Slots = SlotRing<Config>;
  static constexpr int lines = Config::ATile::extent + Config::halo_lines;
  static constexpr int together = smaller(Config::gathered_run, Config::block_k);

 public:
  DEVICE explicit Gatherer(int thread) : thread_(thread) {}

  template <class WorkTile>
  DEVICE void feed(const WorkTile& work_tile) {
    constexpr int pieces = lines * ceil_div(Config::step_k, together);
    NO_UNROLL for (int a_tile = 0; a_tile < work_tile.a_tiles; ++a_tile, slots_.advance()) {
      Slots::empty(slots_.stage).wait(slots_.parity ^ 1);
      NO_UNROLL for (int piece = thread_; piece < pieces; piece += helper_threads) {
        int run = piece;
        const int line = divmod(run, lines), k = run * together;
        const auto values = work_tile.template gather_a<together>(a_tile, line, k);
        UNROLL for (int i = 0; i < together; i += widest<T>) {
          store_shared(slots_.stage * Config::ATile::bytes + Tile::address(line, k + i),
                       slice<widest<T>>(values, i));
        }
      }
      publish_to_group_unit();
      Slots::full(slots_.stage).arrive();
      // Every ring counts on one more arrival, which is otherwise that of TMA's producer.
      if (thread_ == 0) Slots::full(slots_.stage).arrive();
    }
  }

 private:
  const int thread_;
  Slots slots_;
};

}  // namespace ckprof
