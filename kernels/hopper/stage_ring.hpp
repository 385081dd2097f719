// A position in a ring of shared-memory stages, which the copy engine fills and waves read. Each
// stage has two barriers, from the address `barriers` on.
#pragma once

#include "tile/index.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

// One lane arrives for a wave's products. Lanes that load or store a stage themselves each arrive
// too, since an arrival orders only the accesses of its own thread.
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

  // Called by whole consumer waves.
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

  // The producer's next stage, once it is empty. It is full when `bytes` have come.
  DEVICE int claim(int bytes) {
    const int claimed = stage;
    empty(stage).wait(parity ^ 1);
    full(stage).arrive_expecting(bytes);
    advance();
    return claimed;
  }

  // A consumer's next stage, once it is full.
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

// Gives the waves their roles, once the barriers are ready. Consumers come first, and four waves of
// producers follow. One lane of each of those calls `produce(0 to 3)`, and then all
// of its lanes call `assist` likewise, if there is one.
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
