// Runs a launch, one block and one wave at a time. The lanes of a wave run in turn until each has
// stopped: at its end, at a barrier, or at an operation of the whole wave, which is then carried
// out. So the scheduler always knows who waits for what, and no mismatch can hang it.
#pragma once

#include "arch/emulator/shared_memory.hpp"

namespace ckprof::emulator {

struct Thread;

// A reason for a lane to stop. Lanes go on together only if they stop for the same reason, on the
// same line.
struct Stop {
  const char* name;
  void (*perform)(Thread* wave) = nullptr;  // Set for the operations of a whole wave.
};
inline constexpr Stop at_end = {"the kernel's end"}, at_barrier = {"block_sync"};

struct Thread {
  Fiber fiber;
  Thread* next;  // The lane that runs after this one; null for the wave's last.
  const Stop* stop;
  const void* variant;  // Tells apart stops of one kind that must not meet.
  Site site;
  const void* operands;  // On the lane's own stack.
};

inline Thread threads[max_threads];
inline Fiber scheduler;

inline void enter(Fiber& from, Thread& thread) {
  place.thread = &thread - threads;
  from.switch_to(thread.fiber);
}

// Returns once the whole wave, or for a barrier the whole block, has got here.
inline void stop_at(const Stop& stop, Site site, const void* operands = nullptr,
                    const void* variant = nullptr) {
  Thread& thread = threads[place.thread];
  thread.stop = &stop;
  thread.variant = variant;
  thread.site = site;
  thread.operands = operands;
  if (thread.next) {
    enter(thread.fiber, *thread.next);
  } else {
    thread.fiber.switch_to(scheduler);
  }
}

template <class Operands>
const Operands& operands_of(const Thread& thread) {
  return *static_cast<const Operands*>(thread.operands);
}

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
  fault(waiting.stop == &at_barrier ? "divergent barrier" : "missing lanes", waiting.site,
        "waits at %s, but thread %d is at %s%s", waiting.stop->name,
        static_cast<int>(&absent - threads), absent.stop == waiting.stop ? "another " : "",
        absent.stop->name);
}

// Runs a wave up to its next barrier or its end.
inline void run_wave(Thread* wave, int lanes, Thread& first) {
  while (true) {
    enter(scheduler, first);
    wave_log.settle();
    for (int lane = 1; lane < lanes; ++lane) require_same_stop(wave[0], wave[lane]);
    if (!wave->stop->perform) return;
    place.thread = wave - threads;
    if (lanes < request.wave_size) {
      fault("missing lanes", wave->site, "%s needs %d lanes, but the block's last wave has %d",
            wave->stop->name, request.wave_size, lanes);
    }
    wave->stop->perform(wave);
  }
}

inline void run_block(Random& random) {
  constexpr int max_waves = max_threads / 32;
  const int wave_size = request.wave_size, waves = ceil_div(request.threads, wave_size);
  const auto lanes_of = [&](int wave) {
    return smaller(wave_size, request.threads - wave * wave_size);
  };
  int order[larger(max_waves, max_wave_size)] = {};
  Thread* first_lane[max_waves];
  for (int wave = 0; wave < waves; ++wave) {
    random.permutation(order, lanes_of(wave));
    first_lane[wave] = nullptr;
    for (int turn = 0; turn < lanes_of(wave); ++turn) {
      Thread& thread = threads[wave * wave_size + order[turn]];
      thread.fiber.restart(run_thread);
      thread.stop = nullptr;
      thread.next = first_lane[wave];
      first_lane[wave] = &thread;
    }
  }

  // As in the hardware, a barrier does not wait for waves that have ended.
  for (const Thread* waiting = threads; waiting; shared_memory.pass_barrier()) {
    waiting = nullptr;
    random.permutation(order, waves);
    for (int turn = 0; turn < waves; ++turn) {
      Thread* wave = threads + order[turn] * wave_size;
      if (wave->stop == &at_end) continue;
      run_wave(wave, lanes_of(order[turn]), *first_lane[order[turn]]);
      if (wave->stop == &at_end) continue;
      // AMD's barrier only counts waves; CUDA wants all of them at the same call.
      if (waiting && !request.is_amd) require_same_stop(*wave, *waiting);
      waiting = wave;
    }
  }
}

inline bool coprime(uint32 a, uint32 b) { return b ? coprime(b, a % b) : a == 1; }

// Steps through the grid by a stride that shares no factor with it, which visits each block once.
inline void run_grid(void (*reset_block)()) {
  Random random = {request.seed};
  const uint32 blocks = place.blocks = request.blocks;
  uint32 stride = 1 + random.below(blocks), block = random.below(blocks);
  while (!coprime(stride, blocks)) ++stride;
  for (uint32 turn = 0; turn < blocks; ++turn, block = (block + stride) % blocks) {
    place.block = block;
    reset_block();
    run_block(random);
  }
}

}  // namespace ckprof::emulator
