// The ring of shared-memory stages between the producer and the consumers.
//
// Shared memory holds the stages of A, those of B, the epilogue's buffers, and then two barriers
// for each stage of B. One tile of A usually serves one step, and both operands share the ring. A
// convolution's halo serves many; its slots then ride on the barriers of the steps that use them.
#pragma once

#include "tile/index.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

template <class Config>
struct Ring {
  static constexpr int stages = Config::stages;
  static constexpr int cluster_blocks = Config::cluster_m * Config::cluster_n;
  static constexpr int team_waves = Config::waves_m * Config::waves_n;
  static constexpr bool holds_a = Config::halo_lines > 0;

  static DEVICE CountingBarrier full(int stage) { return {Config::barriers + 16 * stage}; }
  static DEVICE CountingBarrier empty(int stage) { return {Config::barriers + 16 * stage + 8}; }

  // A stage is written by every block of the cluster, so it is empty when all have read it.
  static DEVICE void initialise() {
    UNROLL for (int stage = 0; stage < stages; ++stage) {
      full(stage).initialise(1);
      empty(stage).initialise(team_waves * cluster_blocks);
    }
    CountingBarrier::publish_all();
  }

  // Called by whole consumer waves.
  static DEVICE void release(int stage) {
    const int lane = lane_index();
    if constexpr (cluster_blocks == 1) {
      if (lane == 0) empty(stage).arrive();
    } else {
      if (lane < cluster_blocks) empty(stage).arrive_in(lane);
    }
  }

  int stage = 0;
  uint32 parity = 0;
  int a_slot = Config::a_slots - 1;  // The latest one.

  DEVICE int a_address() const { return (holds_a ? a_slot : stage) * Config::ATile::bytes; }
  DEVICE int b_address() const { return stage * Config::BTile::bytes; }

  DEVICE void next_a() { a_slot = a_slot + 1 == Config::a_slots ? 0 : a_slot + 1; }

  DEVICE void advance() {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }

  DEVICE void skip(int steps, int a_tiles) {
    int laps = stage + steps;
    stage = take(laps, stages);
    parity ^= laps & 1;
    a_slot = static_cast<uint32>(a_slot + a_tiles) % Config::a_slots;
  }
};

}  // namespace ckprof
