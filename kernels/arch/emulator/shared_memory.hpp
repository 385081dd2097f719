// A block's shared memory. Each 2-byte cell remembers who last wrote and read it, and between which
// barriers, so a missing barrier is found in whatever order the threads happen to run.
#pragma once

#include "arch/emulator/wave_log.hpp"

namespace ckprof::emulator {

class SharedMemory {
 public:
  // The reader of a cell that more than one thread has read, or that a whole wave reads at once.
  static constexpr int several = max_threads;

  // All bits set is a NaN in every floating-point type.
  void reset() {
    data.resize(request.shared_bytes);
    writes.resize(request.shared_bytes / 2);
    reads.resize(request.shared_bytes / 2);
    for (uint8& byte : data) byte = 0xff;
    for (Mark& mark : writes) mark = 0;
    for (Mark& mark : reads) mark = 0;
    now = one_interval;
  }

  void pass_barrier() {
    now += one_interval;
    if (now < in_flight) return;
    for (Mark& mark : writes) mark = mark < in_flight ? 0 : mark;
    for (Mark& mark : reads) mark = 0;
    now = one_interval;
  }

  const void* read(int address, int bytes, int reader, Site site) {
    require_inside("reads", address, bytes, site);
    const Mark start = now, mine = now | reader;
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      if (writes[cell] >= start && writes[cell] != mine) [[unlikely]] {
        clash("reads", cell, writes[cell], "wrote", site);
      }
      reads[cell] = reads[cell] < start || reads[cell] == mine ? mine : start | several;
    }
    outcome.shared_bytes += bytes;
    return &data[address];
  }

  void write(int address, int bytes, const void* source, Site site) {
    claim(address, bytes, now, site);
    move_bytes(&data[address], source, bytes);
  }

  // From here until `finish_copy`, nobody may touch the destination, barrier or not.
  void start_copy(int address, int bytes, Site site) { claim(address, bytes, in_flight, site); }

  // The copy counts as a write made now: other threads need a barrier after the wait.
  void finish_copy(int address, int bytes, const void* source) {
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      writes[cell] = now | place.thread;
    }
    move_bytes(&data[address], source, bytes);
  }

 private:
  // The interval between barriers in the high bits, and the thread in the low ones.
  using Mark = uint32;
  static constexpr Mark one_interval = 2 * max_threads, in_flight = -one_interval;

  void claim(int address, int bytes, Mark when, Site site) {
    require_inside("writes", address, bytes, site);
    const Mark start = now, mine = now | place.thread, claimed = when | place.thread;
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      if (writes[cell] >= start && writes[cell] != mine) [[unlikely]] {
        clash("writes", cell, writes[cell], "wrote", site);
      }
      if (reads[cell] >= start && reads[cell] != mine) [[unlikely]] {
        clash("writes", cell, reads[cell], "read", site);
      }
      writes[cell] = claimed;
    }
    outcome.shared_bytes += bytes;
  }

  static void require_inside(const char* verb, int address, int bytes, Site site) {
    if (address < 0 || address > request.shared_bytes - bytes) {
      fault("shared access out of bounds", site, "%s %d bytes at address %d; the block has %d",
            verb, bytes, address, request.shared_bytes);
    }
    if (address & (bytes - 1)) {
      fault("misaligned shared access", site, "%s %d bytes at address %d", verb, bytes, address);
    }
  }

  [[noreturn, gnu::cold]] static void clash(const char* verb, int cell, Mark other,
                                            const char* other_verb, Site site) {
    const int address = cell * 2, thread = other % one_interval;
    if (other >= in_flight) {
      fault("copy in flight", site,
            "%s shared address %d before thread %d has waited for its copy_async there", verb,
            address, thread);
    }
    char who[32] = "other threads";
    if (thread != several) __builtin_snprintf(who, sizeof who, "thread %d", thread);
    fault("missing barrier", site, "%s shared address %d, which %s %s since the last block_sync",
          verb, address, who, other_verb);
  }

  List<uint8> data;
  List<Mark> writes, reads;
  Mark now;
};

inline SharedMemory shared_memory;

}  // namespace ckprof::emulator
