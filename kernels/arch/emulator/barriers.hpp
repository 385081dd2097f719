// The barriers at which whole waves arrive: the block's, the named ones and the cluster's.
#pragma once

#include "arch/emulator/scheduler.hpp"

namespace ckprof::emulator {

class WaveBarrier {
 public:
  int arrived;  // Waves.
  const Thread* first_waiting;

  void reset() {
    arrived = waiting.size = 0;
    first_waiting = nullptr;
  }

  void arrive(bool orders_accesses) {
    ++arrived;
    if (orders_accesses) ordering.release(wave_of(cluster_thread()), clock);
  }

  void hold(Thread* wave) {
    if (!first_waiting) first_waiting = wave;
    waiting.append() = wave_of(cluster_thread());
    for (int lane = 0; lane < lanes_of(wave); ++lane) wave[lane].await(phase);
  }

  void open() {
    for (const int wave : waiting) ordering.acquire(wave, clock);
    ++phase;
    reset();
  }

 private:
  uint32 phase;
  Clock clock;
  List<int> waiting;
};

// As in the hardware, the barriers of a block and of a cluster do not wait for waves that have
// ended.
struct BlockBarriers {
  static constexpr int count = 16;

  WaveBarrier numbered[count];  // Number 0 is block_sync's.
  int running_waves;

  void reset() {
    for (WaveBarrier& barrier : numbered) barrier.reset();
    running_waves = block_stride() / request.wave_size;
  }

  void open_if_complete() {
    if (numbered[0].arrived < running_waves) return;
    numbered[0].open();
    if (request.cluster_blocks == 1) ordering.settle();
  }
};

inline BlockBarriers block_barriers[max_cluster_blocks];
inline WaveBarrier cluster_barrier;

inline void open_cluster_barrier_if_complete() {
  int running_waves = 0;
  for (int rank = 0; rank < request.cluster_blocks; ++rank) {
    running_waves += block_barriers[rank].running_waves;
  }
  if (cluster_barrier.arrived == running_waves) cluster_barrier.open();
}

// A block's shared memory is gone once all its waves have ended.
inline void require_running(int rank, Site site) {
  if (rank < 0 || rank >= request.cluster_blocks) {
    fault("missing block", site, "addresses block %d of a cluster of %d", rank,
          request.cluster_blocks);
  }
  if (!block_barriers[rank].running_waves) {
    fault("missing block", site, "addresses block %d of its cluster, which has ended", rank);
  }
}

inline void require_stores_finished(Thread* wave);

inline void end_wave(Thread* wave) {
  require_stores_finished(wave);
  BlockBarriers& barriers = block_barriers[cluster_rank];
  --barriers.running_waves;
  if (barriers.numbered[0].arrived) barriers.open_if_complete();
  if (cluster_barrier.arrived) open_cluster_barrier_if_complete();
}

inline void reach_block_barrier(Thread* wave) {
  BlockBarriers& barriers = block_barriers[cluster_rank];
  WaveBarrier& barrier = barriers.numbered[0];
  // AMD's barrier only counts waves; CUDA wants all of them at the same call.
  if (barrier.first_waiting && !request.is_amd) require_same_stop(*wave, *barrier.first_waiting);
  // In a lone block, `settle` orders the accesses of all waves at once.
  barrier.arrive(request.cluster_blocks > 1);
  barrier.hold(wave);
  barriers.open_if_complete();
}

void block_sync(Site site) {
  static constexpr Stop stop = {"block_sync", reach_block_barrier, true};
  stop_at(stop, site);
}

struct NamedArrival {
  int number, threads;
  bool waits;
};

inline void reach_named_barrier(Thread* wave) {
  const auto [number, count, waits] = operands_of<NamedArrival>(*wave);
  if (number < 1 || number >= BlockBarriers::count || count % request.wave_size) {
    fault("unsupported instruction", wave->site, "there is no barrier %d for %d threads", number,
          count);
  }
  WaveBarrier& barrier = block_barriers[cluster_rank].numbered[number];
  barrier.arrive(true);
  if (waits) barrier.hold(wave);
  if (barrier.arrived * request.wave_size == count) barrier.open();
}

void named_barrier(int number, int threads, bool waits, Site site) {
  static constexpr Stop stop = {"a named barrier", reach_named_barrier, true};
  const NamedArrival arrival = {number, threads, waits};
  stop_at(stop, site, &arrival);
}

inline void reach_cluster_barrier(Thread* wave) {
  cluster_barrier.arrive(operands_of<bool>(*wave));
  cluster_barrier.hold(wave);
  open_cluster_barrier_if_complete();
}

void cluster_sync(bool orders_accesses, Site site) {
  static constexpr Stop stop = {"cluster_sync", reach_cluster_barrier, true};
  stop_at(stop, site, &orders_accesses);
}

void wave_sync(Site site) {
  static constexpr Stop stop = {"wave_sync",
                                [](Thread*) { ordering.sync_lanes(wave_of(cluster_thread())); }};
  stop_at(stop, site);
}

void converge(Site site) {
  static constexpr Stop stop = {"an instruction of the whole wave", [](Thread*) {}};
  stop_at(stop, site);
}

}  // namespace ckprof::emulator
