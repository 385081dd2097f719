// A block's shared memory. Each 2-byte cell records who last wrote and read it, and when, so a
// missing barrier is found in whatever order the threads run. Two threads may each own one byte of
// a cell, so a one-byte access is recorded only at an odd address.
#pragma once

#include "arch/emulator/ordering.hpp"
#include "arch/emulator/wave_log.hpp"

namespace ckprof::emulator {

// The mark of an access that the running thread makes now, alone or for a whole wave or TMA.
inline Mark own_mark() { return ordering.now | cluster_thread(); }
inline Mark collective_mark() { return own_mark() | collective; }

class SharedMemory {
 public:
  void begin_launch(int rank) {
    origin = rank * request.shared_bytes;
    data.resize(request.shared_bytes);
    writes.assign_zeros(request.shared_bytes / 2);
    reads.assign_zeros(request.shared_bytes / 2);
    wave_reads.assign_zeros(ceil_div(request.shared_bytes, 16) * cluster_waves());
  }

  // All bits set is a NaN in every floating-point type.
  void begin_block() {
    for (uint8& byte : data) byte = 0xff;
    if (copies_in_flight) writes.assign_zeros(writes.size);
    copies_in_flight = 0;
    for (Mark& mark : unpublished_since) mark = in_flight;
  }

  const void* read(int address, int bytes, Mark mine, Site site) {
    require_inside("reads", address, bytes, site);
    const Mark settled = ordering.settled;
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      if (writes[cell] >= settled && !ordering.precedes(writes[cell], mine)) [[unlikely]] {
        clash("reads", cell, writes[cell], "wrote", site);
      }
      const bool is_only_reader = reads[cell] < settled || (reads[cell] ^ mine) % one_tick == 0;
      reads[cell] = is_only_reader ? mine : mine | collective;
    }
    Mark& last = last_reads(address)[wave_of(thread_of(mine))];
    last = larger(last, ordering.now) | cell_mask(address, bytes);
    watch(Touch::read, address, bytes, mine, site);
    return &data[address];
  }

  // Checks that the 16 bytes at `address` are ready for wgmma or TMA to read. Threads that wrote
  // them must have fenced them.
  void start_async_read(int address, Site site) {
    require_inside("reads", address, 16, site);
    for (int cell = address / 2; cell < address / 2 + 8; ++cell) {
      const Mark write = writes[cell];
      if (!ordering.precedes(write, collective)) clash("reads", cell, write, "wrote", site);
      const int writer = thread_of(write) % block_stride();
      if (write & collective || write < unpublished_since[writer]) continue;
      if (request.sanitizes) sanitizer.blame_shared(origin + cell * 2 + 1, true);
      fault("missing fence", site,
            "reads shared address %d, which thread %d wrote with no publish_to_group_unit after it",
            cell * 2, writer);
    }
  }

  // Such a read may have happened at any time from `started` until now. `kind` names the fault.
  const void* finish_async_read(int address, Mark started, const char* kind, Site site) {
    for (int cell = address / 2; cell < address / 2 + 8; ++cell) {
      if (writes[cell] < started) continue;
      if (request.sanitizes) sanitizer.blame_shared(origin + cell * 2 + 1, true);
      fault(kind, site, "still reads shared address %d, which thread %d has overwritten", cell * 2,
            thread_of(writes[cell]) % block_stride());
    }
    return read(address, 16, collective_mark(), site);
  }

  void write(int address, int bytes, const void* source, Mark mine, Site site) {
    claim(address, bytes, mine, mine, site);
    watch(Touch::write, address, bytes, mine, site);
    store_bytes(address, bytes, source);
  }

  // Between two barriers, a word may be incremented by many threads, but not accessed otherwise.
  void increment(int address, Site site) {
    require_inside("writes", address, 4, site);
    const Mark last = writes[address / 2];
    if (last < ordering.settled || !(last & collective)) {
      claim(address, 4, own_mark(), own_mark(), site);
    }
    writes[address / 2] = writes[address / 2 + 1] = collective_mark();
    watch(Touch::update, address, 4, own_mark(), site);
    int32 count;
    move_bytes(&count, &data[address], 4);
    ++count;
    move_bytes(&data[address], &count, 4);
  }

  // From here until `finish_copy`, nobody may touch the destination, barrier or not.
  void start_copy(int address, int bytes, Mark mine, Site site) {
    claim(address, bytes, mine, in_flight | mine % one_tick, site);
    watch(Touch::write, address, bytes, mine, site);
    ++copies_in_flight;
  }

  // The copy counts as a write that its thread makes now: others need a barrier after the wait.
  void finish_copy(int address, int bytes, const void* source, Mark mine) {
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) writes[cell] = mine;
    if (request.sanitizes) sanitizer.land_copy(origin + address, bytes);
    --copies_in_flight;
    if (mine & collective) return move_bytes(&data[address], source, bytes);
    store_bytes(address, bytes, source);
  }

  void publish() { unpublished_since[place.thread] = in_flight; }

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

 private:
  // One bit for each cell that an access touches, within its 16 bytes.
  static Mark cell_mask(int address, int bytes) {
    return (1 << (address % 16 + bytes) / 2) - (1 << address % 16 / 2);
  }

  // When each wave last read any of the 16 bytes around `address`, with the mask of what it read.
  Mark* last_reads(int address) { return &wave_reads[address / 16 * cluster_waves()]; }

  void watch(Touch touch, int address, int bytes, Mark mine, Site site) const {
    if (!request.sanitizes) return;
    const bool is_several = mine & collective && touch == Touch::read;
    sanitizer.touch_shared(touch, origin + address, bytes, is_several ? several : place.thread,
                           site);
  }

  void store_bytes(int address, int bytes, const void* source) {
    move_bytes(&data[address], source, bytes);
    unpublished_since[place.thread] = smaller(unpublished_since[place.thread], ordering.now);
  }

  bool all_reads_precede(int address, int bytes) {
    const Mark* times = last_reads(address);
    for (int wave = 0; wave < cluster_waves(); ++wave) {
      if (times[wave] & cell_mask(address, bytes) && !ordering.has_seen(wave, times[wave]))
        return false;
    }
    return true;
  }

  void claim(int address, int bytes, Mark mine, Mark claimed, Site site) {
    require_inside("writes", address, bytes, site);
    const Mark settled = ordering.settled;
    bool has_checked_waves = false;
    for (int cell = address / 2; cell < (address + bytes) / 2; ++cell) {
      if (writes[cell] >= settled && !ordering.precedes(writes[cell], mine)) [[unlikely]] {
        clash("writes", cell, writes[cell], "wrote", site);
      }
      if (const Mark read = reads[cell]; read >= settled) [[unlikely]] {
        const bool is_ordered = read & collective
                                    ? has_checked_waves || all_reads_precede(address, bytes)
                                    : ordering.precedes(read, mine);
        if (!is_ordered) clash("writes", cell, read, "read", site);
        has_checked_waves |= (read & collective) != 0;
        reads[cell] = 0;
      }
      writes[cell] = claimed;
    }
    outcome.shared_bytes += bytes;
  }

  [[noreturn, gnu::cold]] void clash(const char* verb, int cell, Mark other, const char* other_verb,
                                     Site site) {
    const int address = cell * 2, thread = thread_of(other) % block_stride();
    if (request.sanitizes) sanitizer.blame_shared(origin + address + 1, other == writes[cell]);
    if (other >= in_flight && other & collective) {
      fault("copy in flight", site,
            "%s shared address %d before any thread has waited for the mbarrier of thread %d's "
            "TMA load there",
            verb, address, thread);
    }
    if (other >= in_flight) {
      fault("copy in flight", site,
            "%s shared address %d before thread %d has waited for its copy_async there", verb,
            address, thread);
    }
    char who[32] = "other threads";
    if (!(other & collective)) __builtin_snprintf(who, sizeof who, "thread %d", thread);
    fault("missing barrier", site, "%s shared address %d, which %s %s since the last block_sync",
          verb, address, who, other_verb);
  }

  int origin;  // The sanitizer lays the memories of a cluster's blocks end to end.
  int copies_in_flight;
  List<uint8> data;
  List<Mark> writes, reads, wave_reads;
  Mark unpublished_since[max_threads];
};

// wgmma and TMA move 16 bytes at a time, and XOR address bits 7 and up into bits 4 and up.
inline int swizzled(int address, int line_bytes) {
  return address ^ (address >> 7 & (line_bytes / 16 - 1)) << 4;
}

inline SharedMemory shared_memories[max_cluster_blocks];

inline SharedMemory& shared_memory() { return shared_memories[cluster_rank]; }

}  // namespace ckprof::emulator
