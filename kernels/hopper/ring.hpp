// The ring of shared-memory stages between the producer and the consumers.
//
// Shared memory holds the stages of A, the stages of B, the epilogue's buffers, two mbarriers for
// each stage of B, and then any scales. One tile of A usually serves one step, and both operands
// share the ring. In a convolution with a halo, a tile of A serves many steps. A then has slots of
// its own, which are guarded by the mbarriers of the steps that use them. Slots that are gathered
// (gather.hpp) have their own mbarriers, which take the place of the scales.
#pragma once

#include "hopper/stage_ring.hpp"

namespace ckprof {

// The producer warpgroup has three waves to spare, which may write scales or gather A.
inline constexpr int helper_waves = 3, helper_threads = helper_waves * Target::wave_size;

template <class Config>
inline constexpr int scale_waves = Config::scale_columns > 0 ? helper_waves : 0;

template <class Config>
inline constexpr bool gathers_a = Config::gathered_run > 0;

template <class Config>
using SlotRing = StageRing<Config::a_slots, Config::scales, Config::waves_m * Config::waves_n, 1,
                           false, helper_waves>;

template <class Config>
struct Ring : StageRing<Config::stages, Config::barriers, Config::waves_m * Config::waves_n,
                        Config::cluster_m * Config::cluster_n, (scale_waves<Config> > 0),
                        scale_waves<Config>> {
  static constexpr int waves_per_consumer = Config::waves_m * Config::waves_n;
  static constexpr bool holds_a = Config::halo_lines > 0;

  int a_slot = Config::a_slots - 1;  // The slot of the newest tile of A.
  uint32 a_parity = 1;

  DEVICE int a_address() const { return (holds_a ? a_slot : this->stage) * Config::ATile::bytes; }
  DEVICE int b_address() const { return this->stage * Config::BTile::bytes; }

  DEVICE void next_a() {
    a_slot = a_slot + 1 == Config::a_slots ? 0 : a_slot + 1;
    if constexpr (gathers_a<Config>) a_parity ^= a_slot == 0;
  }

  DEVICE void skip(int steps, int a_tiles) {
    int laps = this->stage + steps;
    this->stage = divmod(laps, Config::stages);
    this->parity ^= laps & 1;
    if constexpr (gathers_a<Config>) a_parity ^= (a_slot + a_tiles) / Config::a_slots & 1;
    a_slot = static_cast<uint32>(a_slot + a_tiles) % Config::a_slots;
  }
};

}  // namespace ckprof
