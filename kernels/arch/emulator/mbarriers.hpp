// Hopper's mbarriers. What TMA loads stays in flight until a thread has waited for its phase.
#pragma once

#include "arch/emulator/barriers.hpp"

namespace ckprof::emulator {

class MbarrierState {
 public:
  int rank, address;

  void initialise(int arrivals) {
    expected = pending = arrivals;
    phase = missing_bytes = landings.size = 0;
  }

  void arrive(int announced_bytes, Site site) {
    if (!pending) {
      fault("mbarrier overrun", site,
            "arrives at the mbarrier at address %d, whose phase has all its arrivals and still "
            "lacks %d bytes",
            address, missing_bytes);
    }
    ordering.release(wave_of(cluster_thread()), arriving);
    --pending;
    missing_bytes += announced_bytes;
    end_phase_if_complete();
  }

  // TMA has fetched these 16 bytes, and they belong at `destination` in the mbarrier's block.
  void load(int destination, const void* source, Site site) {
    shared_memories[rank].start_copy(destination, 16, collective_mark(), site);
    Landing& landing = landings.append() = {destination, phase, cluster_thread()};
    move_bytes(landing.data, source, 16);
  }

  // A copy may come before the arrival that announces it.
  void count_bytes(int bytes) {
    missing_bytes -= bytes;
    end_phase_if_complete();
  }

  void wait(uint32 parity, Site site) {
    static constexpr Stop stop = {"an mbarrier"};
    while (phase % 2 == parity) {
      threads[place.thread].await(phase);
      stop_at(stop, site);
    }
    land();
    ordering.acquire(wave_of(cluster_thread()), completed);
  }

 private:
  struct Landing {
    int address;
    uint32 phase;
    int thread;
    uint8 data[16];
  };

  void end_phase_if_complete() {
    if (pending || missing_bytes) return;
    ++phase;
    pending = expected;
    completed.join(arriving);
  }

  void land() {
    int count = 0;
    for (; count < landings.size && landings[count].phase != phase; ++count) {
      const Landing& landing = landings[count];
      const Mark mark = ordering.now | collective | landing.thread;
      shared_memories[rank].finish_copy(landing.address, 16, landing.data, mark);
      completed.times[wave_of(landing.thread)] = ordering.now + one_tick;
    }
    if (!count) return;
    ordering.tick();
    landings.drop_first(count);
  }

  int expected, pending, missing_bytes;
  uint32 phase;
  Clock arriving, completed;
  List<Landing> landings;  // Oldest first.
};

class Mbarriers {
 public:
  void reset() { count = 0; }

  void initialise(int address, int arrivals, Site site) {
    SharedMemory::require_inside("initialises", address, 8, site);
    MbarrierState* state = find(cluster_rank, address);
    if (!state) {
      if (count == most) fault("out of memory", site, "the emulator holds %d mbarriers", most);
      state = &states[count++];
      state->rank = cluster_rank;
      state->address = address;
    }
    state->initialise(arrivals);
  }

  MbarrierState& at(int rank, int address, Site site) {
    require_running(rank, site);
    if (MbarrierState* state = find(rank, address)) return *state;
    fault("missing barrier", site, "uses the mbarrier at address %d before it is initialised",
          address);
  }

 private:
  static constexpr int most = 512;

  MbarrierState* find(int rank, int address) {
    for (MbarrierState* state = states; state < states + count; ++state) {
      if (state->rank == rank && state->address == address) return state;
    }
    return nullptr;
  }

  MbarrierState states[most];
  int count;
};

inline Mbarriers mbarriers;

void initialise_mbarrier(int address, int arrivals, Site site) {
  mbarriers.initialise(address, arrivals, site);
}

void arrive_at_mbarrier(int rank, int address, int bytes, Site site) {
  mbarriers.at(rank, address, site).arrive(bytes, site);
}

void wait_at_mbarrier(int address, uint32 parity, Site site) {
  mbarriers.at(cluster_rank, address, site).wait(parity, site);
}

}  // namespace ckprof::emulator
