// Runs a launch, one cluster and one wave at a time. The lanes of a wave run in turn until each has
// stopped: at its end, at an mbarrier, or at an operation of the whole wave, which is then carried
// out. A wave goes on until it must wait for another. So the scheduler always knows who waits for
// what, and no mismatch can hang it.
#pragma once

#include "arch/emulator/shared_memory.hpp"

namespace ckprof::emulator {

struct Thread;

// A reason for a lane to stop. Lanes go on together only if they stop for the same reason, on the
// same line.
struct Stop {
  const char* name;
  void (*perform)(Thread* wave) = nullptr;  // Set unless each lane waits by itself.
  bool is_barrier = false;                  // A barrier takes a wave that is not full, too.
};

struct Thread {
  Fiber fiber;
  Thread* next;  // The lane that runs after this one; null for the wave's last.
  const Stop* stop;
  const void* variant;  // Tells apart stops of one kind that must not meet.
  Site site;
  const void* operands;  // On the lane's own stack.
  bool awaits_wave;      // Whether it waits for the other lanes to reach its stop.
  const uint32* phase;   // If set, it waits until this counter is no longer `awaited`.
  uint32 awaited;

  bool can_run() const { return !awaits_wave && (!phase || *phase != awaited); }

  void await(const uint32& counter) {
    phase = &counter;
    awaited = counter;
  }
};

inline Thread cluster_threads[max_cluster_threads];
inline Thread* threads;  // Those of the running block.
inline Fiber scheduler;

inline int lanes_of(const Thread* wave) {
  return smaller(request.wave_size, request.threads - static_cast<int>(wave - threads));
}

inline void enter(Fiber& from, Thread& thread) {
  place.thread = &thread - threads;
  from.switch_to(thread.fiber);
}

// Returns once the whole wave has got here, and any barrier has let it pass.
inline void stop_at(const Stop& stop, Site site, const void* operands = nullptr,
                    const void* variant = nullptr) {
  Thread& thread = threads[place.thread];
  thread.stop = &stop;
  thread.variant = variant;
  thread.site = site;
  thread.operands = operands;
  thread.awaits_wave = stop.perform;
  if (thread.next) {
    enter(thread.fiber, *thread.next);
  } else {
    thread.fiber.switch_to(scheduler);
  }
  thread.phase = nullptr;
}

template <class Operands>
const Operands& operands_of(const Thread& thread) {
  return *static_cast<const Operands*>(thread.operands);
}

inline void end_wave(Thread* wave);
inline constexpr Stop at_end = {"the kernel's end", end_wave, true};

inline void run_thread() {
  request.kernel(request.argument);
  stop_at(at_end, {});
}

inline void require_same_stop(const Thread& one, const Thread& other) {
  if (one.stop == other.stop && one.variant == other.variant && one.site.line == other.site.line) {
    return;
  }
  // A thread that has ended has no line to show.
  const Thread& waiting = one.stop == &at_end ? other : one;
  const Thread& absent = one.stop == &at_end ? one : other;
  place.thread = &waiting - threads;
  copy_calls(absent.site.trace, outcome.other_calls);
  fault(waiting.stop->is_barrier ? "divergent barrier" : "missing lanes", waiting.site,
        "waits at %s, but thread %d is at %s%s", waiting.stop->name,
        static_cast<int>(&absent - threads), absent.stop == waiting.stop ? "another " : "",
        absent.stop->name);
}

// Runs a wave until it has ended or waits for another. `order` is a permutation of its lanes.
// Returns false if it could not move.
inline bool run_wave(Thread* wave, const int* order) {
  const int lanes = lanes_of(wave);
  for (bool has_moved = false;; has_moved = true) {
    Thread* first = nullptr;
    for (int turn = 0; turn < lanes; ++turn) {
      Thread& thread = wave[order[turn]];
      if (!thread.can_run()) continue;
      thread.next = first;
      first = &thread;
    }
    if (!first) return has_moved;
    enter(scheduler, *first);
    wave_log.settle();
    bool is_together = true;
    for (int lane = 0; lane < lanes; ++lane) is_together &= wave[lane].awaits_wave;
    if (!is_together) continue;
    for (int lane = 1; lane < lanes; ++lane) require_same_stop(wave[0], wave[lane]);
    place.thread = wave - threads;
    if (lanes < request.wave_size && !wave->stop->is_barrier) {
      fault("missing lanes", wave->site, "%s needs %d lanes, but the block's last wave has %d",
            wave->stop->name, request.wave_size, lanes);
    }
    for (int lane = 0; lane < lanes; ++lane) wave[lane].awaits_wave = wave->stop == &at_end;
    wave->stop->perform(wave);
  }
}

// Makes the block with this rank the running one.
inline void switch_block(int rank) {
  place.block += rank - cluster_rank;
  cluster_rank = rank;
  threads = cluster_threads + rank * block_stride();
}

inline void require_ended() {
  for (int rank = 0; rank < request.cluster_blocks; ++rank) {
    switch_block(rank);
    for (place.thread = 0; place.thread < request.threads; ++place.thread) {
      const Thread& thread = threads[place.thread];
      if (thread.awaits_wave) continue;
      fault("deadlock", thread.site, "waits at %s, and no other thread can go on",
            thread.stop->name);
    }
  }
}

inline void run_cluster(Random& random) {
  constexpr int most_waves = max_cluster_threads / 32;
  static int lane_orders[most_waves][max_wave_size];
  const int waves = cluster_waves();
  const auto switch_to_wave = [](int wave) {
    switch_block(wave * request.wave_size / block_stride());
    return cluster_threads + wave * request.wave_size;
  };
  for (int index = 0; index < waves; ++index) {
    Thread* wave = switch_to_wave(index);
    random.permutation(lane_orders[index], lanes_of(wave));
    for (Thread* thread = wave; thread < wave + lanes_of(wave); ++thread) {
      thread->fiber.restart(run_thread);
      thread->stop = nullptr;
      thread->awaits_wave = false;
      thread->phase = nullptr;
    }
  }
  int order[most_waves] = {};
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    random.permutation(order, waves);
    for (int turn = 0; turn < waves; ++turn) {
      has_moved |= run_wave(switch_to_wave(order[turn]), lane_orders[order[turn]]);
    }
  }
  require_ended();
}

inline bool coprime(uint32 a, uint32 b) { return b ? coprime(b, a % b) : a == 1; }

// Steps through the grid by a stride that shares no factor with it, which visits each cluster once.
inline void run_grid(void (*begin_cluster)()) {
  Random random = {request.seed};
  place.blocks = request.blocks;
  const uint32 clusters = request.blocks / request.cluster_blocks;
  uint32 stride = 1 + random.below(clusters), cluster = random.below(clusters);
  while (!coprime(stride, clusters)) ++stride;
  for (uint32 turn = 0; turn < clusters; ++turn, cluster = (cluster + stride) % clusters) {
    place.block = cluster * request.cluster_blocks;
    cluster_rank = 0;
    begin_cluster();
    run_cluster(random);
  }
}

}  // namespace ckprof::emulator
