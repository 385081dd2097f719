// The Hopper schedule: a persistent block, in which one thread drives the copy engine and teams of
// consumer waves issue wgmma. Two teams take tiles in turn, so that one stores while the other
// multiplies. The two blocks of a cluster work on neighbouring tiles and share one operand's loads.
//
// An operation supplies a work tile; see work_tile.hpp.
#pragma once

#include "hopper/producer.hpp"
#include "hopper/promotion.hpp"
#include "hopper/wave_epilogue.hpp"
#include "hopper/work_tile.hpp"
#include "tile/wgmma_multiplier.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

// The jobs of one block. Both blocks of a cluster see the same indices.
template <class Config, class WorkTile>
struct TileScheduler {
  static constexpr int cluster_blocks = Ring<Config>::cluster_blocks;

  const Config& config;
  int index = static_cast<uint32>(block_index()) / cluster_blocks;

  static DEVICE int rank() { return static_cast<uint32>(block_index()) % cluster_blocks; }

  DEVICE bool empty() const {
    if constexpr (CountsOnDevice<WorkTile, Config>) {
      return index >= WorkTile::count(config);
    } else {
      return index >= config.work_tiles;
    }
  }

  DEVICE WorkTile pop() {
    const int taken = index;
    index += static_cast<uint32>(block_count()) / cluster_blocks;
    return WorkTile(config, taken, rank() % Config::cluster_m, rank() / Config::cluster_m);
  }
};

// Leaves the last step running, and returns its stage, or -1 if there was none.
template <class Config, class WorkTile>
DEVICE int multiply_steps(Accumulator<Config>& sums, Ring<Config>& ring, WorkTile iterator) {
  using Stages = Ring<Config>;
  constexpr int line_bytes = OperandTile<Config, typename Config::ATile>::line_bytes;
  int running = -1;
  NO_UNROLL for (int step = 0; step < iterator.steps; ++step) {
    if (Stages::holds_a && iterator.starts_a()) ring.next_a();
    Stages::full(ring.stage).wait(ring.parity);
    start_wgmma<Config::step_k>(sums, ring.a_address() + iterator.a_shift() * line_bytes,
                                ring.b_address());
    wait_group_products<1>();
    if (running >= 0) Stages::release(running);
    running = ring.stage;
    ring.advance();
    if constexpr (Stages::holds_a) iterator.advance();
  }
  return running;
}

template <class Config, class WorkTile>
DEVICE void consume(const Config& config, int wave) {
  using Stages = Ring<Config>;
  constexpr bool take_turns = Config::teams > 1;
  constexpr int both_teams = 2 * Stages::waves_per_consumer * Target::wave_size;
  const int team = take_turns && wave >= Stages::waves_per_consumer;
  TileScheduler<Config, WorkTile> queue{config};
  Stages ring;
  WaveEpilogue<Config> epilogue(wave);

  for (bool waits = team == 1; !queue.empty(); waits = take_turns) {
    if (waits) {
      const WorkTile others = queue.pop();
      ring.skip(others.steps, others.a_tiles);
      if (queue.empty()) break;
    }
    const WorkTile work_tile = queue.pop();
    Accumulator<Config> sums;
    // A parity tells only two laps apart, so a team may not look at the ring before its turn.
    if (waits) named_barrier_sync(1 + team, both_teams);
    int running = -1;
    if constexpr (Config::part_columns > 0) {
      promote_steps(sums, ring, work_tile.steps);
    } else {
      running = multiply_steps(sums, ring, work_tile);
    }
    if (take_turns && !queue.empty()) named_barrier_arrive(2 - team, both_teams);
    finish_wgmma(sums);
    if (running >= 0) Stages::release(running);
    if constexpr (ScalesAccumulator<WorkTile, Config>) work_tile.scale(sums);
    if constexpr (RepairsNans<WorkTile>) {
      const bool needs_repair = in_any_lane(has_non_finite(sums));
      epilogue.store(sums, work_tile);
      if (needs_repair) epilogue.repair(sums, work_tile);
    } else {
      epilogue.store(sums, work_tile);
    }
  }
  epilogue.finish();
}

// Checks the layout of shared memory that ring.hpp describes against the one that Python planned.
template <class Config>
DEVICE void assert_layout() {
  using A = typename Config::ATile;
  using B = typename Config::BTile;
  using TileA = OperandTile<Config, A>;
  constexpr int consumer_waves = Config::teams * Ring<Config>::waves_per_consumer;
  static_assert(TileA::bytes + Config::halo_lines * TileA::line_bytes <= A::bytes);
  static_assert(OperandTile<Config, B>::bytes <= B::bytes);
  static_assert(Config::a_slots * A::bytes <= B::offset);
  static_assert(B::offset + Config::stages * B::bytes <= Config::CTile::offset);
  static_assert(Config::CTile::offset + consumer_waves * WaveEpilogue<Config>::bytes <=
                Config::barriers);
  static_assert(Config::barriers + Config::stages * Ring<Config>::barrier_bytes <= Config::scales);
  static_assert(Config::scales + StageScales<Config>::bytes <= Config::shared_bytes);
}

template <class WorkTile, class Config>
  requires IsWorkTile<WorkTile, Config>
DEVICE void run_schedule(const Config& config) {
  using Stages = Ring<Config>;
  constexpr int consumer_waves = Config::teams * Stages::waves_per_consumer;
  assert_layout<Config>();
  const int wave = wave_index();
  if (thread_index() == 0) Stages::initialise();
  if (wave == consumer_waves && elect_one()) WorkTile::prefetch(config);
  specialise_warpgroups<Config, consumer_waves, Stages::cluster_blocks>(
      wave,
      [&](int role) INLINE_LAMBDA {
        if (role > 0) return;
        TileScheduler<Config, WorkTile> queue{config};
        Producer<Config> producer(queue.rank());
        while (!queue.empty()) producer.feed(queue.pop());
        producer.finish();
      },
      [&]() INLINE_LAMBDA { consume<Config, WorkTile>(config, wave); },
      [&](int role) INLINE_LAMBDA {
        if constexpr (scale_waves<Config> > 0) {
          if (role == 0) return;
          const int thread = (role - 1) * Target::wave_size + lane_index();
          TileScheduler<Config, WorkTile> queue{config};
          for (Stages ring; !queue.empty();) StageScales<Config>::feed(ring, queue.pop(), thread);
        }
      });
}

}  // namespace ckprof
