// The Hopper schedule is a persistent, warp-specialised block. One producer thread issues TMA
// loads, and consumer warpgroups issue wgmma. A consumer is the set of warpgroups that share a work
// tile, and `Config::teams` counts the consumers. Two of them take work tiles in turn (ping-pong),
// so that one stores while the other multiplies. The two blocks of a cluster work on neighbouring
// tiles, and share one operand's loads by multicast.
//
// An operation supplies a work tile; see work_tile.hpp.
#pragma once

#include "hopper/gather.hpp"
#include "hopper/producer.hpp"
#include "hopper/promotion.hpp"
#include "hopper/register_operand.hpp"
#include "hopper/wave_epilogue.hpp"
#include "hopper/work_tile.hpp"
#include "tile/wgmma_multiplier.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

// The tile scheduler hands a block its work tiles. Both blocks of a cluster get the same indices.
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

// The main loop. It leaves the last step's wgmma running, and returns that step's stage, or -1 if
// there were no steps.
template <class Config, class WorkTile>
DEVICE int multiply_steps(Accumulator<Config>& accumulator, Ring<Config>& ring,
                          WorkTile work_tile) {
  using Stages = Ring<Config>;
  constexpr int line_bytes = OperandTile<Config, typename Config::ATile>::line_bytes;
  int running = -1;
  NO_UNROLL for (int step = 0; step < work_tile.steps; ++step) {
    const int last_slot = ring.a_slot;
    if (Stages::holds_a && work_tile.starts_a()) {
      ring.next_a();
      if constexpr (gathers_a<Config>) SlotRing<Config>::full(ring.a_slot).wait(ring.a_parity);
    }
    Stages::full(ring.stage).wait(ring.parity);
    const int a_address = ring.a_address() + work_tile.a_shift() * line_bytes;
    if constexpr (has_register_operand<Config>) {
      multiply_from_registers(accumulator, a_address, ring.b_address());
    } else {
      start_wgmma<Config::step_k>(accumulator, a_address, ring.b_address());
    }
    wait_group_products<1>();
    if (running >= 0) Stages::release(running);
    if constexpr (gathers_a<Config>) {
      if (running >= 0 && work_tile.starts_a()) SlotRing<Config>::release(last_slot);
    }
    running = ring.stage;
    ring.advance();
    if constexpr (Stages::holds_a) work_tile.advance();
  }
  return running;
}

template <class Config, class WorkTile>
DEVICE void consume(const Config& config, int wave) {
  using Stages = Ring<Config>;
  constexpr bool ping_pong = Config::teams > 1;
  constexpr int both_consumers = 2 * Stages::waves_per_consumer * Target::wave_size;
  const int consumer = ping_pong && wave >= Stages::waves_per_consumer;
  TileScheduler<Config, WorkTile> tiles{config};
  Stages ring;
  WaveEpilogue<Config> epilogue(wave);

  for (bool waits = consumer == 1; !tiles.empty(); waits = ping_pong) {
    if (waits) {
      const WorkTile others = tiles.pop();
      ring.skip(others.steps, others.a_tiles);
      if (tiles.empty()) break;
    }
    const WorkTile work_tile = tiles.pop();
    TileSums<Config> accumulator;
    // An mbarrier's parity tells only two laps of the ring apart, so a consumer must not wait on
    // the ring before its turn.
    if (waits) named_barrier_sync(1 + consumer, both_consumers);
    if constexpr (HasShortTiles<WorkTile> && !ping_pong) {
      const int first_row = accumulator.template first_row<Config::Atom::group_waves>(0);
      if (uniform(first_row >= work_tile.rows())) {
        NO_UNROLL for (int step = 0; step < work_tile.steps; ++step) {
          const int stage = ring.receive();
          wave_sync();
          Stages::release(stage);
        }
        continue;
      }
    }
    int running = -1;
    if constexpr (Config::part_columns > 0) {
      promote_steps(accumulator, ring, work_tile.steps);
    } else {
      running = multiply_steps(accumulator, ring, work_tile);
    }
    if (ping_pong && !tiles.empty()) named_barrier_arrive(2 - consumer, both_consumers);
    finish_wgmma(accumulator);
    if (running >= 0) Stages::release(running);
    if constexpr (gathers_a<Config>) {
      if (running >= 0) SlotRing<Config>::release(ring.a_slot);
    }
    if constexpr (StoresPartialSums<WorkTile, Config>) {
      if (work_tile.is_partial()) {
        work_tile.store_partial_sums(accumulator);
        continue;
      }
    }
    if constexpr (FinishesSums<WorkTile, Config>) {
      epilogue.store(work_tile.finish(accumulator), work_tile);
    } else if constexpr (RepairsNans<WorkTile>) {
      const bool needs_repair = in_any_lane(has_non_finite(accumulator));
      epilogue.store(accumulator, work_tile);
      if (needs_repair) epilogue.repair(accumulator, work_tile);
    } else {
      epilogue.store(accumulator, work_tile);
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
  static_assert(Config::scales +
                    gathers_a<Config> * Config::a_slots * Ring<Config>::barrier_bytes <=
                Config::shared_bytes);
}

template <class WorkTile, class Config>
  requires IsWorkTile<WorkTile, Config>
DEVICE void run_schedule(const Config& config) {
  using Stages = Ring<Config>;
  constexpr int consumer_waves = Config::teams * Stages::waves_per_consumer;
  assert_layout<Config>();
  const int wave = wave_index();
  if (thread_index() == 0) {
    Stages::initialise();
    if constexpr (gathers_a<Config>) SlotRing<Config>::initialise();
  }
  if (wave == consumer_waves && elect_one()) WorkTile::prefetch(config);
  specialise_warpgroups<Config, consumer_waves, Stages::cluster_blocks>(
      wave,
      [&](int role) INLINE_LAMBDA {
        if (role > 0) return;
        TileScheduler<Config, WorkTile> tiles{config};
        Producer<Config> producer(tiles.rank());
        while (!tiles.empty()) producer.feed(tiles.pop());
        producer.finish();
      },
      [&]() INLINE_LAMBDA { consume<Config, WorkTile>(config, wave); },
      [&](int role) INLINE_LAMBDA {
        if constexpr (scale_waves<Config> > 0 || gathers_a<Config>) {
          if (role == 0) return;
          const int thread = (role - 1) * Target::wave_size + lane_index();
          TileScheduler<Config, WorkTile> tiles{config};
          if constexpr (gathers_a<Config>) {
            for (Gatherer<Config> gatherer(thread); !tiles.empty();) gatherer.feed(tiles.pop());
          } else {
            for (Stages ring; !tiles.empty();) StageScales<Config>::feed(ring, tiles.pop(), thread);
          }
        }
      });
}

}  // namespace ckprof
