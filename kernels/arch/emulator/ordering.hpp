// Which accesses to shared memory are ordered before which others. Each wave has a vector clock,
// which says up to what time it has synchronised with each wave of its cluster. Every kind of
// barrier hands such clocks from the waves that arrive to the waves that wait.
#pragma once

#include "arch/emulator/sanitizer.hpp"

namespace ckprof::emulator {

// A mark records an access. It holds the time in its high bits, and the index of the thread in its
// cluster in the low ones. Time moves on whenever a wave arrives at a barrier.
using Mark = uint64;
// This bit is set if a whole wave, TMA or several threads made the access.
constexpr Mark collective = max_cluster_threads;
constexpr Mark one_tick = 2 * collective;
// The time of a write by an asynchronous copy that nobody has waited for yet.
constexpr Mark in_flight = -one_tick;

inline int thread_of(Mark mark) { return mark % collective; }

struct Clock {
  Mark times[max_cluster_threads / 32];

  void join(const Clock& other) {
    for (int wave = 0; wave < cluster_waves(); ++wave) {
      times[wave] = larger(times[wave], other.times[wave]);
    }
  }
};

// Time never starts again, so that no record of an earlier block or launch needs to be cleared.
class Ordering {
 public:
  Mark now;
  Mark settled;  // Every access before this time is ordered before all that follow.

  void settle() { settled = tick(); }

  // Adds the wave's accesses so far, and all that are ordered before them, to a barrier's clock.
  void release(int wave, Clock& barrier) {
    barrier.join(clocks[wave]);
    barrier.times[wave] = tick();
  }

  void acquire(int wave, const Clock& barrier) { clocks[wave].join(barrier); }

  void sync_lanes(int wave) { clocks[wave].times[wave] = tick(); }

  // Whether an access by `wave` at `time` is ordered before what the running wave does now.
  bool has_seen(int wave, Mark time) const {
    return time < settled || time < clocks[wave_of(cluster_thread())].times[wave];
  }

  // Whether an earlier access is ordered before the access `mine`.
  bool precedes(Mark earlier, Mark mine) const {
    if (earlier >= in_flight) return false;
    const bool is_same_thread = !(mine & collective) && earlier % one_tick == mine % one_tick;
    return is_same_thread || has_seen(wave_of(thread_of(earlier)), earlier);
  }

  // The sanitizer keeps no clocks, so it takes any barrier to order everything.
  Mark tick() {
    if (request.sanitizes) sanitizer.pass_barrier();
    return now += one_tick;
  }

 private:
  Clock clocks[max_cluster_threads / 32];
};

inline Ordering ordering;

}  // namespace ckprof::emulator
