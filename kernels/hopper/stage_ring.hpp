// A position in a ring of shared-memory stages, which TMA fills and consumer waves read. Each stage
// has a full and an empty mbarrier. They lie from the address `barriers` on.
#pragma once

#include "tile/index.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

// One lane arrives on behalf of a wave's wgmma. Lanes that load from or store to a stage themselves
// each arrive too, because an arrival orders only the accesses of its own thread.
template <int stages_, int barriers, int reading_waves, int cluster_blocks_ = 1,
          bool lanes_load = false, int writing_waves = 0>
struct StageRing {
  static constexpr int stages = stages_;
  static constexpr int cluster_blocks = cluster_blocks_;
  static constexpr int barrier_bytes = 16;  // Per stage.

  static DEVICE Mbarrier full(int stage) { return {barriers + barrier_bytes * stage}; }
  static DEVICE Mbarrier empty(int stage) { return {barriers + barrier_bytes * stage + 8}; }

  // A stage is written by every block of the cluster, so it is empty when all have read it.
  static DEVICE void initialise() {
    UNROLL for (int stage = 0; stage < stages; ++stage) {
      full(stage).initialise(1 + writing_waves * Target::wave_size);
      empty(stage).initialise(reading_waves * (cluster_blocks + lanes_load * Target::wave_size));
    }
    Mbarrier::fence_init();
  }

  // All lanes of a consumer wave must call this.
  static DEVICE void release(int stage) {
    const int lane = lane_index();
    if constexpr (lanes_load) empty(stage).arrive();
    if constexpr (cluster_blocks == 1) {
      if (lane == 0) empty(stage).arrive();
    } else {
      if (lane < cluster_blocks) empty(stage).arrive_in(lane);
    }
  }

  int stage = 0;
  uint32 parity = 0;

  DEVICE void advance() {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }

  // Waits until the producer's next stage is empty, and returns it. The stage will be full when
  // `bytes` bytes have arrived.
  DEVICE int claim(int bytes) {
    const int claimed = stage;
    empty(stage).wait(parity ^ 1);
    full(stage).arrive_expecting(bytes);
    advance();
    return claimed;
  }

  // Waits until a consumer's next stage is full, and returns it.
  DEVICE int receive() {
    const int received = stage;
    full(stage).wait(parity);
    advance();
    return received;
  }

  // The other block's consumers arrive at this block's barriers, so its producer must outlive their
  // reads.
  DEVICE void outlive_readers() {
    if constexpr (cluster_blocks > 1) {
      NO_UNROLL for (int left = stages; left > 0; --left, advance()) empty(stage).wait(parity ^ 1);
    }
  }
};

// Splits the block into consumers and a producer warpgroup, once the mbarriers are initialised. The
// consumers' waves come first. One lane of each producer wave calls `produce` with the wave's
// index, from 0 to 3. If there is an `assist`, all lanes of that wave then call it likewise.
template <class Config, int consumer_waves, int cluster_blocks, class Produce, class Consume,
          class... Assist>
DEVICE void specialise_warpgroups(int wave, Produce produce, Consume consume, Assist... assist) {
  if constexpr (cluster_blocks > 1) {
    cluster_sync();
  } else {
    block_sync();
  }
  if (wave >= consumer_waves) {
    if constexpr (Config::moves_registers) setmaxnreg_dec<Config::producer_registers>();
    if (elect_one()) produce(wave - consumer_waves);
    (assist(wave - consumer_waves), ...);
  } else {
    if constexpr (Config::moves_registers) setmaxnreg_inc<Config::consumer_registers>();
    consume();
  }
}

}  // namespace ckprof
