// A block's shared memory. Each 2-byte cell records who last wrote and read it, and between which
// barriers, so a missing barrier is found in whatever order the threads run. Two threads may each
// own one byte of a cell, so a one-byte access is recorded only at an odd address.
#pragma once

#include "arch/emulator/sanitizer.hpp"
#include "arch/emulator/wave_log.hpp"

namespace ckprof::emulator {

class SharedMemory {
 public:
  // The interval between barriers in the high bits, and the thread in the low ones.
  using Mark = uint32;

  // All bits set is a NaN in every floating-point type.
  void reset() {
    data.resize(request.shared_bytes);
    writes.resize(request.shared_bytes / 2);
    reads.resize(request.shared_bytes / 2);
    for (uint8& byte : data) byte = 0xff;
    for (Mark& mark : writes) mark = 0;
    forget();
  }

  Mark interval() const { return now; }

  void pass_barrier() {
    if (request.sanitizes) sanitizer.pass_barrier();
    now += one_interval;
    if (now < in_flight) return;
    for (Mark& mark : writes) mark = mark < in_flight ? 0 : mark;
    forget();
  }

  const void* read(int address, int bytes, int reader, Site site) {
    outcome.shared_bytes += bytes;
    return read_since(now, address, bytes, reader, site);
  }

  // A read that may have happened at any time from the interval `since` until now.
  const void* read_since(Mark since, int address, int bytes, int reader, Site site) {
    require_inside("reads", address, bytes, site);
    const Mark start = now, mine = now | reader;
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      if (writes[cell] >= since && writes[cell] != mine) [[unlikely]] {
        clash("reads", cell, writes[cell], "wrote", site);
      }
      reads[cell] = reads[cell] < start || reads[cell] == mine ? mine : start | several;
    }
    if (request.sanitizes) sanitizer.touch_shared(Touch::read, address, bytes, reader, site);
    return &data[address];
  }

  void write(int address, int bytes, const void* source, Site site) {
    claim(address, bytes, now, site);
    watch(Touch::write, address, bytes, site);
    store_bytes(address, bytes, source);
  }

  // Between two barriers, a word may be incremented by many threads, but not accessed otherwise.
  void increment(int address, Site site) {
    require_inside("writes", address, 4, site);
    if (writes[address / 2] != (now | several)) claim(address, 4, now, site);
    writes[address / 2] = writes[address / 2 + 1] = now | several;
    watch(Touch::update, address, 4, site);
    int32 count;
    move_bytes(&count, &data[address], 4);
    ++count;
    move_bytes(&data[address], &count, 4);
  }

  // From here until `finish_copy`, nobody may touch the destination, barrier or not.
  void start_copy(int address, int bytes, Site site) {
    claim(address, bytes, in_flight, site);
    watch(Touch::write, address, bytes, site);
  }

  // The copy counts as a write made now: other threads need a barrier after the wait.
  void finish_copy(int address, int bytes, const void* source) {
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      writes[cell] = now | place.thread;
    }
    if (request.sanitizes) sanitizer.land_copy(address, bytes);
    store_bytes(address, bytes, source);
  }

  void publish() { unpublished_since[place.thread] = in_flight; }

  // Checks that the writers of the 16 bytes at `address` have fenced them for wgmma to read.
  void require_published(int address, Site site) {
    require_inside("reads", address, 16, site);
    for (int cell = address / 2; cell < address / 2 + 8; ++cell) {
      const int writer = writes[cell] % one_interval;
      if (writes[cell] >= now) clash("reads", cell, writes[cell], "wrote", site);
      if (writes[cell] < unpublished_since[writer]) continue;
      if (request.sanitizes) sanitizer.blame_shared(cell * 2 + 1, true);
      fault("missing fence", site,
            "reads shared address %d, which thread %d wrote with no publish_to_group_unit after it",
            cell * 2, writer);
    }
  }

 private:
  static constexpr Mark one_interval = 2 * max_threads, in_flight = -one_interval;

  void forget() {
    for (Mark& mark : reads) mark = 0;
    for (Mark& mark : unpublished_since) mark = in_flight;
    now = one_interval;
  }

  static void watch(Touch touch, int address, int bytes, Site site) {
    if (request.sanitizes) sanitizer.touch_shared(touch, address, bytes, place.thread, site);
  }

  void store_bytes(int address, int bytes, const void* source) {
    move_bytes(&data[address], source, bytes);
    unpublished_since[place.thread] = smaller(unpublished_since[place.thread], now);
  }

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
      if (request.sanitizes) sanitizer.report_unwritten();
      fault("shared access out of bounds", site, "%s %d bytes at address %d; the block has %d",
            verb, bytes, address, request.shared_bytes);
    }
    if (address & (bytes - 1)) {
      fault("misaligned shared access", site, "%s %d bytes at address %d", verb, bytes, address);
    }
  }

  [[noreturn, gnu::cold]] void clash(const char* verb, int cell, Mark other, const char* other_verb,
                                     Site site) {
    const int address = cell * 2, thread = other % one_interval;
    if (request.sanitizes) sanitizer.blame_shared(address + 1, other == writes[cell]);
    if (other >= in_flight) {
      fault("copy in flight", site,
            "%s shared address %d before thread %d has waited for its copy_async there", verb,
            address, thread);
    }
    if (other < now) {
      fault("product in flight", site,
            "still reads shared address %d, which thread %d has overwritten", address, thread);
    }
    char who[32] = "other threads";
    if (thread != several) __builtin_snprintf(who, sizeof who, "thread %d", thread);
    fault("missing barrier", site, "%s shared address %d, which %s %s since the last block_sync",
          verb, address, who, other_verb);
  }

  List<uint8> data;
  List<Mark> writes, reads;
  Mark unpublished_since[max_threads];
  Mark now;
};

inline SharedMemory shared_memory;

}  // namespace ckprof::emulator
