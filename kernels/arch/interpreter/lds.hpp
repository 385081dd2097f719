// A block's LDS. Each byte records which waves have touched it since the last barrier, so a race is
// found in whatever order the waves run. A write that no s_waitcnt has covered may still happen
// after a barrier, so it is recorded again there. A read counts as made when it is issued, since
// CK's attention relies on that: it waits for its reads only after the barrier that follows them.
#pragma once

#include "arch/emulator/banks.hpp"
#include "arch/interpreter/wave.hpp"

namespace ckprof::interpreter {

class Lds {
 public:
  void reset() {
    data.resize(dispatch.shared_bytes);
    cells.resize(dispatch.shared_bytes);
    for (uint8& byte : data) byte = 0xff;
    for (Cell& cell : cells) cell = {};
    unfinished.size = interval = 0;
  }

  // Checks, counts and records one access of the wave, which is the newest in its queue.
  void begin(const Wave& wave, Action action, int bytes, uint64 lanes, const Lanes& addresses) {
    const Queue queue = action == Action::load_to_lds ? vector_memory : local_memory;
    Access& access = unfinished.append();
    access = {&wave, wave.issued[queue], lanes, queue, action, bytes};
    FOR_EACH_LANE(lane, lanes) {
      if (addresses[lane] + bytes > uint64(data.size)) {
        wave.fail(lane, "shared access out of bounds",
                  "%s %d bytes at address %d; the block has %d", verb(action), bytes,
                  int(addresses[lane]), data.size);
      }
      access.addresses[lane] = addresses[lane];
      outcome.shared_bytes += bytes;
    }
    const Direction direction = action == Action::load ? Direction::read : Direction::write;
    banks.serve(direction, bytes == 12 ? 16 : bytes, lanes, access.addresses);
  }

  // One lane's part of that access. `written` is null unless it is a plain write.
  uint8* touch(const Wave& wave, int lane, const void* written = nullptr) {
    const Access& access = unfinished[unfinished.size - 1];
    const int start = access.addresses[lane];
    // Waves may all write the same value to one place, as they do for a replicated tensor.
    const bool repeats = written && !__builtin_memcmp(&data[start], written, access.bytes);
    const uint16 own = 1 << wave.number;
    for (int address = start; address < start + access.bytes; ++address) {
      Cell& cell = current(address);
      if (cell.copies && !repeats) [[unlikely]] {
        wave.fail(lane, "missing wait",
                  "%s LDS address %d before an s_waitcnt covers the load that fills it",
                  verb(access.action), address);
      }
      const uint16 rivals = rivals_of(access.action, cell, own, repeats) & ~own;
      if (rivals) [[unlikely]] {
        wave.fail(lane, "missing barrier",
                  "%s LDS address %d, which wave %d %s, with no s_waitcnt and s_barrier in between",
                  verb(access.action), address, __builtin_ctz(rivals),
                  (cell.writers | cell.updaters) & rivals & -rivals ? "wrote" : "read");
      }
      record(access, cell);
      cell.copies += access.action == Action::load_to_lds;
    }
    return &data[start];
  }

  // Forgets the accesses that a wait has covered.
  void settle() {
    int kept = 0;
    for (const Access& access : unfinished) {
      if (access.position > access.wave->finished[access.queue]) {
        unfinished[kept++] = access;
      } else if (access.action == Action::load_to_lds) {
        for_each_cell(access, [](Cell& cell) { --cell.copies; });
      }
    }
    unfinished.size = kept;
  }

  void pass_barrier() {
    ++interval;
    for (const Access& access : unfinished) {
      if (access.action == Action::load) continue;
      for_each_cell(access, [&](Cell& cell) { record(access, cell); });
    }
  }

 private:
  struct Cell {
    uint32 interval;                    // The masks hold only between this pair of barriers.
    uint16 readers, writers, updaters;  // A bit for each wave. Updates are atomic.
    uint16 copies;                      // Loads from global memory that are still to land here.
  };

  struct Access {
    const Wave* wave;
    int64 position;
    uint64 lanes;
    Queue queue;
    Action action;
    int bytes;
    int addresses[wave_size];
  };

  static const char* verb(Action action) { return action == Action::load ? "reads" : "writes"; }

  // The waves whose accesses since the last barrier race with this one.
  static uint16 rivals_of(Action action, const Cell& cell, uint16 own, bool repeats) {
    if (action == Action::load) return cell.updaters | (cell.writers & own ? 0 : cell.writers);
    if (action == Action::atomic) return cell.readers | cell.writers;
    return cell.updaters | (repeats ? cell.readers & ~cell.writers : cell.readers | cell.writers);
  }

  static void record(const Access& access, Cell& cell) {
    (access.action == Action::load     ? cell.readers
     : access.action == Action::atomic ? cell.updaters
                                       : cell.writers) |= 1 << access.wave->number;
  }

  Cell& current(int address) {
    Cell& cell = cells[address];
    if (cell.interval != interval) cell = {.interval = interval, .copies = cell.copies};
    return cell;
  }

  void for_each_cell(const Access& access, auto visit) {
    FOR_EACH_LANE(lane, access.lanes) {
      for (int i = 0; i < access.bytes; ++i) visit(current(access.addresses[lane] + i));
    }
  }

  List<uint8> data;
  List<Cell> cells;
  List<Access> unfinished;
  uint32 interval;
};

inline Lds lds;

}  // namespace ckprof::interpreter
